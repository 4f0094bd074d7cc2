"""A partitioned model's SQL for one slice, and the checks that replacing the slice with its rows loses none."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

from transform_assets.build.materializations.batches.keys import key_filter, listed_keys
from transform_assets.build.materializations.replace import temporary_table
from transform_assets.core.errors import DataError
from transform_assets.graph.partitions import NO_KEY, Partitioning, first_weekday, floor, names_this, shift, unit_of
from transform_assets.graph.results import Slice
from transform_assets.sql import sqltext
from transform_assets.sql.incremental.keys import key_parts
from transform_assets.sql.incremental.merging import batches_need_merge, key_is_in
from transform_assets.sql.schema.relations import event_time_column
from transform_assets.templating.compiling import compile_code
from transform_assets.templating.context import Context
from transform_assets.templating.standard import Verbatim
from transform_assets.warehouses.relation import Relation
from transform_assets.warehouses.slice_filter import unambiguous

_PAST = "dbt_earlier_rows"
_NO_INPUT_YET = datetime(2200, 1, 1)


class SlicedModel:
    def __init__(self, context: Context, partitioning: Partitioning):
        self.context = context
        self.partitioning = partitioning
        self.column = (context.config.is_microbatch and event_time_column(context.node)) or partitioning.column
        self.columns = [self.column, *partitioning.columns[1:]]
        self._names_this = names_this(context.node)
        self.reads_itself = self._names_this  # a guess, until a batch is compiled for a stored table
        self.every_slice = Slice(partitioning.begin, None, partitioning.keys)
        keys = key_parts(context.config.get("unique_key"))
        self.merge_keys = keys if context.config.is_microbatch else []  # by which rows of other windows are stored
        self._identity = keys or self.columns  # the best there is to know a row by, whatever its other values
        self._is_sql = context.node.language == "sql"

    def context_for(self, part: Slice) -> Context:
        batch = self._derived(part)
        batch.draft = self.context.draft
        if batch.draft and not self._is_sql:
            batch.this = batch.draft
        return batch

    def _derived(self, part: Slice) -> Context:
        if self.context.config.is_microbatch:
            return self.context.derive(window=part)
        bounds = {"partition_start": part.start, "partition_end": part.end}
        values: dict[str, Any] = {
            name: str(unambiguous(bound, self.context.lease.time_zone)) for name, bound in bounds.items() if bound
        }
        if part.keys:
            values["partition_keys"] = [key for key in part.keys if key != NO_KEY]
            values["partition_keys_sql"] = Verbatim(listed_keys(self.context, part.keys))
        return self.context.derive(**values)

    def label(self, part: Slice) -> str:
        length = {"year": 4, "month": 7, "hour": 16}.get(self.partitioning.grain or "", 10)
        keys = ", ".join(part.keys).replace(NO_KEY, "no key")
        return "|".join(filter(None, (str(part.start or "")[:length], keys)))

    def within(self, part: Slice) -> str:
        """The condition that picks a slice. One without keys is the rows of any key."""
        conditions = [self.context.within(self.column, part)]
        if part.keys and (column := self.partitioning.key_column):
            conditions.append(key_filter(self.context, column, part.keys))
        return " and ".join(filter(None, conditions))

    def staged(self, batch: Context, part: Slice) -> AbstractContextManager[Relation]:
        """The rows that the model would give for another slice, which may span several batches."""
        other = self.context_for(part)
        other.incremental = batch.incremental
        return temporary_table(other, compile_code(other))

    def ignores_slice(self, batch: Context, part: Slice, other: Slice | None = None) -> bool:
        """Whether it gives the same rows for another slice: by default the next window, or else other keys."""
        if not self._is_sql:
            return not batch.subqueries  # Python code knows its window only through its filtered parents
        other = other or (self.window(part.end, part.keys) if part.end else Slice(keys=(*part.keys, "")))
        if batch.sql != self._sql(other, incremental=bool(batch.incremental)):
            return False
        return not batch.node.config.get("sql_header") or self._header(batch, part) == self._header(batch, other)

    def _header(self, batch: Context, part: Slice) -> Any:
        context = self.context_for(part)
        context.incremental = batch.incremental
        compile_code(context)
        return context.config.get("sql_header")

    def covers(
        self, rows: Relation, wanted: Relation | str, where: str, by: Sequence[str] = (), *, once: bool = False
    ) -> bool:
        """Whether `rows` has each wanted row as often, or at least `once`. Compared whole, or `by` some columns."""
        # As text, because some types have no equality.
        compared = ", ".join(by) or self.context.dialect.row_as_text("compared")
        sides = (f"select {compared} from {side} as compared where {where}" for side in (wanted, rows))
        return not self.has_rows(f"({(' except ' if once else ' except all ').join(sides)})")

    def has_same_rows(self, rows: Relation, wanted: Relation, part: Slice) -> bool:
        """Whether `rows` has all wanted rows of a slice, in the columns that both have."""
        columns = self.context.connection.columns
        shared = {column.name.lower() for column in columns(wanted)}
        by = [f"cast({column.quoted} as text)" for column in columns(rows) if column.name.lower() in shared]
        return self.covers(rows, wanted, self.within(part), by)

    def has_same_keys(self, rows: Relation, wanted: Relation, part: Slice) -> bool:
        """The same, by unique_key or else by time."""
        return self.covers(rows, wanted, self.within(part), self._identity)

    def held(self, rows: Relation, span: Slice, *, digests: bool = False) -> dict[Slice, str | None]:
        """The slices of a span that hold rows, if asked each with a digest of them."""
        dialect, keys = self.context.dialect, span.keys
        start = f"cast({self._window_start(self.column)} as timestamp)"
        digest = dialect.digest_of_rows("digested") if digests else "null"
        # The warehouse tells which key a value is, since it may spell a number or a date in another way.
        cases = (f"when {listed_keys(self.context, (key,))} then {index}" for index, key in enumerate(keys))
        key = f"case {self.columns[-1]} {' '.join(cases)} end" if keys else "null"
        sql = (
            f"select {start}, {key}, cast({digest} as text) from {rows} as digested where {self.within(span)} "
            f"group by {', '.join(['1', *self.columns[1:]])}"
        )
        found = self.context.execute(sql, fetch=True, begin=False).rows
        return {self.window(each, (keys[index],) if keys else ()): text for each, index, text in found}

    def _window_start(self, time: str) -> str:
        grain = self.partitioning.grain or ""
        unit, moment = unit_of(grain), f"cast({time} as timestamp)"
        if unit == "week" and (days := first_weekday(grain)):  # SQL's weeks start on Monday
            return f"date_trunc('week', {moment} - interval '{days} day') + interval '{days} day'"
        return f"date_trunc('{unit}', {moment})"

    def stored_windows(self, span: Slice) -> frozenset[Slice]:
        """Those in which the table holds rows. With an index it jumps from each to the next, and scans nothing."""
        context, column, grain = self.context, self.column, unit_of(self.partitioning.grain or "")
        has_index = not span.keys and context.dialect.time_index(context.this, column)
        if not (has_index and context.connection.rows(has_index)):
            return frozenset(self.held(context.this, span))
        first = f"select {self._window_start(f'min({column})')} from {context.this} where"
        sql = f"""
            with recursive held_windows(held_from) as (
                {first} {self.within(span)}
                union all
                select ({first} {column} >= held_from + interval '1 {grain}') from held_windows
                where held_from < timestamp '{span.end}'
            ) select held_from from held_windows where held_from < timestamp '{span.end}'"""
        return frozenset(self.window(each) for (each,) in context.execute(sql, fetch=True, begin=False).rows)

    def may_replace(self, batch: Context, part: Slice, staged: Relation, digest: str | None, *, is_mixed: bool) -> bool:
        """For a slice that dbt would leave alone: whether the staged rows bring it up to date and lose none.

        `digest` is that of the rows which an earlier run left in it, knowing that they were not the last word.
        `is_mixed` says that someone else may have added rows.
        """
        this = self.context.this
        if not self.has_rows(this, self.within(part)) or self.has_same_rows(staged, this, part):
            return True
        is_provisional = digest is not None and self.held(this, part, digests=True).get(part) == digest
        if not (is_provisional or self.has_same_keys(staged, this, part)):
            return False
        if is_mixed and not is_provisional and self._shares_times(staged, part):
            return False
        # Rows have changed. That is news, and not input that has expired, if older input is still there too.
        earlier = self.moment("max", this, Slice(self.partitioning.begin, part.start, part.keys))
        if earlier and self._has_input(batch, self.window(earlier, part.keys)):
            return True
        if not is_provisional:
            return False
        given, oldest = (self.moment("min", rows, part) for rows in (staged, this))
        # A sum may bear its window's start whatever is left of its input, which then says nothing against expiry.
        if not (given and oldest and given <= oldest) or (earlier and oldest == part.start):
            return False
        return not self._gives_rows_without_input(batch, part)

    def _has_input(self, batch: Context, part: Slice) -> bool:
        """Whether the input of a stored window is still there."""
        with self.staged(batch, part) as rows:
            if not self.has_rows(rows, self.within(part)):
                return False
            return self.has_same_rows(rows, self.context.this, part) or not self._gives_rows_without_input(batch, part)

    def _gives_rows_without_input(self, batch: Context, part: Slice) -> bool:
        """As a count without `group by` does."""
        part = self.window(_NO_INPUT_YET, part.keys)
        with self.staged(batch, part) as rows:
            return self.has_rows(rows, self.within(part))

    def _shares_times(self, rows: Relation, part: Slice) -> bool:
        """Without a key, a time that several rows share cannot tell a changed row from one that was added by hand."""
        by = ", ".join(self.columns)
        shared = f"(select 1 from {rows} where {self.within(part)} group by {by} having count(*) > 1)"
        return self._identity is self.columns and self.has_rows(shared)

    def holds_rows_of_other_batches(self, batch: Context, part: Slice, staged: Relation) -> bool:
        """A stored row that its window's batch does not give may come from another batch, and must then stay.

        That takes the model over all of its time, so it is asked only where a row would be deleted.
        """
        keys, this, inside = self.merge_keys, self.context.this, self.within(part)
        if not (keys and part.end):
            return False
        unmatched = f"select 1 from {this} where {inside} and not {key_is_in(batch, keys, staged, this)}"
        if not self.has_rows(f"({unmatched})") or self.ignores_slice(batch, part):
            return False
        always = Slice(self.partitioning.begin, max(part.end, datetime.now() + timedelta(days=1)))

        def gives_one(rows: Relation | str) -> bool:
            # A merge keeps stored values of a row, so it must also find one that has moved on to another window.
            given = f"(select * from {rows} as always where {'true' if batches_need_merge(batch) else inside})"
            return self.has_rows(f"({unmatched} and {key_is_in(batch, keys, given, this)})")

        if self._is_sql:  # as a subquery, so that the warehouse computes only this window where it can
            return gives_one(f"(\n{self._sql(always, incremental=True)}\n)")
        with self.staged(batch, always) as rows:
            return gives_one(rows)

    def refuse_ignored_slice(self, batch: Context, part: Slice) -> None:
        """A model that picks its rows by what is stored, or by the clock, gives none for an old slice."""
        if not self._is_sql or batch.sql is None:
            return
        narrows = batch.sql != self._sql(part, incremental=False)
        self.reads_itself = (narrows and self._names_this) or str(self.context.this) in batch.sql
        if (narrows or self.reads_itself) and self.ignores_slice(batch, part):
            picks_by = "`this`" if self.reads_itself else "is_incremental()"
            raise self._would_erase_rows(part, f"ignores its partition and filters on {picks_by}")

    def refuse_rows_hidden_by_this(self, batch: Context, part: Slice, staged: Relation) -> None:
        """A model may read its past, but the slice's own stored rows, or later ones, must not hide any."""
        this = str(self.context.this)
        from_here_on = self.within(Slice(part.start, None)) if part.start else "true"
        if not (self.reads_itself and self._is_sql and batch.sql and self.has_rows(this, from_here_on)):
            return
        past = Slice(None, part.start)
        if part.start and this in batch.sql and self.has_rows(this, self.within(past)):
            earlier = f"select * from {this} where {self.within(past)}"
            without_own_rows = sqltext.with_ctes(batch.sql.replace(this, _PAST), {_PAST: earlier})
        else:
            without_own_rows = self._sql(part, incremental=False)
        if not self.covers(staged, f"(\n{without_own_rows}\n)", self.within(part), self._identity):
            raise self._would_erase_rows(part, "leaves out rows because of what `this` holds already")

    def _would_erase_rows(self, part: Slice, fault: str) -> DataError:
        column = self.column
        if self.context.config.is_microbatch:
            remedy = "Remove that filter, and set event_time on the parents: each batch then reads only its own window."
        else:
            by_time = (
                f"""{column} >= '{{{{ var("partition_start", "1970-01-01") }}}}'"""
                f""" and {column} < '{{{{ var("partition_end", "9999-01-01") }}}}'"""
            )
            by_key = f"""{self.columns[-1]} in ({{{{ var("partition_keys_sql", "null") }}}})"""
            filters = [text for text, applies in ((by_time, part.start), (by_key, part.keys)) if applies]
            remedy = f"Write this instead: where {' and '.join(filters)}"
        return DataError(
            f"The model {fault}, so replacing the partition {self.label(part)} would erase rows. Nothing was deleted.",
            hint=remedy,
        )

    def window(self, moment: datetime, keys: tuple[str, ...] = ()) -> Slice:
        grain = self.partitioning.grain or ""
        return Slice(floor(moment, grain), shift(floor(moment, grain), grain, 1), keys)

    def _sql(self, part: Slice, *, incremental: bool) -> str:
        context = self.context_for(part)
        context.incremental = incremental
        return compile_code(context)

    def has_rows(self, rows: Relation | str, where: str = "true") -> bool:
        return bool(self.context.execute(f"select 1 from {rows} as probed where {where} limit 1", fetch=True).rows)

    def moment(self, extreme: str, rows: Relation, part: Slice) -> datetime | None:
        """The `min` or `max` of the rows' times within a slice."""
        sql = f"select cast({extreme}({self.column}) as timestamp) from {rows} where {self.within(part)}"
        found: datetime | str | None = self.context.execute(sql, fetch=True).rows[0][0]
        if isinstance(found, str) or (found and found.year == datetime.max.year):
            raise DataError(
                f"The model gives a row whose {self.column} is {found}, which no batch will ever store.",
                hint="Leave such rows out with a `where`, or give them another time.",
            )
        return found
