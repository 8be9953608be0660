PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
OTHER_PYTHONS ?= python3.13
BIN := $(VENV)/bin

.PHONY: demo test test-lowest test-install tutorials api lint benchmark

demo: $(VENV)/.has-package
	$(BIN)/mcmc-shape demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2

# pip cannot resolve to the lower bounds, and uv can.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct --editable ".[test,unet]"
	$(LOWEST)/bin/pytest $(TESTS)

test-install: $(VENV)/.has-test
	tests/installation.sh $(abspath $(BIN))/python $(OTHER_PYTHONS)

# The femur's notebook would download its data, so it runs only where they are at hand.
tutorials: $(VENV)/.has-tutorials
	$(BIN)/jupyter-execute --timeout 600 $(filter-out $(if $(MCMC_SHAPE_DATA),,%-real-femur.ipynb),$(sort $(wildcard tutorials/*.ipynb)))

api:
	$(PYTHON) docs/make_api.py

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python docs/make_api.py --check

benchmark: $(VENV)/.has-benchmarks
	$(BIN)/python -m benchmarks.landmarks
	$(BIN)/python -m benchmarks.surfaces

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
