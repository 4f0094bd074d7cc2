"""From a node's code to the SQL that is sent: rendered, with its header, and with its ephemeral parents inlined."""

import re
from dataclasses import replace

from transform_assets.graph.nodes import Function
from transform_assets.sql import sqltext
from transform_assets.templating.context import Context
from transform_assets.templating.generic_tests import render_test
from transform_assets.warehouses.relation import Relation

# Braces alone are no sign of Jinja here: '{{1,2},{3,4}}' is an array.
_JINJA = re.compile(r"\{\{-?\s*(?:[A-Za-z_][\w.]*\s*\(|(?:this|target)\b)|\{%-?\s*(?:if|for|set)\b")


def is_template(header: str) -> bool:
    """Whether it was written as a hook is, with its Jinja inside the quotes."""
    return _JINJA.search(header) is not None


def compile_code(context: Context) -> str:
    """Also sets `sql` and `compiled_code` for macros."""
    context.config = context.node.config
    if context.node.sets_header:
        context.use_header("")  # this run may take another branch than parsing did
    code = render_code(context)
    if header := context.config.get("sql_header"):
        context.use_header(_compiled_header(context, str(header)))
    code = inlined(context, code) if context.node.language == "sql" else code
    context.use_sql(code)
    return code


def render_code(context: Context) -> str:
    return render_test(context, context.node.test) if context.node.test else context.render(context.node.raw_code)


def inlined(context: Context, query: str) -> str:
    return sqltext.with_ctes(_as_subquery(context, query), ephemeral_ctes(context))


def ephemeral_ctes(context: Context) -> dict[str, str]:
    """The ephemeral models that were referred to, by CTE name, each after those that it reads."""
    ctes: dict[str, str] = {}
    compiled = context.run.ephemerals if context.run else {}
    for unique_id, node in context.ephemerals.items():
        if unique_id not in compiled:
            inner = context.derive(node)
            try:
                body = _as_subquery(inner, render_code(inner))
            except Exception as error:
                raise inner.explain(error) from None
            compiled[unique_id] = ephemeral_ctes(inner) | {Relation.cte(context.project.cte_name(node)).render(): body}
        ctes |= compiled[unique_id]
    return ctes


def _as_subquery(context: Context, code: str) -> str:
    return sqltext.with_aliases(sqltext.without_terminator(code), context.subqueries)


def _compiled_header(context: Context, header: str) -> str:
    if is_template(header):
        header = context.render(header)
    # The header stands before the query, and so cannot see the CTEs of its ephemeral parents.
    ctes = ephemeral_ctes(context)
    subqueries = {name: f"({sqltext.with_ctes(f'select * from {name}', ctes)})" for name in ctes if name in header}
    header = sqltext.with_replaced(sqltext.with_aliases(header, context.subqueries), subqueries)
    return sqltext.with_aliases(header, {subquery: name for name, subquery in subqueries.items()})


def overloads(context: Context) -> list[Context]:
    """A compiled context for each overload of the function."""
    function, found = context.node.function, []
    assert function
    for overload in function.overloads:
        signature = Function(arguments=overload.arguments, returns=overload.returns or function.returns)
        found.append(context.derive(replace(context.node, raw_code=overload.raw_body, function=signature)))
        compile_code(found[-1])
    return found
