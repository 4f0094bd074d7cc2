"""Jinja's `adapter`, and the macros that only pass on to it.

While parsing, whatever would reach the warehouse gives an empty answer.
As in dbt, a method that has a macro of its name goes through it, so that a project's own version wins.
"""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from transform_assets.core.errors import TemplateError
from transform_assets.macros.external import location_exists
from transform_assets.macros.python_models import submit_python_job
from transform_assets.sql.builtin import Builtin, dispatched, macro
from transform_assets.sql.incremental.snapshots import hard_deletes_of
from transform_assets.sql.results import Response, to_table
from transform_assets.sql.schema import column_types, contracts, ddl, grants, relations, replacing
from transform_assets.sql.schema.indexes import Index
from transform_assets.sql.seeds import get_binding_char, seed_column, sql_type_of
from transform_assets.templating.context import Context
from transform_assets.templating.variables.records import Record, project_record
from transform_assets.warehouses.dialect import Dialect
from transform_assets.warehouses.relation import Relation, quote
from transform_assets.warehouses.relation_cache import Key


class _Flag(int):
    @property
    def no_warn(self) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return str(bool(self))


class _Behavior:
    def __init__(self, flags: Mapping[str, Any]):
        self._flags = flags

    def __getitem__(self, name: str) -> _Flag:
        return _Flag(bool(self._flags.get(name)))


