PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
OLDEST := $(VENV)-oldest
CORE_TESTS := deployment automation batches conditions definitions dagster_partitions run_history warehouses

.PHONY: demo dev test test-oldest lint

demo: $(VENV)/installed  ## Build the example project
	cd projects/shop && $(BIN)/ta build

dev: $(VENV)/installed  ## Open the example in the Dagster UI
	cd projects/shop && $(BIN)/ta dev

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto

test-oldest: $(OLDEST)/installed  ## The oldest Dagster and DuckDB that are allowed, and runs on several processes
	$(OLDEST)/bin/pytest -n auto -m '' $(CORE_TESTS:%=tests/test_%.py)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

$(OLDEST)/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(OLDEST)/bin/python --editable '.[postgres]' --group oldest
	touch $@
