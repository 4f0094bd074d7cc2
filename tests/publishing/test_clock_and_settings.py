"""Tests run in the build's transaction, and yet see the clock and the settings as they would after it."""

from uuid import uuid4

import pytest
from model_helpers import stored
from postgres_server import running_pooler
from publishing_helpers import BETTER, fill, publish

from transform_assets.sql.clock import with_clock

# An error inside the build would hold the rows back, just as a failure does.
CLOCKS = ["now()", "CURRENT_TIMESTAMP", "localtimestamp", "transaction_timestamp ( )", "current_date + 2"]
OTHER_TYPES = "current_time as a, localtime as b, current_date as c"


def test_rows_that_the_build_stamped_do_not_lie_in_the_future(project):
    is_duckdb = project.output["type"] == "duckdb"
    stamp = "'{{ modules.datetime.datetime.now(modules.pytz.utc) }}'" if is_duckdb else "clock_timestamp()"
    own = (
        ["get_current_timestamp()", "ago(interval 0 day)"] if is_duckdb else ["'now'::timestamptz", "localtimestamp(6)"]
    )
    future = " or ".join(f"seen > {clock}" for clock in (*CLOCKS, *own))
    files = {
        "macros/stamp.sql": f"{{% macro stamp() %}}update {{{{ this }}}} set seen = {stamp}{{% endmacro %}}",
        "tests/t.sql": f"select {OTHER_TYPES} from {{{{ ref('m') }}}} where {future}",
    }
    publish(project, files, sql="select *, null::timestamptz as seen from raw.t", post_hook="{{ stamp() }}")
    fill(project, BETTER)
    assert project.ta("build").statuses == {"m": "success", "t": "pass"}


def test_a_view_and_its_test_read_one_clock(project):
    test = "select * from {{ ref('m') }} where seen <> now()"
    publish(project, {"tests/t.sql": test}, "view", sql="select now() as seen")
    assert project.ta("build").statuses == {"m": "success", "t": "pass"}


def test_only_code_that_reads_the_clock_is_changed():
    kept = """select 'now()', 'now', "now", today, m.current_date, my.now(), 1 as localtime, $$now()$$ -- now()\n"""
    assert with_clock(kept + ", pg_catalog.NOW(/* é */)", "T") == kept + ", cast(T as timestamptz)"


@pytest.mark.parametrize("place", ["pre_hook", "sql_header"])
def test_what_a_model_sets_reaches_its_hooks_and_not_its_tests(project, place):
    zone = "current_setting('TimeZone')"
    project.sql("create table raw.log (zone text)")
    settings = {place: "set timezone = 'Asia/Tokyo'; set search_path = 'raw';"}
    test = f"select * from {{{{ ref('m') }}}} where {zone} = 'Asia/Tokyo' or current_schema() = 'raw' or v is null"
    publish(project, {"tests/t.sql": test}, post_hook=f"insert into log select {zone}", **settings)
    fill(project, BETTER)
    project.ta("build")
    assert project.sql("select zone from raw.log") == [("Asia/Tokyo",)] * 2
    fill(project, "(1, null)")
    project.ta("build", exit=1)
    assert stored(project) == [(1, 10), (2, 20)]


def test_a_role_that_a_hook_takes_does_not_reach_the_tests(pg):
    role = f"owner_{uuid4().hex[:8]}"
    pg.sql(f"create role {role} superuser")
    test = "select * from {{ ref('m') }} where current_user <> session_user"
    publish(pg, {"tests/t.sql": test}, pre_hook=f"set local role {role}")
    assert pg.ta("build").statuses == {"m": "success", "t": "pass"}


def test_through_a_pooler_a_models_setting_skips_the_tests_and_reaches_its_last_hook(pg, postgres):
    test = "select * from {{ ref('m') }} where current_setting('TimeZone') = 'Asia/Tokyo'"
    pg.sql("create table raw.log (zone text)")
    hooks = {
        "pre_hook": "set timezone = 'Asia/Tokyo'",
        "post_hook": "insert into raw.log select current_setting('TimeZone')",
    }
    with running_pooler(postgres) as port:
        pg.set_profile(port=port)
        publish(pg, {"tests/t.sql": test}, **hooks)
        pg.ta("build")
    assert pg.sql("select zone from raw.log") == [("Asia/Tokyo",)] * 2