class Adapter:
    def __init__(self, context: Context):
        self._context = context
        self._backups: dict[Key, Relation] = {}  # by the name that each had

    def dispatch(self, macro_name: str, macro_namespace: str | None = None, packages: Any = None) -> Callable[..., Any]:
        if packages is not None or "." in macro_name or not isinstance(macro_namespace, str | None):
            raise TemplateError(
                "adapter.dispatch takes a macro's bare name and one package's name.",
                hint=f"Write adapter.dispatch('{macro_name.split('.')[-1]}', 'package').",
            )
        context = self._context
        macro = context.templates.macros.dispatch(macro_name, macro_namespace, context.node.package)
        return lambda *args, **kwargs: context.calls.invoke(macro, *args, **kwargs)

    def _through[**P](self, builtin: Builtin[Context, P, Any], *args: P.args, **kwargs: P.kwargs) -> Any:
        """The root project's version of the macro, or else the built-in one."""
        context = self._context
        if context.run is None:
            return ""
        macro = context.templates.macros.find(builtin.name, context.project.name)
        assert macro is not None
        return context.calls.invoke(macro, *args, **kwargs)

    # What it is.

    def type(self) -> str:
        return self._context.project.target.type

    @property
    def config(self) -> Record:
        return project_record(self._context)

    def is_motherduck(self, relation: Any = None) -> bool:
        return False

    is_ducklake = use_ducklake_table_workarounds = uses_remote_temp_schema = is_motherduck
    catalog_supports_native_partitioned_by = is_motherduck

    def catalog_supports_rename(self, relation: Any = None) -> bool:
        return True

    catalog_supports_drop_cascade = catalog_supports_foreign_keys = catalog_supports_rename

    def catalog_supports_transactions(self, relation: Any = None) -> bool:
        return self._context.warehouse_class.transactional_ddl

    def catalog_rebuilds_indexes_on_alter(self, relation: Any = None) -> bool:
        """The built-in macros that alter columns keep the indexes themselves."""
        return self._context.overridden(column_types.alter_relation_add_remove_columns, column_types.alter_column_type)

    def disable_transactions(self) -> bool:
        return bool(self._context.run) and not self._context.warehouse.begins_transactions

    @property
    def behavior(self) -> _Behavior:
        return _Behavior(self._context.project.flags)

    @property
    def Relation(self) -> Any:
        return self._context.names["api"]["Relation"]

    @property
    def Column(self) -> Any:
        return self._context.names["column"]

    # Statements.

    def execute(self, sql: str, auto_begin: bool = False, fetch: bool = False, limit: int | None = None) -> Any:
        if self._context.run is None:
            return "", to_table((), ())
        result = self._context.execute(str(sql), fetch=fetch, begin=auto_begin)
        return Response.of(result), to_table(result.columns, result.rows[:limit])

    def add_query(self, sql: str, auto_begin: bool = True, bindings: Any = None, abridge_sql_log: bool = False) -> Any:
        if self._context.run is None:
            return None, None
        connection = self._context.connection
        if auto_begin:
            connection.begin()
        result = connection.execute(self._context.runnable(str(sql)), list(bindings) if bindings else None, fetch=True)
        rows = iter(result.rows)
        return None, SimpleNamespace(
            rowcount=result.rows_affected, fetchall=lambda: list(rows), fetchone=lambda: next(rows, None)
        )

    def commit(self) -> str:
        self._context.commit()
        return ""

    def ensure_transaction(self) -> str:
        if self._context.run and not self._context.connection.in_transaction:
            self._context.connection.run("begin")
        return ""

    def submit_python_job(self, parsed_model: Any, compiled_code: str) -> Any:
        return self._through(submit_python_job, parsed_model, compiled_code)

    def warn_once(self, msg: str) -> str:
        if self._context.run:
            self._context.warehouse.warn(str(msg))
        return ""

    # Relations and schemas.

    def get_relation(self, database: str | None, schema: str | None, identifier: str | None) -> Any:
        context, wanted = self._context, self.Relation.create(database, schema, identifier)
        if context.run is None:
            return None
        # A model may ask this in the place of is_incremental(), and must then not build on a trial's rows either.
        compiles_anew = context.sql is None and not context.incremental and context.run.fills(context.node)
        if compiles_anew and context.warehouse.key(wanted) == context.warehouse.key(context.this):
            return None
        found = context.connection.find(wanted)
        # On PostgreSQL the cache knows only the target's database, whichever was asked for.
        return found and found.replace_path(database=database or found.database)

    def already_exists(self, schema: str, name: str) -> bool:
        return self.get_relation(self._context.project.target.database, schema, name) is not None

    def list_relations(self, database: str | None, schema: str) -> list[Any]:
        return self.list_relations_without_caching(self.Relation.create(database, schema))

    def list_relations_without_caching(self, schema_relation: Any) -> list[Any]:
        rows = self._through(relations.list_relations_without_caching, schema_relation)
        return [Relation(database, schema, name, kind) for database, name, schema, kind in rows]

    def list_schemas(self, database: str | None) -> list[str]:
        return [row[0] for row in self._through(relations.list_schemas, database)]

    def check_schema_exists(self, database: str | None, schema: str) -> bool:
        context = self._context
        if context.run is None:
            return False
        fold = str.lower if context.warehouse.dialect.ignores_case else str
        return fold(schema) in map(fold, context.connection.schemas(database))

    def verify_database(self, database: str) -> str:
        if self._context.run:
            self._context.warehouse.check_database(database)
        return ""

    def create_schema(self, relation: Any) -> str:
        self._through(relations.create_schema, relation.without_identifier())
        return self.commit()

    def drop_schema(self, relation: Any) -> str:
        self._through(relations.drop_schema, relation.without_identifier())
        return self.commit()

    def drop_relation(self, relation: Any) -> str:
        if self._context.run and relation.type is None:
            relation = self._context.connection.find(relation)
        if relation is not None:
            self._through(ddl.drop_relation, relation)
        return ""

    def rename_relation(self, from_relation: Any, to_relation: Any) -> str:
        context = self._context
        if context.run is None:
            return ""

        def rename(old: Relation, new: Relation) -> None:
            self._through(ddl.rename_relation, old, new)

        backup = self._backups.pop(context.warehouse.key(to_relation), None)
        if backup and (backup := context.connection.find(backup)):
            replacing.swap_after_backup(context, backup, from_relation, to_relation, rename)
            return ""
        if is_backup := context.warehouse.views_follow_renames and to_relation.identifier.endswith("__dbt_backup"):
            context.connection.lock_out_readers(from_relation)
        rename(from_relation, to_relation)
        if is_backup:
            self._backups[context.warehouse.key(from_relation)] = to_relation
        return ""

    def truncate_relation(self, relation: Any) -> str:
        self._through(ddl.truncate_relation, relation)
        return ""

    def cache_added(self, *changed: Any, **named: Any) -> str:
        """Whatever a macro reports, the catalog is read again."""
        if self._context.run:
            self._context.connection.forget_relations()
        return ""

    cache_dropped = cache_renamed = cache_added

    def get_catalog_integration(self, name: str) -> None:
        raise TemplateError(f"The catalog integration '{name}' is not supported on {self.type()}.")

    def build_catalog_relation(self, config: Any) -> None:
        """Neither warehouse has catalog integrations."""

    def location_exists(self, location: str) -> Any:
        return location_exists.default(self._context, location)

    def external_write_options(self, *_: Any) -> None:
        raise TemplateError(
            "The steps of dbt-duckdb's `external` materialization cannot be called one by one.",
            hint="Delete the copy, or have it return dbt.materialization_external_duckdb().",
        )

    external_read_location = external_write_options

    def external_root(self) -> Any:
        return self._context.project.target.options.get("external_root", ".")

    # Columns.

    def get_columns_in_relation(self, relation: Any) -> Any:
        return self._through(relations.get_columns_in_relation, relation) or []

    def get_columns_in_table(self, schema: str, identifier: str) -> Any:
        database = self._context.project.target.database
        return self.get_columns_in_relation(self.Relation.create(database, schema, identifier))

    def get_pseudocolumns_for_relation(self, relation: Any) -> list[Any]:
        return []

    def get_column_schema_from_query(self, sql: str) -> Sequence[Any]:
        return relations.query_columns(self._context, sql)

    def get_missing_columns(self, from_relation: Any, to_relation: Any) -> list[Any]:
        present = {column.name for column in self.get_columns_in_relation(to_relation)}
        return [column for column in self.get_columns_in_relation(from_relation) if column.name not in present]

    def expand_target_column_types(self, from_relation: Any, to_relation: Any) -> str:
        if self._context.run:
            column_types.expand_column_types(self._context, from_relation, to_relation)
        return ""

    def convert_type(self, agate_table: Any, col_idx: int) -> str:
        return sql_type_of(agate_table, col_idx)

    def convert_datetimes_to_strs(self, table: Any) -> Any:
        """Both drivers bind a datetime as it is."""
        return table

    def get_seed_file_path(self, model: Any) -> str:
        return str(self._context.project.file_of(model["package_name"], model["original_file_path"]))

    # SQL text.

    def quote(self, identifier: Any) -> str:
        return quote(str(identifier))

    def quote_as_configured(self, identifier: str, quote_key: str) -> str:
        return self.quote(identifier) if getattr(self._context.project.quoting, quote_key, False) else identifier

    def quote_seed_column(self, column: str, quote_config: bool | None) -> str:
        return seed_column(column, quote_config)

    def get_binding_char(self) -> Any:
        return self._context.dispatch(get_binding_char.name)()

    def escape_sql_string(self, value: Any) -> Any:
        return Dialect.escape_single_quotes(self._context.dialect, value)

    def parse_index(self, raw_index: Any) -> Any:
        return raw_index and Index.parse(raw_index)

    def render_raw_columns_constraints(self, raw_columns: Any) -> Any:
        return contracts.render_raw_columns_constraints(self._context, raw_columns)

    def render_raw_model_constraints(self, raw_constraints: Any) -> Any:
        return contracts.render_raw_model_constraints(self._context, raw_constraints)

    def standardize_grants_dict(self, grants_table: Any) -> dict[str, list[str]]:
        return grants.by_privilege(grants_table)

    # Incremental models and snapshots.

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "delete+insert", "merge", "microbatch"]

    def get_incremental_strategy_macro(self, model_context: Any, strategy: str) -> Callable[..., str]:
        name = f"get_incremental_{strategy.replace('+', '_')}_sql"
        if name not in model_context:
            raise TemplateError(f"There is no incremental strategy '{strategy}'.", hint=f"Define the macro {name}.")
        found: Callable[..., str] = model_context[name]
        return found

    def batch_id_for_model(self, model: Any) -> Any:
        return (model.get("batch") or {}).get("id", "")

    def get_hard_deletes_behavior(self, config: Any) -> Any:
        return hard_deletes_of(config)

    def valid_snapshot_target(self, relation: Any, column_names: Any = None) -> str:
        return self._require_columns(relation, column_names, ("dbt_scd_id", "dbt_valid_from", "dbt_valid_to"))

    def assert_valid_snapshot_target_given_strategy(self, relation: Any, column_names: Any, strategy: Any) -> str:
        self.valid_snapshot_target(relation, column_names)
        flagged = strategy.get("hard_deletes") == "new_record"
        return self._require_columns(relation, column_names, ["dbt_is_deleted"] if flagged else [])

    def _require_columns(self, relation: Any, renamed: Any, usual: Sequence[str]) -> str:
        present = {column.name.lower() for column in self.get_columns_in_relation(relation)}
        names = [(renamed or {}).get(name) or name for name in usual]
        if self._context.run and (missing := [name for name in names if name.lower() not in present]):
            raise TemplateError(f"{relation} is no snapshot table: it has no {', '.join(missing)}.")
        return ""


