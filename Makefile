PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/.has-product
	$(BIN)/python train.py

test: .venv/.has-tools
	$(BIN)/pytest -n auto

lint: .venv/.has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.has-tools: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e '.[test,lint]'
	touch $@ .venv/.has-product
