"""A warehouse gets only what it states that it can do. Here a real one is made to state less."""

import re

import pytest
from model_helpers import config, load, model, snapshot, stored, table

from transform_assets import warehouses
from transform_assets.warehouses.duckdb import DuckDB
from transform_assets.warehouses.duckdb.connection import DuckDBConnection
from transform_assets.warehouses.postgres import Postgres
from transform_assets.warehouses.sql_tokens import statements

CONTRACT = """
    models:
      - name: m
        config: {{contract: {{enforced: true}}}}
        columns: [{{name: id, data_type: integer, constraints: [{}]}}]
"""


class CommitsDdl(DuckDBConnection):
    """As on Snowflake or MySQL, DDL commits itself and all that came before it."""

    def run(self, sql, bindings=None, *, fetch=False):
        for statement in statements(sql):
            result = super().run(statement.text, bindings, fetch=fetch)
            if self.in_transaction and re.match(r"(create|drop|alter|truncate)\b", statement.words):
                super().run("commit; begin")
        return result


class NoRollback(DuckDB):
    transactional_ddl = False

    def _acquire(self):
        super()._acquire().close()
        return CommitsDdl(self, self._database)


class PlainDuckDB(DuckDB):
    supports_python_models = supports_external_files = supports_table_functions = False


class PlainPostgres(Postgres):
    supports_materialized_views = supports_unlogged_tables = supports_index_types = supports_grants = False


@pytest.fixture
def use(monkeypatch):
    def register(warehouse):
        monkeypatch.setitem(warehouses._BUILT_IN, warehouse.type, f"{__name__}:{warehouse.__name__}")
        warehouses.warehouse_class.cache_clear()

    yield register
    warehouses.warehouse_class.cache_clear()


@pytest.fixture
def no_rollback(duck, use):
    use(NoRollback)
    return duck


@pytest.mark.parametrize("kind", ["table", "view"])
def test_without_rollback_a_failed_rebuild_leaves_the_old_relation(no_rollback, kind):
    project = no_rollback.write({"models/m.sql": table("select 1 as id")})
    project.ta("run")
    project.write({"models/m.sql": config(materialized=kind) + "select nothing as id"}).ta("run", exit=1)
    assert (project.relations(), stored(project)) == ({"m": "BASE TABLE"}, [(1,)])
    project.write({"models/m.sql": config(materialized=kind) + "select 2 as id"}).ta("run")
    assert (list(project.relations()), stored(project)) == (["m"], [(2,)])


def test_without_rollback_rows_that_break_the_contract_leave_no_empty_table(no_rollback):
    files = {
        "models/m.sql": model("select null::integer as id", on_schema_change="fail"),
        "models/m.yml": CONTRACT.format("{type: not_null}"),
    }
    assert "NOT NULL" in no_rollback.write(files).ta("run", exit=1).output
    assert no_rollback.relations() == {}


def test_without_rollback_a_seed_that_fails_to_load_keeps_its_rows(no_rollback):
    project = no_rollback.write({"seeds/s.yml": "seeds: [{name: s, config: {column_types: {id: uuid}}}]"})
    project.write({"seeds/s.csv": f"id\n{'a' * 32}\n"}).ta("seed")
    before = stored(project, "s")
    project.write({"seeds/s.csv": "id\nno uuid\n"}).ta("seed", exit=1)
    assert (list(project.relations()), stored(project, "s")) == (["s"], before)
    project.write({"seeds/s.csv": f"id\n{'a' * 32}\n{'b' * 32}\n"}).ta("seed")
    assert (list(project.relations()), len(stored(project, "s"))) == (["s"], 2)


def test_without_rollback_a_refused_first_snapshot_leaves_no_history(no_rollback):
    load(no_rollback, "id, v", "(1, 'a'), (1, 'b')")
    no_rollback.write(snapshot(strategy="check", check_cols="all", unique_key="id"))
    assert "same unique_key" in no_rollback.ta("snapshot", exit=1).output
    assert no_rollback.relations() == {}


def test_without_rollback_a_refused_full_refresh_brings_the_old_table_back(no_rollback):
    batched = {"incremental_strategy": "microbatch", "event_time": "at_", "batch_size": "day", "begin": "2024-01-01"}
    run = "run --event-time-start 2024-01-01 --event-time-end 2024-01-02"
    project = no_rollback.write({"models/m.sql": model("select 1 as id, date '2024-01-01' as at_", **batched)})
    project.ta(run)
    project.write({"models/m.sql": model("select 2 as id, null::date as at_", **batched)})
    assert "none of its partitions" in project.ta(f"{run} --full-refresh", exit=1).output
    assert (list(project.relations()), stored(project, columns="id")) == (["m"], [(1,)])


def test_without_rollback_a_dry_run_refuses_hooks_on_stored_rows(no_rollback):
    project = no_rollback.write({"models/m.sql": model("select 1 as id")})
    project.ta("run")
    project.write({"models/m.sql": model("select 1 as id", pre_hook="truncate {{ this }}")})
    assert "A trial run for a stored table with hooks is not supported" in project.ta("run --empty", exit=1).output
    assert stored(project) == [(1,)]


def test_without_rollback_a_new_constraint_is_refused_before_the_write(no_rollback):
    files = {"models/m.sql": model("select 1 as id", on_schema_change="fail"), "models/m.yml": CONTRACT.format("")}
    no_rollback.write(files).ta("run")
    output = no_rollback.write({"models/m.yml": CONTRACT.format("{type: unique}")}).ta("run", exit=1).output
    assert "to a stored table is not supported" in output
    assert stored(no_rollback) == [(1,)]


def test_without_rollback_the_replacing_sql_drops_the_old_relation_last(no_rollback):
    text = "{{ get_replace_table_sql(api.Relation.create(none, 's', 't', 'table'), 'select 1') }}"
    no_rollback.write({"models/m.sql": text}).ta("compile")
    sql = (no_rollback.root / "target/compiled/shop/models/m.sql").read_text()
    assert [each.text.strip(" \n;") for each in statements(sql)][-3:] == [
        'alter table "s"."t" rename to "t__dbt_backup"',
        'alter table "s"."t__dbt_tmp" rename to "t"',
        'drop table if exists "s"."t__dbt_backup" cascade',
    ]


def test_duckdb_features_are_refused_by_name_where_they_are_not_stated(duck, use):
    use(PlainDuckDB)
    files = {f"models/{kind}.sql": config(materialized=kind) + "select 1" for kind in ("external", "table_function")}
    output = duck.write(files | {"models/p.py": "def model(dbt, session):\n    return 1"}).ta("run", exit=1).output
    for what in ("An external model", "A table_function", "A Python model"):
        assert f"{what} is not supported on duckdb" in output
    assert duck.relations() == {}


def test_postgres_features_are_left_out_where_they_are_not_stated(pg, use):
    use(PlainPostgres)
    settings = {"unlogged": True, "grants": {"select": ["nobody"]}, "indexes": [{"columns": ["id"], "type": "hash"}]}
    files = {"models/m.sql": table("select 1 as id", **settings)}
    files["models/v.sql"] = config(materialized="materialized_view") + "select 1 as id"
    outcome = pg.write(files).ta("run", exit=1)
    assert outcome.statuses == {"m": "success", "v": "error"}
    assert "A materialized view is not supported on postgres" in outcome.output
    assert "`grants` have no effect" in outcome.output
    assert pg.sql("select relpersistence from pg_class where relname = 'm'") == [("p",)]
    assert pg.sql("select indexdef like '%btree%' from pg_indexes where tablename = 'm'") == [(True,)]