def adapter_of(context: Context) -> Adapter:
    """A unit test puts in one of its own."""
    adapter: Adapter = context.names["adapter"]
    return adapter


@macro
def load_cached_relation(context: Context, relation: Relation) -> Any:
    return adapter_of(context).get_relation(relation.database, relation.schema, relation.identifier)


@dispatched
def get_or_create_relation(context: Context, database: str, schema: str, identifier: str, type: str) -> list[Any]:
    adapter = adapter_of(context)
    found = adapter.get_relation(database, schema, identifier)
    return [found is not None, found or adapter.Relation.create(database, schema, identifier, type)]


@dispatched
def drop_schema_named(context: Context, schema_name: str) -> Any:
    adapter = adapter_of(context)
    return adapter.drop_schema(adapter.Relation.create(schema=schema_name))


@dispatched
def check_schema_exists(context: Context, information_schema: Relation, schema: str) -> Any:
    return to_table(["count"], [[int(adapter_of(context).check_schema_exists(information_schema.database, schema))]])


@macro
def drop_relation_if_exists(context: Context, relation: Relation | None) -> Any:
    return "" if relation is None else adapter_of(context).drop_relation(relation)


@dispatched
def handle_existing_table(context: Context, full_refresh: bool, old_relation: Relation) -> Any:
    return drop_relation_if_exists(context, old_relation)
