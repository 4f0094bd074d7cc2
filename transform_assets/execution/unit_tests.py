"""Unit tests: a model's SQL runs on fixed rows in place of its parents, and nothing is written."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from transform_assets.graph.errors import TemplateError, did_you_mean
from transform_assets.graph.nodes import Fixture, Kind, Node, UnitTest
from transform_assets.graph.results import NodeResult, Status
from transform_assets.templating import sqltext
from transform_assets.templating.context import Context
from transform_assets.templating.parsing import parse_text
from transform_assets.templating.standard import UNSET
from transform_assets.warehouse.column import Column
from transform_assets.warehouse.relation import Relation, literal

_SHOWN_ROWS = 20


def run(context: Context, result: NodeResult) -> None:
    test = context.node.unit_test
    assert test is not None
    model = context.project.nodes[context.node.depends_on[0]]
    if model.language != "sql":
        raise TemplateError(f"A unit test cannot run the Python model {model.name}.", hint="Use a data test.")
    sql = _model_on_fixtures(context, test, model)
    context.use_sql(sql)
    columns = context.connection.describe(sql)
    if isinstance(test.expect.rows, str):
        expected = sqltext.without_terminator(test.expect.rows)
        compared = _named(columns, [column.name for column in context.connection.describe(expected)], model.name)
    else:
        compared = _named(columns, [name for row in test.expect.rows for name in row], model.name) or columns
        expected = _rows_sql(test.expect.rows, compared)
    names = ", ".join(column.quoted for column in compared)
    # One query, so that the warehouse brings both sides to the same types.
    both = f"select true, {names} from (\n{sql}\n) as actual union all select false, {names} from (\n{expected}\n) as e"
    rows = context.execute(both, fetch=True, begin=False).rows
    actual, wanted = (
        Counter(tuple(map(_comparable, row[1:])) for row in rows if row[0] is side) for side in (True, False)
    )
    result.status, result.failures = (Status.PASS, 0) if actual == wanted else (Status.FAIL, 1)
    if actual != wanted:
        result.message = _difference([column.name for column in compared], wanted - actual, actual - wanted)


def _model_on_fixtures(context: Context, test: UnitTest, model: Node) -> str:
    inner = context.derive(model, **test.overrides.get("vars") or {})
    inner.incremental = False
    ctes: dict[str, str] = {}
    stand_ins: dict[str, Relation] = {}
    inner.stand_ins = stand_ins
    for fixture in test.given:
        parent = model if (fixture.input or "").strip() == "this" else _input_node(context, fixture)
        stand_in = Relation.cte(Relation.add_ephemeral_prefix(parent.alias))
        if stand_in.render() in ctes:  # a source and a model may share a name
            stand_in = stand_in.replace_path(identifier=f"{stand_in.identifier}_{len(ctes)}")
        ctes[stand_in.render()] = _given_sql(context, fixture, parent)
        stand_ins[parent.unique_id] = stand_in
    inner.names["this"] = stand_ins.get(model.unique_id, Relation.cte(Relation.add_ephemeral_prefix(model.alias)))
    _override(inner, test.overrides)
    try:
        sql = sqltext.without_terminator(inner.render_code())
    except Exception as error:
        raise inner.explain(error) from None
    return sqltext.with_ctes(sql, ctes)


def _input_node(context: Context, fixture: Fixture) -> Node:
    parsed = parse_text(context.templates, context.node, f"{{{{ {fixture.input} }}}}")
    if parents := parsed.parents(context.project, context.node.package):
        return parents[0]
    raise TemplateError(f"The input `{fixture.input}` names no node.", hint="Write ref('x'), source('a', 'b') or this.")


def _override(inner: Context, overrides: Mapping[str, Mapping[str, Any]]) -> None:
    if env := overrides.get("env_vars"):
        real = inner.names["env_var"]
        inner.names["env_var"] = lambda var, default=UNSET: env[var] if var in env else real(var, default)
    for full_name, value in (overrides.get("macros") or {}).items():
        package, _, name = full_name.rpartition(".")
        holder = inner.names.get(package, inner.names)
        replacement = _returning(value) if callable(holder.get(name)) else value
        holder[name] = replacement
        if package in ("", "dbt") and name in inner.names["dbt"]:
            inner.names[name] = inner.names["dbt"][name] = replacement


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _given_sql(context: Context, fixture: Fixture, parent: Node) -> str:
    if isinstance(fixture.rows, str):
        return sqltext.without_terminator(fixture.rows)
    relation = context.references.located(parent)
    if parent.is_ephemeral:
        columns = context.connection.describe(context.derive(parent).compile())
    elif relation.external or context.connection.find(relation):
        columns = context.connection.describe(f"select * from {relation}")
    else:
        build = "Load it first" if parent.kind is Kind.SOURCE else f"Build it first (ta run --empty -s {parent.name})"
        raise TemplateError(
            f"The input {fixture.input} takes its columns from {relation}, which does not exist.",
            hint=f"{build}, or give its rows with `format: sql`.",
        )
    _named(columns, [name for row in fixture.rows for name in row], parent.name)
    return _rows_sql(fixture.rows, columns)


def _named(columns: Sequence[Column], names: Sequence[str], owner: str) -> list[Column]:
    by_name = {column.name.lower(): column for column in columns}
    for name in names:
        if name.lower() not in by_name:
            hint = did_you_mean(name, by_name) or f"It has {', '.join(by_name)}."
            raise TemplateError(f"{owner} has no column '{name}'.", hint=hint)
    return [by_name[name] for name in dict.fromkeys(name.lower() for name in names)]


def _rows_sql(rows: Sequence[Mapping[str, Any]], columns: Sequence[Column]) -> str:
    """Columns that a row leaves out are NULL."""
    selects = []
    for row in rows or [{}]:
        values = {name.lower(): value for name, value in row.items()}
        cells = (f"cast({_value(values.get(c.name.lower()), c)} as {c.exact_type}) as {c.quoted}" for c in columns)
        selects.append(f"select {', '.join(cells)}")
    return "\nunion all\n".join(selects) + ("" if rows else " limit 0")


def _value(value: Any, column: Column) -> str:
    if value is None:
        return "null"
    if isinstance(value, dict | list):
        if "json" in column.exact_type.lower():
            return literal(json.dumps(value, default=str))
        items = value.items() if isinstance(value, dict) else enumerate(value)
        cells = {key: _value(item, column) for key, item in items}
        if isinstance(value, list):
            return f"array[{', '.join(cells.values())}]"
        return "{" + ", ".join(f"{literal(str(key))}: {cell}" for key, cell in cells.items()) + "}"
    return str(value) if isinstance(value, bool | int | float) else literal(str(value))


def _comparable(value: Any) -> Any:
    if isinstance(value, Decimal | float) and value != value:
        return "NaN"
    return repr(value) if isinstance(value, dict | list | memoryview) else value


def _difference(names: list[str], missing: Counter[tuple[Any, ...]], surplus: Counter[tuple[Any, ...]]) -> str:
    lines = ["The actual rows differ from the expected ones.", f"{'':10}{' | '.join(names)}"]
    for label, rows in (("expected", missing), ("actual", surplus)):
        texts = sorted(" | ".join("NULL" if cell is None else str(cell) for cell in row) for row in rows.elements())
        lines += [f"{label:10}{text}" for text in texts[:_SHOWN_ROWS]]
        if len(texts) > _SHOWN_ROWS:
            lines.append(f"{label:10}and {len(texts) - _SHOWN_ROWS} more")
    return "\n".join(lines)
