"""The keys of a model that is partitioned by key: which it has in this run, and which the run asks for."""

from dataclasses import replace

from transform_assets.build.ledger.recording import run_of
from transform_assets.core.errors import DataError, TemplateError
from transform_assets.graph.partitions import NO_KEY, Partitioning, call_of_parent
from transform_assets.graph.results import CatchUp
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context

_SHOWN_KEYS = 20
HOW_TO_ADD_A_KEY = "in Dagster's UI, with `keys_from`, or with --vars '{partition_keys: [its_key]}'"


def with_known_keys(context: Context, partitioning: Partitioning) -> Partitioning:
    """Dynamic partitions have the instance's keys, those that the run names, and those in the column of `keys_from`."""
    if not (name := partitioning.dynamic):
        return partitioning
    known = run_of(context).dynamic_keys
    if partitioning.keys_from:
        known.found.setdefault(name, []).extend(_keys_in_parent(context, *partitioning.keys_from))
    partitioning.check_keys(keys := tuple(dict.fromkeys((*known.of(name), *(_named_keys(context) or ())))))
    if not keys and not context.settings.empty:
        context.log("warning", f"{context.node.name} stores no rows: '{name}' has no key. Add one {HOW_TO_ADD_A_KEY}.")
    return replace(partitioning, keys=keys or (NO_KEY,))


def asked_keys(context: Context, partitioning: Partitioning) -> list[str]:
    if (keys := _named_keys(context)) is None:
        return list(partitioning.keys)
    if unknown := sorted(set(keys) - set(partitioning.keys)):
        raise TemplateError(
            f"The model has no partition {unknown[0]!r}.", hint=f"Its partitions are {', '.join(partitioning.keys)}."
        )
    if partitioning.dynamic and isinstance(context.slice, CatchUp):  # no tick can ask for a key that Dagster lacks
        old = {*keys, *run_of(context).dynamic_keys.in_instance(partitioning.dynamic)}
        keys += (key for key in partitioning.keys if key not in old)
    return keys


def _named_keys(context: Context) -> list[str] | None:
    given = context.slice.keys if context.slice else context.settings.vars.get("partition_keys")
    if given is None:
        return None
    return list(dict.fromkeys(map(str, given if isinstance(given, list | tuple) else [given])))


def _keys_in_parent(context: Context, name: str, column: str) -> list[str]:
    # Through Jinja, so that an ephemeral parent, --defer and a trial run's limits work as they do for the model.
    code = f"select distinct cast({{{{ {column!r} }}}} as text) from {{{{ {call_of_parent(context.node, name)} }}}}"
    query = context.derive(replace(context.node, raw_code=code, language="sql", sets_header=False))
    values = {value for (value,) in context.execute(compile_code(query), fetch=True, begin=False).rows}
    if None in values:
        context.log("warning", f"{name} has rows whose {column} is NULL. No partition of {context.node.name} has them.")
    return sorted(values - {None})


def refuse_erasing_unknown_keys(context: Context, partitioning: Partitioning) -> None:
    """Another Dagster instance may have more keys than this one, and a full refresh would not bring their rows back."""
    column, this = partitioning.key_column or "", context.this
    if column.strip('"').lower() not in {each.name.lower() for each in context.connection.columns(this)}:
        return
    stored = context.execute(f"select distinct cast({column} as text) from {this}", fetch=True, begin=False).rows
    unknown = sorted({key for (key,) in stored} - {None, *partitioning.keys})
    # A number or a date may be a known key that is spelt in another way.
    others = f"select 1 from {this} where {column} is not null and ({key_filter(context, column, partitioning.keys)})"
    if unknown and context.execute(f"{others} is not true limit 1", fetch=True, begin=False).rows:
        raise DataError(
            f"A full refresh would erase the rows of {', '.join(map(repr, unknown[:_SHOWN_KEYS]))} in {this}, since "
            f"this Dagster instance has no such key in '{partitioning.dynamic}'. Nothing was changed.",
            hint=f"Add each key {HOW_TO_ADD_A_KEY}. If those rows are to go, delete them first.",
        )


def key_filter(context: Context, column: str, keys: tuple[str, ...]) -> str:
    return f"{column} in ({listed_keys(context, keys)})"


def listed_keys(context: Context, keys: tuple[str, ...]) -> str:
    return ", ".join("null" if key == NO_KEY else context.dialect.literal(key) for key in keys)
