"""Stray rows: those that a batch gives for other slices than its own. None may end up stored by no batch."""

from datetime import datetime

from transform_assets.build.materializations.batches.checks import SlicedModel
from transform_assets.build.materializations.batches.keys import HOW_TO_ADD_A_KEY
from transform_assets.build.materializations.unique_keys import repeated_keys
from transform_assets.core.errors import DataError
from transform_assets.graph.results import Slice
from transform_assets.sql.incremental.merging import key_is_in
from transform_assets.templating.context import Context
from transform_assets.warehouses.relation import Relation

_SHOWN_VALUES = 5


class Strays:
    """Leaves a stray to its own batch where that batch gives it too. Else it is merged by key, or is an error."""

    def __init__(self, model: SlicedModel, late_before: datetime | None):
        self._model = model
        self._columns = "|".join(model.columns)
        self._late_before = late_before  # no later run returns to the windows before this
        self.left_out = False
        self.had_own_rows = False  # whether the last batch gave any for its own slice
        self.merged = False  # batches give rows in each other's windows, so no window may be cleared

    def settle(self, batch: Context, rows: Relation, part: Slice) -> int:
        """Take out of `rows` those that other batches store, and give the number left."""
        model = self._model
        counts = f"select count(*), count(case when {model.within(part)} then 1 end) from {rows}"
        total, own = batch.execute(counts, fetch=True).rows[0]
        self.had_own_rows = bool(own)
        if own == total:
            return int(total)
        nowhere = f"({model.within(model.every_slice)}) is not true"
        if model.has_rows(rows, nowhere):
            if not model.merge_keys:
                raise self._in_no_partition(rows, nowhere)
            self.merged = True
        for others in self._slices_of_strays(rows, part):
            self._settle_in(batch, rows, part, others)
        return int(model.context.execute(f"select count(*) from {rows}", fetch=True).rows[0][0])

    def _slices_of_strays(self, rows: Relation, part: Slice) -> list[Slice]:
        """The other keys at the batch's time, and the spans of windows before and after it that hold its strays."""
        model, every, spans = self._model, self._model.every_slice, []
        others = Slice(part.start, part.end, tuple(key for key in every.keys if key not in part.keys))
        if others.keys and model.has_rows(rows, model.within(others)):
            spans.append(others)
        if every.start and part.end:
            if first := model.moment("min", rows, Slice(every.start, part.start)):
                spans.append(Slice(model.window(first).start, part.start, every.keys))
            if last := model.moment("max", rows, Slice(max(every.start, part.end), None)):
                spans.append(Slice(part.end, model.window(last).end, every.keys))
        return spans

    def _settle_in(self, batch: Context, rows: Relation, part: Slice, others: Slice) -> None:
        model, inside = self._model, self._model.within(others)
        if model.ignores_slice(batch, part, others):
            return self._leave_out(batch, rows, others, rows)
        starts, ends = (filter(None, pair) for pair in ((part.start, others.start), (part.end, others.end)))
        keys = tuple(dict.fromkeys(part.keys + others.keys))
        both = Slice(min(starts, default=None), max(ends, default=None), keys)
        with model.staged(batch, others) as theirs, model.staged(batch, both) as together:
            # The strays are spare copies only if this batch's input adds nothing to what the other slices hold.
            if model.covers(theirs, together, inside) and model.covers(theirs, rows, inside, model.columns, once=True):
                return self._leave_out(batch, rows, others, theirs)
            if model.merge_keys and not any(map(self._repeats_a_key, (rows, theirs))):
                given_by_them = f"(select * from {theirs} where {inside})"
                shared_key = key_is_in(batch, model.merge_keys, given_by_them, rows)
                # A stray that shares its key may be a partial sum, and merging it would overwrite the other part.
                if model.covers(together, f"(select * from {rows} where {shared_key})", inside):
                    self.merged = True
                    return None
        raise DataError(
            f"The batch {model.label(part)} gives rows of other batches ({self._columns} is, for example, "
            f"{self._examples(rows, inside)}) which those do not give, so they would be stored by neither.",
            hint=f"Filter the model's input by the same value that it gives as {self._columns}. If it reads other "
            "batches' input on purpose, filter its result to the batch's own rows.",
        )

    def _repeats_a_key(self, rows: Relation) -> bool:
        """A key such as the day stands for many rows, so a stray that bears it would replace them all."""
        return self._model.has_rows(f"({repeated_keys(rows, self._model.merge_keys)})")

    def _leave_out(self, batch: Context, rows: Relation, others: Slice, theirs: Relation) -> None:
        model, spare = self._model, self._model.within(others)
        if model.merge_keys and self._late_before and others.start and others.start < self._late_before:
            # Their own batch will not run again, so rows that came late are merged now, as dbt merges them.
            late = model.within(Slice(None, self._late_before))
            stray_row, their_row = map(batch.dialect.row_as_text, ("stray", "theirs"))
            spare += f" and not ({late} and {stray_row} in (select {their_row} from {theirs} as theirs))"
        deleted = batch.execute(f"delete from {rows} as stray where {spare}").rows_affected
        self.left_out |= bool(deleted)

    def _in_no_partition(self, rows: Relation, nowhere: str) -> DataError:
        cut = self._model.partitioning
        add_keys = f"add their keys {HOW_TO_ADD_A_KEY}" if cut.dynamic else "add their keys to the partitions"
        remedy = " or ".join(filter(None, (cut.grain and "set an earlier `begin`", cut.key_column and add_keys)))
        return DataError(
            f"The model gives rows that lie in none of its partitions, so no batch would store them. Their "
            f"{self._columns} is, for example: {self._examples(rows, nowhere)}.",
            hint=f"Leave them out with a `where`, give them a value in place of NULL, or {remedy}.",
        )

    def _examples(self, rows: Relation, condition: str) -> str:
        value = " || '|' || ".join(f"coalesce(cast({column} as text), 'NULL')" for column in self._model.columns)
        sql = f"select distinct {value} from {rows} where {condition} order by 1 limit {_SHOWN_VALUES}"
        return ", ".join(text for (text,) in self._model.context.execute(sql, fetch=True).rows)
