PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
OLDEST := $(VENV)-oldest
# uv finds or downloads the Python that .python-version names. Any Python can install uv.
UV_HOME := $(abspath $(VENV))-uv
UV := $(UV_HOME)/bin/uv --quiet
INSTALL := $(UV) pip install --compile-bytecode
OLDEST_TESTS := orchestration/test_deployment automation/test_automation automation/test_conditions \
	orchestration/test_definitions partitions/test_partitions orchestration/test_run_history \
	orchestration/test_documented_examples orchestration/test_python_assets orchestration/test_states stored_rows/test_batches \
	orchestration/test_observable_sources warehouses/test_warehouses
QUICK_TESTS := command_line/test_commands command_line/test_selection command_line/test_column_tracing \
	projects/test_loading projects/test_parse_cache jinja/test_macros models/test_materializations models/test_hooks \
	models/test_seeds stored_rows/test_incremental stored_rows/test_snapshots stored_rows/test_unique_keys \
	testing/test_data_tests testing/test_unit_tests orchestration/test_definitions security/test_sandbox \
	security/test_masked_places

.PHONY: install demo dev test test-quick test-oldest lint

install: $(VENV)/installed  ## The package and the PostgreSQL driver, in a virtual environment

demo: $(VENV)/installed  ## Build the example project
	cd projects/shop && $(BIN)/ta build

dev: $(VENV)/installed  ## Open the example in the Dagster UI
	cd projects/shop && $(BIN)/ta dev

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto

test-quick: $(VENV)/installed-dev  ## The everyday features, on DuckDB alone
	$(BIN)/pytest -n auto -m 'not postgres' $(QUICK_TESTS:%=tests/%.py)

test-oldest: $(OLDEST)/installed  ## The oldest Dagster that is allowed, and runs on several processes
	$(OLDEST)/bin/pytest -n auto -m '' $(OLDEST_TESTS:%=tests/%.py)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run from outside the clone, where pyenv would insist on the version in .python-version.
$(UV_HOME)/bin/uv:
	cd / && $(PYTHON) -m venv $(UV_HOME)
	$(UV_HOME)/bin/pip install --quiet uv

$(VENV)/created $(OLDEST)/created: .python-version | $(UV_HOME)/bin/uv
	$(UV) venv --clear --seed $(@D)
	touch $@

$(VENV)/installed: pyproject.toml $(VENV)/created
	$(INSTALL) --python $(VENV) --editable '.[postgres]'
	touch $@

$(VENV)/installed-dev: pyproject.toml $(VENV)/created
	$(INSTALL) --python $(VENV) --editable '.[dev]'
	touch $@

$(OLDEST)/installed: pyproject.toml $(OLDEST)/created
	$(INSTALL) --python $(OLDEST) --editable '.[postgres]' --group oldest
	touch $@
