PYTHON ?= python3
BIN := .venv/bin
# A worker on each core, with one thread: waiting threads of BLAS and OpenMP would take the other workers' time.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

.PHONY: run test test-quick lint docs

run: .venv/.has-product
	$(BIN)/python train.py

test: .venv/.has-tools
	$(PYTEST)

test-quick: .venv/.has-tools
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
