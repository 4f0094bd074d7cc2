"""The rows that held a node back. They are read before the rollback, and stored after it in the ledger's schema."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transform_assets.build.ledger.recording import run_of
from transform_assets.build.materializations.replace import replace_relation
from transform_assets.build.materializations.test import failing_rows_sql, stores_failures
from transform_assets.build.publishing.bench import Bench
from transform_assets.core.digests import hash_of
from transform_assets.core.errors import DatabaseError
from transform_assets.graph.config import Config
from transform_assets.graph.nodes import Node
from transform_assets.graph.results import NodeResult
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.warehouses.column import Column
from transform_assets.warehouses.relation import Relation, quote

_MOST_ROWS = 10_000  # unless the test stores its failures
_PREFIX = "failing__"


@dataclass(frozen=True)
class FailingRows:
    columns: list[Column]
    texts: list[tuple[Any, ...]]
    are_all: bool


def read(bench: Bench, test: Node) -> FailingRows | None:
    found: list[FailingRows] = []
    wants_all = stores_failures(bench.build.derive(test))

    def work(context: Context, _: NodeResult) -> None:
        compile_code(context)
        sql = failing_rows_sql(context)
        columns = context.connection.describe(context.runnable(sql))
        names = _positions(columns)
        texts = ", ".join(f"cast({name} as text)" for name in names)
        limit = "" if wants_all else f" limit {_MOST_ROWS + 1}"
        rows = context.execute(f"select {texts} from (\n{sql}\n) as t({', '.join(names)}){limit}", fetch=True).rows
        kept = rows if wants_all else rows[:_MOST_ROWS]
        found.append(FailingRows(columns, kept, len(kept) == len(rows)))

    if wants_all or run_of(bench.build).ledger.is_usable:
        # A test that stores its failures may give whole rows, where it would otherwise give one column.
        bench.attempt(replace(test, config=Config(test.config, store_failures=True)), work)
    return found[0] if found else None


def store(context: Context, node: Node, rows: FailingRows) -> Relation:
    """In the ledger's schema, and wherever the context's test stores its failures. Gives the first of those."""
    connection, ledger = context.connection, run_of(context).ledger
    places = [ledger.table(_name(node, context.node))] if ledger.is_usable else []
    if stores_failures(context):  # as a table, since a view would show the published rows
        places.append(context.this.incorporate(type=Relation.Table))
    context.use_header(None)
    for place in places:  # each in a transaction of its own, since they may lie in two databases
        with connection.transaction(), ExitStack() as undo:
            connection.lock(place)
            with _loaded(context, rows) as sql:
                replace_relation(context, place, sql, "sql", undo)
    if ledger.is_usable:
        ledger.tables.add(str(places[0].identifier))
    return places[0]


@contextmanager
def _loaded(context: Context, rows: FailingRows) -> Iterator[str]:
    """A query that gives the rows with their own names and types."""
    connection, positions = context.connection, _positions(rows.columns)
    staged = Relation(identifier=context.warehouse.scratch_name("failing"))
    connection.run(f"create temporary table {staged} ({', '.join(f'{each} text' for each in positions)})")
    with TemporaryDirectory(prefix="ta-failing-") as folder:
        file = Path(folder, "rows.csv")
        file.write_bytes("".join(",".join(map(_field, row)) + "\n" for row in rows.texts).encode())
        connection.load_csv(staged, ", ".join(positions), file)
    seen: Counter[str] = Counter()
    fields = []
    for position, column in zip(positions, rows.columns, strict=True):
        seen[column.name] += 1
        name = column.name if seen[column.name] == 1 else f"{column.name}_{seen[column.name]}"
        fields.append(f"cast({position} as {column.exact_type}) as {quote(name)}")
    yield f"select {', '.join(fields)} from {staged}"
    connection.run(f"drop table {staged}")


def discard(context: Context) -> None:
    """Drop what earlier builds of the context's node left."""
    ledger = run_of(context).ledger
    for name in [name for name in tuple(ledger.tables) if name.startswith(_PREFIX)] if ledger.is_usable else ():
        if name.split("__")[-1].startswith(_digest(context.node)):
            context.commit()
            try:
                with context.connection.transaction(), context.connection.changing(ledger.table(name), None):
                    context.execute(f"drop table if exists {ledger.table(name)}")
            except DatabaseError as error:
                context.log("warning", f"The old failing rows in {ledger.table(name)} stay: {error.message}")
            ledger.tables.discard(name)


def _name(node: Node, test: Node) -> str:
    """Short and plain enough to be typed without quotes."""
    readable = re.sub(r"[^a-z0-9]+", "_", test.name.lower())[:36].strip("_")
    return f"{_PREFIX}{readable}__{_digest(node)}{_digest(test)}"


def _digest(node: Node) -> str:
    return hash_of("sha1", node.unique_id)[:8]


def _positions(columns: list[Column]) -> list[str]:
    return [f"c{number}" for number in range(len(columns))]


def _field(text: str | None) -> str:
    return r"\N" if text is None else '"' + text.replace('"', '""') + '"'
