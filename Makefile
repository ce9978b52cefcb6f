PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo lint test test-lowest docs bench hooks check-install check-recipe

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

docs: .venv/.installed-test
	$(BIN)/python scripts/write_steps.py
	$(BIN)/mkdocs build --strict

bench: .venv/.installed-test
	$(BIN)/python benchmarks/run.py $(STAGES)

hooks: .venv/.installed-test
	$(PIP) pre-commit
	$(BIN)/pre-commit install

# These three download everything afresh, which is too slow for `make test`.
test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	$(PYTHON) scripts/lowest_versions.py > build/lowest/constraints.txt
	build/lowest/bin/python -m pip install --quiet --constraint build/lowest/constraints.txt \
		--editable '.[test]' --editable plugins/bidsnet-glmnet --editable plugins/bidsnet-example
	build/lowest/bin/pytest --numprocesses 2

check-install:
	scripts/check_install.sh $(PYTHONS)

check-recipe:
	scripts/check_recipe.sh

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	$(BIN)/python -m compileall -q bidsnet
	touch $@

.venv/.installed-test: .venv/.installed plugins/*/pyproject.toml
	$(PIP) --editable '.[test]' --editable plugins/bidsnet-glmnet --editable plugins/bidsnet-example
	touch $@
