"""Operations that make one relation's columns out of others': joins, set operations, pivots."""

from collections.abc import Callable

from sqlglot import exp

from transform_assets.analysis.lineage.names import Names
from transform_assets.analysis.lineage.scope import NONE, Field, Origins, Shape, UnknownColumns, gap, merge


def joined(left: Shape, right: Shape, join: exp.Join, names: Names, *, shared_first: bool) -> Shape:
    """The columns of `select *` over a join, in which those of USING or NATURAL appear once."""
    if join.kind in ("SEMI", "ANTI"):
        return left
    if join.method == "NATURAL":
        if left.unknown or right.unknown:
            return Shape.why_incomplete("a natural join has a side whose columns are unknown")
        using = [f for f in left.fields if right.listed(f.key)]
    else:
        using = [names.field(name) for name in join.args.get("using") or ()]
    sides = {"LEFT": [left], "RIGHT": [right]}.get(join.side, [left, right])
    shared = {f.key: f._replace(origins=merge(side.find(f.key) or NONE for side in sides)) for f in using}
    if shared_first or left.unknown:
        return Shape(list(shared.values())) + (left + right).without(set(shared))
    return Shape([shared.get(f.key, f) for f in left.fields]) + right.without(set(shared))


def combined(left: Shape, right: Shape, operation: exp.SetOperation) -> Shape:
    """The columns of a UNION, INTERSECT or EXCEPT."""
    if isinstance(operation, exp.Except):
        return left  # The right side only removes rows.
    if operation.args.get("by_name"):

        def both(key: str) -> Origins:
            # A side whose columns are unknown may well lack this one.
            return merge(
                found.origins if (found := side.listed(key)) else merge(gap(each.reason) for each in side.unknown)
                for side in (left, right)
            )

        fields = left.fields + [f for f in right.fields if not left.listed(f.key)]
        unknown = [UnknownColumns(each.reason, both) for each in left.unknown + right.unknown]
        return Shape([f._replace(origins=both(f.key)) for f in fields], unknown[:1])
    if left.unknown:
        missing = gap(left.unknown[0].reason)
        fields = [f._replace(origins=f.origins | missing) for f in left.fields]
        return Shape(fields, [UnknownColumns(left.unknown[0].reason, lambda key: (left.find(key) or NONE) | missing)])
    return Shape([f._replace(origins=f.origins | right.at(i)) for i, f in enumerate(left.fields)])


def pivoted(source: Shape, pivot: exp.Pivot, names: Names, value: Callable[[exp.Expr], Origins]) -> Shape:
    """The columns of a PIVOT or UNPIVOT, as a clause of FROM or as DuckDB's statement."""
    if pivot.args.get("unpivot"):
        return _unpivoted(source, pivot, names, value)
    if pivot.this is None:
        aggregates, on = pivot.expressions, [f.this for f in pivot.fields]
    else:
        aggregates, on = pivot.args.get("using") or [], pivot.expressions
    if group := pivot.args.get("group"):
        kept = Shape([names.field(column, value(column)) for column in group.expressions])
    else:
        kept = source.without({names.key(c.this) for e in aggregates + on for c in e.find_all(exp.Column)})
    spread = merge(value(e) for e in on)
    reason = "the columns of a pivot depend on the data"

    def cell(key: str) -> Origins:
        """Of several aggregates, a column's name ends in the alias of its own."""
        own = [a for a in aggregates if len(aggregates) == 1 or (a.alias and key.endswith(f"_{a.alias.lower()}"))]
        if aggregates and len(own) != 1:
            return spread | gap("the aggregates of a pivot need distinct aliases")
        return spread | merge(value(a) for a in own)

    return kept + Shape(unknown=[UnknownColumns(reason, cell)])


def _unpivoted(source: Shape, pivot: exp.Pivot, names: Names, value: Callable[[exp.Expr], Origins]) -> Shape:
    if pivot.this is None:
        label, values, stacked = pivot.fields[0].this, pivot.expressions, pivot.fields[0].expressions
    else:
        into = pivot.args.get("into")
        label = into.this if into else exp.to_identifier("name")
        values = into.expressions if into else [exp.to_identifier("value")]
        stacked = pivot.expressions
    if len(values) != 1 or isinstance(values[0], exp.Tuple) or any(e.find(exp.Columns, exp.Star) for e in stacked):
        return Shape.why_incomplete("an unpivot of several values or of a column pattern is not traced")
    consumed = {names.key(c.this) for e in stacked for c in e.find_all(exp.Column)}
    added: list[Field] = [names.field(label), names.field(values[0], merge(value(e) for e in stacked))]
    return source.without(consumed) + Shape(added)
