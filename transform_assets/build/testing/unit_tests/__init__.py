"""Unit tests: a model's SQL runs on fixed rows in place of its parents, and nothing is written."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from transform_assets.build.testing.unit_tests.comparison import difference
from transform_assets.build.testing.unit_tests.fixtures import given_sql
from transform_assets.core.errors import DatabaseError, TemplateError
from transform_assets.graph.nodes import Fixture, Node, UnitTest
from transform_assets.graph.results import NodeResult, ShownRows, Status
from transform_assets.macros.adapter import Adapter
from transform_assets.sql import sqltext
from transform_assets.sql.schema.relations import get_columns_in_relation
from transform_assets.sql.shown_rows import text_table
from transform_assets.sql.stand_ins import StandIns
from transform_assets.templating.compiling import render_code
from transform_assets.templating.context import Context
from transform_assets.templating.parsing import parse_text
from transform_assets.templating.standard import UNSET
from transform_assets.warehouses.relation import Relation

_NO_THIS = "None"  # what dbt prints for `this` where it is not given


def run(context: Context, result: NodeResult) -> None:
    test = context.node.unit_test
    assert test is not None
    model = context.project.nodes[context.node.depends_on[0]]
    if model.language != "sql":
        raise TemplateError(f"A unit test cannot run the Python model {model.name}.", hint="Use a data test.")
    sql = _model_on_fixtures(context, test, model)
    context.use_sql(sql)
    try:
        table = difference(context, sql, test.expect, model.name)
    except DatabaseError as error:
        raise _with_its_file(error, context, test, model) from None
    result.status, result.failures = (Status.FAIL, 1) if table else (Status.PASS, 0)
    if table:
        result.failing_rows = ShownRows(table[0], table[1:])
        result.message = f"The actual rows differ from the expected ones.\n{text_table(*result.failing_rows)}"


def _with_its_file(error: DatabaseError, context: Context, test: UnitTest, model: Node) -> DatabaseError:
    """The model and the fixtures ran as one query. Running each by itself tells whose error it is."""
    context.connection.rollback()
    for fixture in test.given:
        try:
            sql = given_sql(context, fixture, _parent(context, fixture, model))
            context.execute(f"select * from (\n{sql}\n) as given", fetch=True)
        except DatabaseError as own:
            own.message = f"In the rows given for {fixture.input}: {own.message}"
            return own
    try:
        context.execute(f"select * from (\n{context.sql}\n) as actual", fetch=True)
    except DatabaseError as own:
        path_of = context.project.display_path
        own.hint = f"The unit test {context.node.name} ran this model on the rows given in {path_of(context.node)}."
        return own.at(path_of(model))
    error.message = f"In the expected rows: {error.message}"
    return error


def _parent(context: Context, fixture: Fixture, model: Node) -> Node:
    return model if (fixture.input or "").strip() == "this" else _input_node(context, fixture)


def _model_on_fixtures(context: Context, test: UnitTest, model: Node) -> str:
    given = []
    for fixture in test.given:
        parent = _parent(context, fixture, model)
        given.append((parent, given_sql(context, fixture, parent)))
    inner = context.derive(model, **test.overrides.get("vars") or {})
    inner.incremental = False
    inner.stand_ins = stand_ins = StandIns(given)
    # As in dbt, `this.name` and the other parts are empty, so that no test depends on its target.
    this = stand_ins.relations.get(model.unique_id)
    inner.names["this"] = Relation("", "", "", external=this.render() if this else _NO_THIS)
    inner.names["adapter"] = adapter = _FixtureAdapter(inner, stand_ins)
    if not inner.overridden(get_columns_in_relation):
        for names in (inner.names, inner.names["dbt"]):
            names[get_columns_in_relation.name] = adapter.get_columns_in_relation
    _override(inner, test.overrides)
    try:
        sql = sqltext.without_terminator(render_code(inner))
    except Exception as error:
        raise inner.explain(error) from None
    if any(a.lower() in ("from", "join") and b == _NO_THIS for (a, _), (b, _) in pairwise(sqltext.tokens(sql))):
        raise TemplateError("The unit test gives no rows for `this`.", hint="Add `- input: this` under `given`.")
    return stand_ins.with_ctes(sql)


class _FixtureAdapter(Adapter):
    """Jinja's `adapter` in a unit test, where a model that inspects its inputs finds their fixtures."""

    def __init__(self, context: Context, stand_ins: StandIns):
        super().__init__(context)
        self._stand_ins = stand_ins

    def get_relation(self, database: str | None, schema: str | None, identifier: str | None) -> Any:
        return self._stand_ins.find(schema, identifier) or super().get_relation(database, schema, identifier)

    def get_columns_in_relation(self, relation: Any) -> Any:
        if isinstance(relation, Relation):
            relation = self._stand_ins.find(relation.schema, relation.identifier) or relation
        if isinstance(relation, Relation | str) and self._stand_ins.occur_in(str(relation)):
            return self._context.connection.describe(self._stand_ins.with_ctes(f"select * from {relation}"))
        return super().get_columns_in_relation(relation)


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
