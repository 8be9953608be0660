PYTHON ?= python3
VENV ?= .venv
OTHER_PYTHONS ?= python3.13
BIN := $(VENV)/bin

.PHONY: demo test test-install lint benchmark

demo: $(VENV)/.has-package
	$(BIN)/mcmc-shape demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2

test-install: $(VENV)/.has-test
	tests/installation.sh $(abspath $(BIN))/python $(OTHER_PYTHONS)

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmark: $(VENV)/.has-benchmarks
	$(BIN)/python -m benchmarks.landmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
