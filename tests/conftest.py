import os
import sys
import types
from datetime import UTC, datetime, time
from uuid import uuid4

import pytest
from harness import Project
from postgres_server import program_folder, running_server
from waiting import wait_for


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """The tests see none of the user's dbt settings, Dagster instance or caches."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("DBT_", "DAGSTER_", "TA_", "PG"))]:
            patch.delenv(name)
        patch.setenv("TA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        patch.setenv("NO_COLOR", "1")
        patch.setenv("COLUMNS", "300")
        yield


@pytest.fixture(scope="session")
def postgres():
    if program_folder() is None:
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) were not found")
    with running_server() as server:
        yield server


@pytest.fixture
def duck(tmp_path):
    """A project on DuckDB."""
    return Project(tmp_path, {"type": "duckdb", "path": str(tmp_path / "warehouse.duckdb")})


@pytest.fixture
def pg(tmp_path, postgres):
    """A project on PostgreSQL."""
    with postgres.database() as output:
        yield Project(tmp_path, output)


@pytest.fixture(params=["duck", "pg"])
def project(request):
    """A project on each warehouse in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def roles(pg):
    """Three roles, which the server forgets again."""
    names = [f"{name}_{uuid4().hex[:6]}" for name in ("ana", "bo", "cy")]
    pg.sql("".join(f"create role {name};" for name in names))
    yield names
    pg.sql(f"drop owned by {', '.join(names)} cascade; drop role {', '.join(names)}")


@pytest.fixture
def meeting(monkeypatch):
    """A module through which Python models tell the test that they are running."""
    module = types.ModuleType("meeting")
    monkeypatch.setitem(sys.modules, "meeting", module)
    return module


@pytest.fixture
def one_day():
    """For tests that count days back from today: midnight does not fall into them."""
    wait_for(lambda: datetime.now(UTC).time() < time(23, 58), "midnight")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "postgres" in item.fixturenames or parameters.get("project") == "pg":
            item.add_marker("postgres")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    return report
