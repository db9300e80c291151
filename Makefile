PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-quick lint docs

run: .venv/.has-product
	$(BIN)/python train.py

test: .venv/.has-tools
	$(BIN)/pytest -n auto

test-quick: .venv/.has-tools
	$(BIN)/pytest -n auto -m 'not slow'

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
