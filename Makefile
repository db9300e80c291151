PYTHON ?= python3
BIN := .venv/bin
# A worker on each core, with one thread: waiting threads of BLAS and OpenMP would take the other workers' time.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal
OLDEST := .venv/oldest

.PHONY: run test test-quick test-oldest lint docs

run: .venv/.has-product
	$(BIN)/python train.py

test: .venv/.has-tools
	$(PYTEST)

test-quick: .venv/.has-tools
	$(PYTEST) -m 'not slow'

test-oldest: BIN := $(OLDEST)/bin
test-oldest: $(OLDEST)/.has-tools
	$(PYTEST) -m 'not slow'

lint: .venv/.has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.has-tools
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.has-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -e '.[test,lint,docs]' -c constraints.txt
	touch $@ .venv/.has-product

# lowest.txt pins each bound of the product exactly, so bounds that cannot be installed together fail here.
$(OLDEST)/.has-tools: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install uv
	$(OLDEST)/bin/uv pip compile pyproject.toml --python $(OLDEST) --extra networks \
		--resolution lowest-direct --no-deps > $(OLDEST)/lowest.txt
	$(OLDEST)/bin/uv pip install --python $(OLDEST) -e '.[test]' -c $(OLDEST)/lowest.txt
	touch $@
