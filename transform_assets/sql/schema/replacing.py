"""Putting a new relation in an old one's place: done by `swap`, or as the SQL text that dbt's macros return."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from transform_assets.sql.builtin import dispatched
from transform_assets.sql.context import SqlContext
from transform_assets.sql.run_modes import should_full_refresh
from transform_assets.sql.schema import ddl
from transform_assets.sql.schema.relations import make_backup_relation, make_intermediate_relation
from transform_assets.warehouses.connection import Swap
from transform_assets.warehouses.relation import Relation

Rename = Callable[[Relation, Relation], object]

_DROP_MACROS = (ddl.drop_relation, ddl.get_drop_sql, ddl.drop_table, ddl.drop_view, ddl.drop_materialized_view)


def existing(context: SqlContext, relation: Relation) -> Relation | None:
    """A function and a table of one name do not stand in each other's way."""
    found = context.connection.find(relation)
    return found if found and found.is_function == relation.is_function else None


def swap(context: SqlContext, relation: Relation, install: Callable[[], object], undo: ExitStack) -> bool:
    """Clear the name for `install`, keeping what depends on it. False if the old relation's grants are still there.

    Where DDL does not roll back, the old relation is kept until `undo` closes, and returns if that is by an error.
    """
    connection, old = context.connection, existing(context, relation)
    context.warehouse.check_name(relation.identifier)
    with connection.changing(relation, relation):
        if old is None:
            install()
            drop_on_failure(context, relation, undo)
            return True
        # dbt replaces these only in a full refresh, so otherwise their grants must stay.
        lasting = context.config.materialized in ("seed", "materialized_view") and old.type == relation.type
        keeps_grants = lasting and not should_full_refresh(context)
        remove = _drop if context.warehouse.transactional_ddl else undo.enter_context(_backing_up(context, old))
        return connection.replace(
            Swap(old, lambda aside: remove(context, aside), install, keeps_grants), context.selected
        )


def swap_after_backup(context: SqlContext, backup: Relation, draft: Relation, target: Relation, rename: Rename) -> None:
    """For a project's own materialization, which has renamed the old relation and now renames its draft.

    Views and foreign keys followed the old relation to its backup name, and would be dropped with it. So it is
    renamed back, and replaced properly.
    """
    old = target.incorporate(type=backup.type)
    with context.connection.atomic():
        rename(backup, old)
        context.connection.replace(
            Swap(old, lambda aside: rename(aside, backup), lambda: rename(draft, target)), context.selected
        )


def drop_on_failure(context: SqlContext, relation: Relation, undo: ExitStack) -> None:
    """Where a rollback would leave it behind."""
    if not context.warehouse.transactional_ddl:
        undo.enter_context(_on_failure(context, lambda: [_drop_sql(relation)]))


def _drop(context: SqlContext, relation: Relation) -> object:
    if context.overridden(*_DROP_MACROS):
        return ddl.drop_relation(context, relation)
    # Without the macro's `cascade`, which would take along a view that was made a moment ago.
    return context.execute(_drop_sql(relation))


def _drop_sql(relation: Relation) -> str:
    return f"drop {relation.keyword} if exists {relation.render()}"


@contextmanager
def _backing_up(context: SqlContext, old: Relation) -> Iterator[Callable[[SqlContext, Relation], object]]:
    """Gives what to call in place of `_drop`."""
    find = context.connection.find_uncached
    backup = old.replace_path(identifier=context.warehouse.scratch_name(old.identifier))

    def restoring() -> list[str]:
        if find(backup) is None:  # the old relation never left
            return []
        rename = ddl.get_rename_sql(context, backup, ddl.bare_name(old))
        return [_drop_sql(new), rename] if (new := find(old)) else [rename]

    with _on_failure(context, restoring):
        yield lambda context, aside: ddl.rename_relation(context, aside, backup)
    _drop(context, backup)


@contextmanager
def _on_failure(context: SqlContext, statements: Callable[[], list[str]]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection = context.connection
        connection.rollback()
        for sql in statements():
            connection.run(sql)  # which, unlike `execute`, still works once the run is cancelled
        connection.forget_relations()
        raise


def _replace_own_type(context: SqlContext, relation: Relation, sql: str) -> str:
    return _swap_sql(context, relation, relation, sql)


get_replace_table_sql = dispatched(_replace_own_type, "get_replace_table_sql")
get_replace_materialized_view_sql = dispatched(_replace_own_type, "get_replace_materialized_view_sql")


@dispatched
def get_replace_sql(context: SqlContext, existing_relation: Relation, target_relation: Relation, sql: str) -> str:
    if existing_relation.type == target_relation.type:
        choices = get_replace_table_sql, ddl.get_replace_view_sql, get_replace_materialized_view_sql
        return ddl.by_type(target_relation, *choices)(context, target_relation, sql)
    return _swap_sql(context, existing_relation, target_relation, sql)


def _swap_sql(context: SqlContext, old: Relation, target: Relation, sql: str) -> str:
    create, install = get_create_intermediate_sql(context, target, sql), get_rename_intermediate_sql(context, target)
    if context.warehouse_class.transactional_ddl:
        return ";\n".join([create, ddl.get_drop_sql(context, old), install])
    return ";\n".join([create, get_create_backup_sql(context, old), install, get_drop_backup_sql(context, old)])


@dispatched
def get_create_intermediate_sql(context: SqlContext, relation: Relation, sql: str) -> str:
    draft = make_intermediate_relation(context, relation)
    return f"{ddl.get_drop_sql(context, draft)};\n{ddl.get_create_sql(context, draft, sql)}"


@dispatched
def get_rename_intermediate_sql(context: SqlContext, relation: Relation) -> str:
    return ddl.get_rename_sql(context, make_intermediate_relation(context, relation), ddl.bare_name(relation))


@dispatched
def get_create_backup_sql(context: SqlContext, relation: Relation) -> str:
    backup = make_backup_relation(context, relation, relation.type)
    return f"{ddl.get_drop_sql(context, backup)};\n{ddl.get_rename_sql(context, relation, ddl.bare_name(backup))}"


@dispatched
def get_drop_backup_sql(context: SqlContext, relation: Relation) -> str:
    return ddl.get_drop_sql(context, make_backup_relation(context, relation, relation.type))


@dispatched
def create_or_replace_clone(context: SqlContext, this_relation: Relation, defer_relation: Relation) -> str:
    return get_replace_table_sql(context, this_relation, f"select * from {defer_relation.render()}")
