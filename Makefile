PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo lint test bench

install: .venv/.installed

demo: install
	$(BIN)/bidsnet demo demo

lint: .venv/.installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2

bench: .venv/.installed-test
	$(BIN)/python benchmarks/run.py $(STAGES)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.installed-test: .venv/.installed plugins/bidsnet-glmnet/pyproject.toml
	$(PIP) --editable '.[test]' --editable plugins/bidsnet-glmnet
	touch $@
