"""Column lineage of one query: one pass from the innermost subquery outwards, giving each column its origins."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError

from transform_assets.analysis.lineage.model import Lineage, Origin, Query
from transform_assets.analysis.lineage.names import Names
from transform_assets.analysis.lineage.reshape import combined, joined, pivoted
from transform_assets.analysis.lineage.scope import NONE, Field, Gap, Origins, Scope, Shape, gap, merge
from transform_assets.graph.unique_names import EPHEMERAL_PREFIX

# What sqlglot does not understand is reported in the trace, not on the console.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())

# Keywords that sqlglot reads as column names.
_KEYWORDS = frozenset({"user", "current_role", "current_schema", "current_catalog", "session_user", "system_user"})
_GENERATORS = (exp.GenerateSeries, exp.Unnest, exp.Explode)


def trace(query: Query) -> Lineage:
    """Trace a query. SQL that cannot be followed gives a `Lineage` that says so, never an error."""
    try:
        dialect = Dialect.get_or_raise(query.dialect)
        statements = [s for s in dialect.parse(query.sql) if s and not isinstance(s, exp.Semicolon)]
        names = Names(dialect, query.inputs)
        if len(statements) != 1:
            return _untraced(query, "the SQL is not a single query")
        shape = _Tracer(names, standard_sql=query.dialect != "duckdb").query(statements[0], Scope())
        return _lineage(shape, query.outputs, names)
    except ParseError as error:
        line = error.errors[0].get("line") if error.errors else None
        return _untraced(query, "the SQL could not be parsed" + (f" at line {line}" if line else ""))
    except Exception as error:  # Lineage is an extra: no SQL that the warehouse accepts may fail a build here.
        return _untraced(query, f"the SQL could not be analysed ({type(error).__name__})")


def _untraced(query: Query, reason: str) -> Lineage:
    if query.outputs is None:
        return Lineage(why_incomplete=reason)
    return Lineage(dict.fromkeys(query.outputs, ()), dict.fromkeys(query.outputs, reason))


def _lineage(shape: Shape, outputs: tuple[str, ...] | None, names: Names) -> Lineage:
    found = _by_output(shape, outputs, names)
    reasons = {name: sorted(g.reason for g in origins if isinstance(g, Gap)) for name, origins in found.items()}
    return Lineage(
        {name: tuple(sorted(o for o in origins if isinstance(o, Origin))) for name, origins in found.items()},
        {name: ", and ".join(reason) for name, reason in reasons.items() if reason},
        shape.unknown[0].reason if shape.unknown and outputs is None else None,
    )


def _by_output(shape: Shape, outputs: tuple[str, ...] | None, names: Names) -> dict[str, Origins]:
    """Match the query's columns with the built relation's, whose order differs in an incremental model."""
    if outputs is None:
        return {f.name or f"column {i}": f.origins for i, f in enumerate(shape.fields, 1)}
    keys = [names.stored_key(name) for name in outputs]
    # The warehouse names bare expressions and repeated names itself; only their position tells which they are.
    if not shape.unknown and len(keys) == len(shape.fields):
        pairs = zip(shape.fields, keys, strict=True)
        if all(f.key in ("", key) or shape.listed(f.key) is not f for f, key in pairs):
            return {name: f.origins for name, f in zip(outputs, shape.fields, strict=True)}
    if shape.listed("") and shape.unknown:
        shape = Shape(shape.fields, Shape.why_incomplete(shape.unknown[0].reason).unknown)
    found = {name: shape.find(key) for name, key in zip(outputs, keys, strict=True)}
    return {name: gap("the SQL selects no such column") if o is None else o for name, o in found.items()}


class _Tracer:
    def __init__(self, names: Names, *, standard_sql: bool) -> None:
        """`standard_sql` is false for DuckDB, which departs from standard SQL in a few ways that matter here."""
        self._names = names
        self._standard_sql = standard_sql

    def query(self, query: exp.Expr, around: Scope) -> Shape:
        around = self._with_ctes(query, around)
        if isinstance(query, exp.Select):
            return self._select(query, around.child())
        if isinstance(query, exp.Subquery):
            return self.query(query.this, around)
        if isinstance(query, exp.SetOperation):
            return self._set_operation(query, around)
        if isinstance(query, exp.Values):
            columns = zip(*(row.expressions or [row] for row in query.expressions), strict=True)
            return Shape([Field("", "", merge(self._value(cell, around) for cell in cells)) for cells in columns])
        if isinstance(query, exp.Pivot):
            return self._pivot(self._source(query.this, around.child()), query, around)
        if isinstance(query, exp.Table):
            return self._source(query, around.child())
        return Shape.why_incomplete(f"a {query.key} statement is not traced")

    def _with_ctes(self, query: exp.Expr, around: Scope) -> Scope:
        if not (clause := query.args.get("with_")):
            return around
        scope = replace(around, ctes=dict(around.ctes))
        for cte in clause.expressions:
            alias = cte.args["alias"]
            key, columns = self._names.key(alias.this), [self._names.field(c) for c in alias.columns]
            # The CTE of an ephemeral model that is one of the inputs is read like a table.
            if key.startswith(EPHEMERAL_PREFIX) and (given := self._names.input((key,))) is not None:
                scope.ctes[key] = given
                continue
            body = cte.this.unnest()
            if clause.args.get("recursive") and isinstance(body, exp.Union):
                # Trace again until nothing changes. Each round can only add origins, so the loop ends.
                scope.ctes[key] = self.query(body.this, scope).renamed(columns)
                while (grown := self.query(body, scope).renamed(columns)) != scope.ctes[key]:
                    scope.ctes[key] = grown
            else:
                scope.ctes[key] = self.query(cte.this, scope).renamed(columns)
        return scope

    def _set_operation(self, operation: exp.SetOperation, around: Scope) -> Shape:
        # Generated unions are too long to recurse over.
        chain = [operation]
        while isinstance(left := chain[-1].this, exp.SetOperation) and not left.args.get("with_"):
            chain.append(left)
        shape = self.query(left, around)
        for link in reversed(chain):
            shape = combined(shape, self.query(link.expression, around), link)
        return shape

    def _select(self, select: exp.Select, scope: Scope) -> Shape:
        if source := select.args.get("from_"):
            scope.row = self._source(source.this, scope)
            scope.row = self._joins(scope.row, select, scope)
        fields: list[Field] = []
        unknown = []
        for item in select.expressions:
            shape = self._projection(item, scope)
            fields += shape.fields
            unknown += shape.unknown
            if isinstance(item, exp.Alias):
                scope.aliases.update((f.key, f.origins) for f in shape.fields)
        return Shape(fields, unknown)

    def _joins(self, row: Shape, owner: exp.Expr, scope: Scope) -> Shape:
        before = scope.row
        for join in owner.args.get("joins") or ():
            scope.row = row if isinstance(owner, exp.Select) else before + row
            right = self._source(join.this, scope)
            row = joined(row, right, join, self._names, shared_first=self._standard_sql)
        scope.row = before
        return row

    def _source(self, source: exp.Expr, scope: Scope) -> Shape:
        """The columns of one item of FROM, which from here on the scope knows by its name."""
        shape = self._rows(source, scope)
        path = self._names.path(source) if isinstance(source, exp.Table) else ()
        alias = source.args.get("alias")
        if alias and not _is_function(source):
            shape = shape.renamed([self._names.field(c) for c in alias.columns])
        for pivot in source.args.get("pivots") or ():
            shape = self._pivot(shape, pivot, scope)
            if alias := pivot.args.get("alias"):
                shape = shape.renamed([self._names.field(c) for c in alias.columns])
        if alias and alias.this:
            path = (self._names.key(alias.this),)
        scope.tables.update((".".join(path[i:]), shape) for i in range(len(path)))
        return self._joins(shape, source, scope)

    def _rows(self, source: exp.Expr, scope: Scope) -> Shape:
        if isinstance(source, exp.Table):
            path = self._names.path(source)
            if len(path) == 1 and path[0] in scope.ctes:
                return scope.ctes[path[0]]
            if (given := self._names.input(path)) is not None:
                return given
            if isinstance(source.this, exp.Identifier):
                return Shape.why_incomplete(f"{'.'.join(path)} is read without ref() or source()")
        if isinstance(source, exp.Subquery) and (given := self._names.inline_input(source)) is not None:
            return given
        if _is_function(source):
            return self._function(source, scope)
        if isinstance(source, exp.Subquery) and not isinstance(source.this, exp.Select | exp.SetOperation | exp.Pivot):
            return self._source(source.this, scope)  # A join in parentheses.
        if isinstance(source, exp.Lateral):
            return self.query(source.this, scope)
        # Only DuckDB lets a subquery see the tables to its left without LATERAL.
        return self.query(source, Scope(scope.ctes, scope.outer) if self._standard_sql else scope)

    def _function(self, source: exp.Expr, scope: Scope) -> Shape:
        """A table function: its columns come from its arguments."""
        call = source if isinstance(source, exp.Unnest) else source.this
        arguments = call.expressions if isinstance(call, exp.Unnest) else [call]
        origins = [self._value(argument, scope) for argument in arguments]
        name = call.name if isinstance(call, exp.Anonymous) else call.key
        if not isinstance(call, _GENERATORS) and not call.find(exp.Column):
            origins = [gap(f"the function {name.lower()} reads data from outside the project")]
        alias = source.args.get("alias")
        columns = list(alias.columns) if alias else []
        ordinal = call.args.get("offset") if isinstance(call, exp.Unnest) else None
        if source.args.get("ordinality") and len(columns) > 1:
            ordinal = columns.pop()
        if len(origins) != len(columns):
            origins = [merge(origins)] * max(len(columns), 1)
        shape = Shape([self._names.field(column, o) for column, o in zip(columns, origins, strict=False)])
        if isinstance(ordinal, exp.Expr):
            shape += Shape([self._names.field(ordinal)])
        if not columns and alias and self._standard_sql:
            shape += Shape([self._names.field(alias.this, origins[0])] if isinstance(call, _GENERATORS) else [])
        if shape.fields and isinstance(call, _GENERATORS):
            return shape
        return shape + Shape.why_incomplete(f"the columns of the function {name.lower()} are unknown", merge(origins))

    def _pivot(self, source: Shape, pivot: exp.Pivot, around: Scope) -> Shape:
        scope = Scope(around.ctes, around, row=source)
        return pivoted(source, pivot, self._names, lambda expression: self._value(expression, scope))

    def _projection(self, item: exp.Expr, scope: Scope) -> Shape:
        if _is_star(item):
            return self._star(item, scope)
        if isinstance(item, exp.Binary) and (_is_star(item.this) or _is_star(item.expression)):
            if isinstance(item, exp.Dot):
                return Shape.why_incomplete("the fields of a struct are unknown", self._value(item.this, scope))
            return Shape.why_incomplete("a star with a pattern is not traced")
        if pattern := _column_pattern(item):
            return self._per_column(item, pattern, scope)
        origins = self._value(item, scope)
        if isinstance(item, exp.Explode) and not self._standard_sql:
            return Shape.why_incomplete("the fields of a struct are unknown", origins)
        name = _name_of(item, through_casts=self._standard_sql)
        return Shape([self._names.field(name, origins) if name else Field("", "", origins)])

    def _star(self, item: exp.Expr, scope: Scope) -> Shape:
        star, shape = item, scope.row
        if isinstance(item, exp.Column):
            star, path = item.this, [self._names.key(part) for part in item.parts[:-1]]
            if (table := scope.table(path)) is None:
                return Shape.why_incomplete("the fields of a struct are unknown", self._column(path, scope))
            shape = table
        for column in star.args.get("except_") or ():
            key = self._names.key(column.this)
            # `exclude (b.id)` keeps a.id.
            only = self._value(column, scope) if column.table else None
            shape = Shape([f for f in shape.fields if f.key != key or only not in (None, f.origins)], shape.unknown)
        changes = [(a.args["alias"], a) for a in star.args.get("replace") or ()]
        changes += [(a.this.this, a) for a in star.args.get("rename") or ()]
        for old, change in changes:
            key, new = self._names.key(old), self._names.field(change.args["alias"], self._value(change.this, scope))
            fields = [new if f.key == key else f for f in shape.fields]
            shape = Shape(fields if shape.listed(key) else [*fields, new], shape.unknown)
        return shape

    def _per_column(self, item: exp.Expr, pattern: exp.Expr, scope: Scope) -> Shape:
        """DuckDB's COLUMNS(...), which repeats an expression for each column that it matches."""
        matched = self._matching(pattern, scope)
        if isinstance(item, exp.Alias) or matched.unknown:
            return Shape.why_incomplete("the columns that COLUMNS() gives are unknown")
        others = self._value(item, scope)
        return Shape([f._replace(origins=f.origins | others) for f in matched.fields])

    def _matching(self, pattern: exp.Expr, scope: Scope) -> Shape:
        argument = pattern.this
        if _is_star(argument):
            return self._star(argument, scope)
        if argument.is_string:
            return Shape([f for f in scope.row.fields if re.search(argument.name, f.name)], scope.row.unknown)
        if isinstance(argument, exp.Array) and all(e.is_string for e in argument.expressions):
            keys = {self._names.key(e) for e in argument.expressions}
            return Shape([f for f in scope.row.fields if f.key in keys], scope.row.unknown)
        return Shape.why_incomplete("the columns that COLUMNS() gives are unknown")

    def _value(self, expression: exp.Expr, scope: Scope, local: Mapping[str, Origins] | None = None) -> Origins:
        """The origins of one value. `local` holds the variables of list comprehensions."""
        local = local or {}
        found: list[Origins] = []
        pending = [expression]
        while pending:
            node = pending.pop()
            if _is_star(node):
                found.append(NONE if isinstance(node.parent, exp.Count) else self._star(node, scope).whole_row())
            elif isinstance(node, exp.Column):
                path = [self._names.key(part) for part in node.parts]
                found.append(local[path[0]] if path[0] in local else self._column(path, scope))
            elif isinstance(node, exp.Query):
                found.append(self.query(node, scope).whole_row())
            elif isinstance(node, exp.PositionalColumn):
                found.append(scope.row.at(int(node.name) - 1))
            elif isinstance(node, exp.Columns):
                found.append(self._matching(node, scope).whole_row() if node.args.get("unpack") else NONE)
            elif isinstance(node, exp.Comprehension):
                items = self._value(node.args["iterator"], scope, local)
                variables = [v for v in (node.expression, node.args.get("position")) if v]
                inner = {**local, **{self._names.field(v).key: items for v in variables}}
                found += [items, *(self._value(e, scope, inner) for e in (node.this, node.args.get("condition")) if e)]
            elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Star):
                pending.append(node.this)
            elif isinstance(node, exp.Anonymous) and isinstance(dot := node.parent, exp.Dot):
                found.append(self._receiver(dot.this, scope))
                pending += node.expressions
            elif isinstance(node, exp.Window):
                pending += [*node.iter_expressions(), *self._named_window(node)]
            elif not isinstance(node, exp.Exists):  # EXISTS yields none of its query's values.
                pending += node.iter_expressions()
        return merge(found)

    def _receiver(self, receiver: exp.Expr, scope: Scope) -> Origins:
        """What stands before `.function()`: a column in DuckDB's chained calls, or else a schema."""
        parts = [node for node in receiver.walk(bfs=False) if not isinstance(node, exp.Dot)]
        if self._standard_sql or not all(isinstance(part, exp.Identifier) for part in parts):
            return NONE
        return scope.column([self._names.key(part) for part in parts]) or NONE

    def _column(self, path: list[str], scope: Scope) -> Origins:
        if len(path) == 1 and path[0] in _KEYWORDS and not scope.row.listed(path[0]):
            return NONE
        found = scope.column(path)
        return gap(f"no input has a column {'.'.join(path)}") if found is None else found

    def _named_window(self, window: exp.Expr) -> list[exp.Expr]:
        """The definition in the WINDOW clause that `over w` refers to."""
        name, select = window.args.get("alias"), window.parent_select
        if not name or not select:
            return []
        defined = select.args.get("windows") or ()
        earlier = defined[: window.index] if window.arg_key == "windows" else defined
        return [w for w in earlier if self._names.key(w.this) == self._names.key(name)]


def _is_star(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star))


def _is_function(source: exp.Expr) -> bool:
    if isinstance(source, exp.Table | exp.Lateral):
        return not isinstance(source.this, exp.Identifier | exp.Query)
    return isinstance(source, exp.Unnest)


def _column_pattern(item: exp.Expr) -> exp.Expr | None:
    nodes = item.walk(prune=lambda node: isinstance(node, exp.Query))
    return next((n for n in nodes if isinstance(n, exp.Columns) and not n.args.get("unpack")), None)


def _name_of(item: exp.Expr, *, through_casts: bool) -> exp.Expr | None:
    """The name that a select item gives its column, if the SQL tells."""
    while isinstance(item, exp.Paren) or (through_casts and isinstance(item, exp.Cast)):
        item = item.this
    places: dict[type, str] = {exp.Alias: "alias", exp.Column: "this", exp.Dot: "expression"}
    name = item.args.get(places.get(type(item), ""))
    if isinstance(item, exp.Subquery) and (alias := item.args.get("alias")):
        name = alias.this
    return name if isinstance(name, exp.Identifier) else None
