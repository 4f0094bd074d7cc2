"""Every built-in macro that Jinja can call. A new one is listed here."""

from collections.abc import Iterator, Mapping
from functools import cache

from transform_assets.macros import (
    adapter,
    duckdb,
    external,
    materializations,
    naming,
    python_models,
    series,
    statements,
)
from transform_assets.sql import data_tests, functions, queries, run_modes, seeds
from transform_assets.sql.builtin import AnyBuiltin, constant, macro
from transform_assets.sql.cross_database import dialect_macro
from transform_assets.sql.incremental import merge_clauses, merging, snapshot_changes, snapshots
from transform_assets.sql.schema import (
    column_types,
    comments,
    contracts,
    ddl,
    grants,
    indexes,
    relations,
    replacing,
    schema_changes,
)
from transform_assets.warehouses import warehouse_class
from transform_assets.warehouses.dialect import CrossDatabaseMacros

_MACROS: tuple[AnyBuiltin, ...] = (
    *(python_models.py_write_table, python_models.submit_python_job),
    *(duckdb.duckdb__get_partitioned_by, duckdb.duckdb__get_create_table_options),
    *(duckdb.duckdb__dispatch_temporary_relation, duckdb.enforced_constraint_types, duckdb.existing_constraint_types),
    *(duckdb.has_foreign_key_constraints, duckdb.may_be_foreign_key_target, duckdb.drop_foreign_key_dependents),
    *(duckdb.restore_foreign_key_dependents, duckdb.drop_relation_for_rebuild),
    *(duckdb.duckdb__create_table_as, duckdb.duckdb__scalar_function_sql, duckdb.duckdb__seed_column_type),
    *(duckdb.duckdb__type_float, duckdb.duckdb__merge_join_clause, duckdb.register_upstream_external_models),
    *(materializations.materialized_view_setup, materializations.materialized_view_get_build_sql),
    *(materializations.materialized_view_execute_no_op, materializations.materialized_view_execute_build_sql),
    *(naming.generate_database_name, naming.generate_schema_name, naming.generate_schema_name_for_env),
    *(naming.generate_alias_name, naming.generate_latest_version_pointer_alias),
    *(adapter.load_cached_relation, adapter.get_or_create_relation, adapter.drop_schema_named),
    *(adapter.check_schema_exists, adapter.drop_relation_if_exists, adapter.handle_existing_table),
    *(series.get_powers_of_two, series.generate_series, series.get_intervals_between, series.date_spine),
    *(series.convert_datetime, series.dates_in_range, series.partition_range, series.py_current_timestring),
    *(statements.statement, statements.noop_statement, statements.run_query, statements.run_hooks),
    *(statements.make_hook_config, statements.before_begin, statements.in_transaction, statements.set_sql_header),
    statements.strategy_dispatch,
    *(data_tests.test_unique, data_tests.test_not_null, data_tests.test_accepted_values),
    *(data_tests.test_relationships, data_tests.get_where_subquery, data_tests.get_test_sql),
    *(external.external_location, external.render_write_options, external.write_to_file, external.location_exists),
    *(functions.formatted_scalar_function_args_sql, functions.scalar_function_volatility_sql),
    *(functions.scalar_function_create_replace_signature_sql, functions.scalar_function_body_sql),
    functions.scalar_function_sql,
    *(merge_clauses.get_merge_update_columns, merge_clauses.validate_merge_config),
    merge_clauses.merge_clause_defaults,
    *(merging.get_quoted_csv, merging.normalize_incremental_predicates, merging.get_insert_into_sql),
    *(merging.get_delete_insert_merge_sql, merging.get_merge_unique_key_match, merging.default__get_merge_sql),
    *(merging.get_merge_sql, merging.get_insert_overwrite_merge_sql, merging.get_incremental_append_sql),
    *(merging.get_incremental_delete_insert_sql, merging.get_incremental_merge_sql),
    *(merging.get_incremental_insert_overwrite_sql, merging.get_incremental_default_sql),
    merging.get_incremental_microbatch_sql,
    *(snapshot_changes.snapshot_staging_table, snapshot_changes.build_snapshot_staging_table),
    snapshot_changes.snapshot_merge_sql,
    *(snapshots.get_snapshot_table_column_names, snapshots.snapshot_get_time, snapshots.snapshot_string_as_time),
    *(snapshots.snapshot_hash_arguments, snapshots.get_true_sql, snapshots.snapshot_timestamp_strategy),
    *(snapshots.snapshot_check_strategy, snapshots.snapshot_check_all_get_existing_columns),
    *(snapshots.snapshot_check_column_exists, snapshots.get_dbt_valid_to_current, snapshots.build_snapshot_table),
    *(snapshots.create_columns, snapshots.post_snapshot, snapshots.unique_key_fields, snapshots.unique_key_join_on),
    *(snapshots.unique_key_is_null, snapshots.unique_key_is_not_null, snapshots.get_updated_at_column_data_type),
    *(snapshots.get_snapshot_get_time_data_type, snapshots.check_time_data_types),
    *(queries.get_limit_sql, queries.get_limit_subquery_sql, queries.get_show_sql, queries.collect_freshness),
    queries.collect_freshness_custom_sql,
    *(run_modes.should_full_refresh, run_modes.should_store_failures, run_modes.is_incremental),
    *(column_types.alter_column_type, column_types.alter_relation_add_remove_columns),
    *(comments.persist_docs, comments.validate_doc_columns, comments.alter_relation_comment),
    comments.alter_column_comment,
    *(contracts.default__get_column_names, contracts.get_column_names, contracts.get_select_subquery),
    *(contracts.get_empty_schema_sql, contracts.default__format_column, contracts.format_columns),
    *(contracts.get_assert_columns_equivalent, contracts.assert_columns_equivalent),
    *(contracts.get_table_columns_and_constraints, contracts.table_columns_and_constraints),
    *(ddl.create_table_as, ddl.default__create_table_as, ddl.get_create_table_as_sql, ddl.create_view_as),
    *(ddl.get_create_view_as_sql, ddl.get_create_materialized_view_as_sql, ddl.refresh_materialized_view),
    *(ddl.get_create_sql, ddl.drop_table, ddl.drop_view, ddl.drop_materialized_view, ddl.get_drop_sql),
    *(ddl.drop_relation, ddl.truncate_relation, ddl.get_rename_table_sql, ddl.get_rename_view_sql),
    *(ddl.get_rename_materialized_view_sql, ddl.get_rename_sql, ddl.rename_relation, ddl.get_replace_view_sql),
    *(replacing.get_replace_table_sql, replacing.get_replace_materialized_view_sql, replacing.get_replace_sql),
    *(replacing.get_create_intermediate_sql, replacing.get_rename_intermediate_sql, replacing.get_create_backup_sql),
    *(replacing.get_drop_backup_sql, ddl.can_clone_table, replacing.create_or_replace_clone, ddl.validate_sql),
    *(grants.copy_grants, grants.support_multiple_grantees_per_dcl_statement, grants.should_revoke),
    *(grants.get_show_grant_sql, grants.get_grant_sql, grants.get_revoke_sql, grants.get_dcl_statement_list),
    *(grants.call_dcl_statements, grants.apply_grants, grants.postgres__copy_grants),
    *(indexes.create_indexes, indexes.get_create_index_sql, indexes.get_drop_index_sql),
    *(indexes.get_show_indexes_sql, indexes.drop_indexes_on_relation),
    *(indexes.get_materialized_view_configuration_changes, indexes.get_alter_materialized_view_as_sql),
    indexes.postgres__update_indexes_on_materialized_view,
    *(relations.make_intermediate_relation, relations.make_backup_relation, relations.make_temp_relation),
    *(relations.create_schema, relations.drop_schema, relations.list_schemas, relations.information_schema_name),
    *(relations.list_relations_without_caching, relations.get_columns_in_relation),
    *(relations.get_columns_for_unit_tests, relations.sql_convert_columns_in_relation),
    *(relations.get_list_of_column_names, relations.get_empty_subquery_sql, relations.get_column_schema_from_query),
    *(relations.get_columns_in_query, relations.equals, relations.postgres__information_schema_name),
    *(relations.get_catalog, relations.get_catalog_relations),
    *(schema_changes.incremental_validate_on_schema_change, schema_changes.diff_columns),
    *(schema_changes.diff_column_data_types, schema_changes.check_for_schema_changes),
    *(schema_changes.sync_column_schemas, schema_changes.process_schema_changes),
    *(seeds.load_agate_table, seeds.get_seed_column_quoted_csv),
    *(seeds.create_csv_table, seeds.reset_csv_table, seeds.load_csv_rows, seeds.get_csv_sql, seeds.get_binding_char),
    seeds.get_batch_size,
    *materializations.MATERIALIZATIONS.values(),
)
# Second names, and macros that are only a plain function or a value. None of these dispatches.
_OTHER_NAMES: tuple[AnyBuiltin, ...] = (
    adapter.load_cached_relation.named("load_relation"),
    statements.before_begin.named("after_commit"),
    materializations.materialized_view_setup.named("materialized_view_teardown"),
    materializations.MATERIALIZATIONS["view"].named("create_or_replace_view"),
    duckdb.duckdb__get_partitioned_by.named("duckdb__get_sorted_by"),
    macro(comments.escape_comment, "duckdb_escape_comment"),
    macro(comments.escape_comment, "postgres_escape_comment"),
    macro(relations.unqualified_temp_relation, "duckdb__make_temp_relation"),
    macro(relations.unqualified_temp_relation, "postgres__make_temp_relation"),
    macro(relations.relation_with_suffix, "postgres__make_relation_with_suffix"),
    constant("duckdb__get_binding_char", "?"),
    constant("is_core_v2", False),
)
# dbt's adapters have their own version of these, which overrides call by name. Ours is the default one.
_WITH_DUCKDB_PREFIX: tuple[AnyBuiltin, ...] = (
    *(relations.get_catalog, relations.get_catalog_relations),
    adapter.check_schema_exists,
    *(merging.get_delete_insert_merge_sql, merging.default__get_merge_sql, merging.get_incremental_merge_sql),
    *(merging.get_incremental_default_sql, merging.get_incremental_microbatch_sql),
    snapshot_changes.snapshot_merge_sql,
    *(snapshots.snapshot_get_time, snapshots.snapshot_string_as_time, snapshots.create_columns),
    snapshots.post_snapshot,
    *(column_types.alter_column_type, column_types.alter_relation_add_remove_columns),
    *(comments.alter_relation_comment, comments.alter_column_comment),
    *(ddl.create_view_as, ddl.drop_relation, ddl.truncate_relation, ddl.rename_relation),
    grants.apply_grants,
    indexes.get_create_index_sql,
    *(relations.create_schema, relations.drop_schema, relations.list_schemas),
    *(relations.list_relations_without_caching, relations.get_columns_in_relation, relations.get_empty_subquery_sql),
    schema_changes.sync_column_schemas,
    *(seeds.create_csv_table, seeds.load_csv_rows, seeds.get_batch_size),
)
_WITH_POSTGRES_PREFIX: tuple[AnyBuiltin, ...] = (
    *(ddl.drop_table, ddl.drop_view, ddl.drop_materialized_view, replacing.get_replace_table_sql),
    *(ddl.get_rename_table_sql, ddl.get_rename_view_sql, ddl.get_rename_materialized_view_sql),
    *(relations.get_catalog, relations.get_catalog_relations),
    adapter.check_schema_exists,
    functions.formatted_scalar_function_args_sql,
    *(merging.get_incremental_default_sql, merging.get_incremental_microbatch_sql),
    snapshot_changes.snapshot_merge_sql,
    *(snapshots.snapshot_get_time, snapshots.snapshot_string_as_time),
    *(comments.alter_relation_comment, comments.alter_column_comment),
    *(ddl.default__create_table_as, ddl.refresh_materialized_view, ddl.get_replace_view_sql),
    grants.get_show_grant_sql,
    *(indexes.get_create_index_sql, indexes.get_drop_index_sql, indexes.get_materialized_view_configuration_changes),
    *(indexes.get_alter_materialized_view_as_sql, indexes.get_show_indexes_sql),
    ddl.get_create_materialized_view_as_sql,
    *(relations.make_intermediate_relation, relations.make_backup_relation, relations.create_schema),
    *(relations.drop_schema, relations.list_schemas, relations.list_relations_without_caching),
    *(relations.get_columns_in_relation, relations.equals),
)
# The same goes for these cross-database macros, on every warehouse.
_WITH_EACH_PREFIX = frozenset(
    {"current_timestamp", "current_timestamp_backcompat", "current_timestamp_in_utc_backcompat"}
    | {"any_value", "date", "dateadd", "datediff", "last_day", "listagg", "safe_cast", "split_part"}
)


@cache
def builtins_for(warehouse_type: str) -> Mapping[str, AnyBuiltin]:
    every = [*_MACROS, *_OTHER_NAMES, *_cross_database(warehouse_type)]
    every += [each.named(f"default__{each.name}") for each in _MACROS if each.dispatches]
    for prefix, macros in (("duckdb__", _WITH_DUCKDB_PREFIX), ("postgres__", _WITH_POSTGRES_PREFIX)):
        every += [each.named(prefix + each.name.removeprefix("default__")) for each in macros]
    return {each.name: each for each in every}


def _cross_database(warehouse_type: str) -> Iterator[AnyBuiltin]:
    """A warehouse's `Dialect` overrides the default methods with its own versions."""
    dialect = type(warehouse_class(warehouse_type).dialect)
    for attribute, default in vars(CrossDatabaseMacros).items():
        if not attribute.startswith("_"):
            name, own = attribute.removesuffix("_"), getattr(dialect, attribute)
            yield dialect_macro(own)
            yield dialect_macro(default).named(f"default__{name}")
            if own is not default or name in _WITH_EACH_PREFIX:
                yield dialect_macro(own).named(f"{warehouse_type}__{name}")
