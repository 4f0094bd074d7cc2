"""A partitioned model's SQL for one slice, and the checks that replacing the slice with its rows loses none."""

from datetime import datetime, timedelta
from typing import Any

from transform_assets.graph.errors import DataError
from transform_assets.graph.partitions import Partitioning, floor, names_this, shift
from transform_assets.graph.results import Slice
from transform_assets.templating import sqltext
from transform_assets.templating.builtins.keys import key_parts
from transform_assets.templating.builtins.merging import key_is_in
from transform_assets.templating.context import Context
from transform_assets.templating.references import event_time_column
from transform_assets.warehouse.relation import Relation, literal

_PAST = "dbt_earlier_rows"


class SlicedModel:
    def __init__(self, context: Context, partitioning: Partitioning):
        self.context = context
        self.partitioning = partitioning
        self.column = (context.config.is_microbatch and event_time_column(context.node)) or partitioning.column
        self._names_this = names_this(context.node)
        self.reads_itself = self._names_this  # a guess, until a batch is compiled for a stored table
        self.strays = False  # batches gave rows for other slices than their own
        self.homeless: set[str] = set()  # some values that they gave, and that belong to no slice
        self.merges_only = False  # its batches give rows in each other's windows, so none may be cleared
        self._is_keyed = context.config.is_microbatch and bool(context.config.get("unique_key"))
        self._strays_have_homes = False
        self._owns_its_windows = False
        self._is_sql = context.node.language == "sql"

    def context_for(self, part: Slice) -> Context:
        if self.context.config.is_microbatch:
            return self.context.derive(window=part)
        values: dict[str, Any] = {"partition_start": str(part.start), "partition_end": str(part.end)}
        if part.keys:
            values = {"partition_keys": list(part.keys), "partition_keys_sql": ", ".join(map(literal, part.keys))}
        return self.context.derive(**values)

    def label(self, part: Slice) -> str:
        length = {"year": 4, "month": 7, "day": 10}.get(self.partitioning.grain or "", 16)
        return ", ".join(part.keys) or str(part.start)[:length]

    def count(self, rows: Relation | str, part: Slice) -> int:
        return self._number(f"select count(*) from {rows} as counted where {self.context.within(self.column, part)}")

    def drop_strays(self, batch: Context, rows: Relation, part: Slice) -> int:
        """Take out the rows of other slices, and give the number of those left."""
        inside = self.context.within(self.column, part)
        total, kept = batch.execute(
            f"select count(*), count(case when {inside} then 1 end) from {rows}", fetch=True
        ).rows[0]
        if kept < total:
            self._look_for_homes(batch, rows, part)
        if self.merges_only:
            return int(total)
        if kept < total:
            self._note_strays(batch, rows, total - kept)
            batch.execute(f"delete from {rows} where ({inside}) is not true")
        return int(kept)

    def _note_strays(self, batch: Context, rows: Relation, count: int) -> None:
        anywhere = batch.within(self.column, Slice(self.partitioning.begin, None, self.partitioning.keys))
        nowhere = f"from {rows} where ({anywhere}) is not true"
        homeless = self._number(f"select count(*) {nowhere}")
        self.strays |= homeless < count
        if homeless and not self.homeless:
            values = batch.execute(f"select distinct {self.column} {nowhere} limit 5", fetch=True).rows
            self.homeless = {"NULL" if value is None else str(value) for (value,) in values}

    def _look_for_homes(self, batch: Context, rows: Relation, part: Slice) -> None:
        """Leaving a row to its own batch is right only if that batch gives it too. The nearest ones are tried."""
        begin, column = self.partitioning.begin, self.column
        if self._strays_have_homes or self.merges_only or begin is None or not self._is_sql:
            return
        for nearest, others in (("max", Slice(begin, part.start)), ("min", Slice(part.end, None))):
            stray = f"select {nearest}({column}) from {rows} where {self.context.within(column, others)}"
            if moment := batch.execute(f"select cast(({stray}) as timestamp)", fetch=True).rows[0][0]:
                home = self._window(moment)
                sql = self._sql(home, incremental=bool(batch.incremental))
                if self._number(f"select count(*) from (\n{sql}\n) as home where {column} = ({stray})"):
                    self._strays_have_homes = True
                elif self._is_keyed:
                    self.merges_only = True
                else:
                    raise DataError(
                        f"The batch {self.label(part)} gives rows with {column} = {moment}, which the batch "
                        f"{self.label(home)} does not give, so they would be stored by neither.",
                        hint=f"Filter the model's input by the same time that it gives as {column}.",
                    )

    def look_for_lodgers(self, batch: Context, part: Slice, staged: Relation) -> None:
        """A stored row that its window's batch does not give may come from another batch, and must then stay.

        That takes the model over all of its time, so it is asked once a run, and only where a row would be deleted.
        """
        begin = self.partitioning.begin
        if not (self._is_keyed and self._is_sql and begin and part.end) or self.merges_only or self._owns_its_windows:
            return
        this, keys, inside = (
            self.context.this,
            key_parts(batch.config.get("unique_key")),
            self.context.within(self.column, part),
        )
        doomed = f"select count(*) from {this} where {inside} and not {key_is_in(batch, keys, staged, this)}"
        if self._number(doomed):
            always = Slice(begin, max(part.end, datetime.now() + timedelta(days=1)))
            given = f"(select * from (\n{self._sql(always, incremental=True)}\n) as always where {inside})"
            self.merges_only = self._number(f"{doomed} and {key_is_in(batch, keys, given, this)}") > 0
            self._owns_its_windows = not self.merges_only

    def refuse_ignored_slice(self, batch: Context, part: Slice) -> None:
        """A model that picks its rows by what is stored, or by the clock, gives none for an old slice."""
        if not self._is_sql or batch.sql is None:
            return
        narrows = batch.sql != self._sql(part, incremental=False)
        self.reads_itself = (narrows and self._names_this) or str(self.context.this) in batch.sql
        other = self._window(part.end) if part.end else Slice(keys=(*part.keys, ""))
        if (narrows or self.reads_itself) and batch.sql == self._sql(other, incremental=True):
            picks_by = "`this`" if self.reads_itself else "is_incremental()"
            raise self._erases(part, f"ignores its partition and filters on {picks_by}")

    def refuse_rows_hidden_by_this(self, batch: Context, part: Slice, given: int) -> None:
        """A model may read its past, but the slice's own stored rows, or later ones, must not make it give fewer."""
        this = str(self.context.this)
        if (
            not self.reads_itself
            or not batch.sql
            or not self._has_rows(Slice(part.start, None) if part.start else None)
        ):
            return
        past = Slice(None, part.start)
        if part.start and this in batch.sql and self._has_rows(past):
            earlier = f"select * from {this} where {self.context.within(self.column, past)}"
            unhindered = sqltext.with_ctes(batch.sql.replace(this, _PAST), {_PAST: earlier})
        else:
            unhindered = self._sql(part, incremental=False)
        if self.count(f"(\n{unhindered}\n)", part) > given:
            raise self._erases(part, "leaves out rows because of what `this` holds already")

    def _erases(self, part: Slice, fault: str) -> DataError:
        column = self.column
        if self.context.config.is_microbatch:
            remedy = "Remove that filter, and set event_time on the parents: each batch then reads only its own window."
        elif part.keys:
            remedy = f"""Write this instead: where {column} in ({{{{ var("partition_keys_sql", "null") }}}})"""
        else:
            remedy = (
                f"""Write this instead: where {column} >= '{{{{ var("partition_start", "1970-01-01") }}}}'"""
                f""" and {column} < '{{{{ var("partition_end", "9999-01-01") }}}}'"""
            )
        return DataError(
            f"The model {fault}, so replacing the partition {self.label(part)} would erase rows. Nothing was deleted.",
            hint=remedy,
        )

    def _window(self, moment: datetime) -> Slice:
        grain = self.partitioning.grain or ""
        return Slice(floor(moment, grain), shift(floor(moment, grain), grain, 1))

    def _sql(self, part: Slice, *, incremental: bool) -> str:
        context = self.context_for(part)
        context.incremental = incremental
        return context.compile()

    def _has_rows(self, part: Slice | None) -> bool:
        where = f" where {self.context.within(self.column, part)}" if part else ""
        return bool(self.context.execute(f"select 1 from {self.context.this}{where} limit 1", fetch=True).rows)

    def _number(self, sql: str) -> int:
        return int(self.context.execute(sql, fetch=True).rows[0][0])
