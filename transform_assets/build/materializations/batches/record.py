"""Keeping the ledger's record of one model's slices up to date during a run."""

from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from transform_assets.build.ledger.recording import intent_of, run_of
from transform_assets.build.ledger.slices import COLUMNS, FOLDED, Slices, State
from transform_assets.build.materializations.batches.checks import SlicedModel
from transform_assets.build.materializations.incremental_steps import is_table
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.partitions import NO_KEY, Partitioning, partitioning_of, windows
from transform_assets.graph.results import Slice
from transform_assets.templating.variables.references import References
from transform_assets.warehouses.relation import Relation, literal


class SliceRecord:
    """Without a usable ledger, and in a dry run, it is empty, and writes nothing."""

    def __init__(self, model: SlicedModel):
        self._model = model
        self._context = context = model.context
        self._ledger = ledger = run_of(context).ledger
        self._key = ledger.key(context.this)
        self._table = ledger.table("slices")
        self.is_kept = ledger.is_usable and not intent_of(context).is_dry
        self.goes_with_the_rows = ledger.shares_transactions_with(context.this)
        self.slices = self._read()  # as the run found them
        self._of_parents = self._read_parents() if self.is_kept and model.partitioning.grain else []

    def awaits_a_parent(self, part: Slice, *, has_rows: bool) -> bool:
        """Whether a partitioned parent has yet to store some of the window's time, so that it must be built again."""
        for node, parent in self._of_parents:
            grain, begin = parent.partitioning.grain, parent.partitioning.begin
            assert grain and begin and part.start and part.end
            reads_one_key = self._model.partitioning.takes_keys_of(parent.partitioning)
            keys = part.keys if reads_one_key else parent.partitioning.keys
            # Where the batch reads several keys, its rows do not show that the parent has each of them.
            shows_input = has_rows and len(keys) < 2
            unproven = []
            for window in windows(max(begin, part.start), part.end, grain, keys) if begin < part.end else ():
                state = parent.states.get(window)
                # A longer window is open for long after this one has ended. One without a record may be dbt's.
                is_open = state is State.OPEN and window.end is not None and window.end <= part.end
                if state is State.FAILED or is_open or (state is None and parent.states and not shows_input):
                    return True
                is_shown = shows_input and start_of(window) <= part.start and part.end <= (window.end or part.end)
                if state in (None, State.STORED) and not is_shown:
                    unproven.append(window)
            if unproven and not self._holds(node, parent.partitioning, unproven):
                return True
        return False

    def _holds(self, parent: Node, partitioning: Partitioning, parts: list[Slice]) -> bool:
        """The parent's record may be lost, or older than its table, so the table is asked."""
        model = SlicedModel(self._context.derive(parent), partitioning)
        table = References(self._context).located(parent)
        names = {column.name.lower() for column in self._context.connection.columns(table)}
        if not names.issuperset(column.strip('"').lower() for column in model.columns):  # not yet built this way
            return True
        keys = tuple(dict.fromkeys(key for part in parts for key in part.keys))
        return model.held(table, Slice(parts[0].start, parts[-1].end, keys)).keys() >= set(parts)

    def may_hold_rows_of_others(self, part: Slice) -> bool:
        """Unless its digest says otherwise. An open window without one was taken over, and is taken for the model's."""
        return self.is_kept and (self.slices.states.get(part) is not State.OPEN or part in self.slices.digests)

    def add(self, states: Mapping[Slice, State], *, anew: bool = False) -> None:
        """Part of the open transaction, which holds the relation's lock. `anew` is for a table that was just made."""
        if self.is_kept and (states or anew):
            real = {part: state for part, state in states.items() if NO_KEY not in part.keys}
            self._write(Slices(self._model.partitioning, real), FOLDED if anew else uuid4().hex)

    def add_afterwards(self, states: Mapping[Slice, State], *, anew: bool = False) -> None:
        """For rows that were committed without it."""
        if self.is_kept:
            with self._locked():
                self.add(states, anew=anew)

    def take_over(self, held: Iterable[Slice]) -> None:
        """Count the windows that a table without a record holds as stored. The newest may not have been over."""
        states = dict.fromkeys(sorted(held, key=start_of), State.STORED)
        if states:
            newest_of_each_key = {part.keys: part for part in states}.values()
            states |= dict.fromkeys(newest_of_each_key, State.OPEN)
            with self._folding() as slices:
                slices.states = states | slices.states
            self.slices = slices

    def finish(self, failed: set[Slice], replaceable: set[Slice], held: Set[Slice] | None) -> None:
        """Record what only a run's end shows. `held` are the windows in which a plain run found rows at its start."""
        context, model = self._context, self._model
        if context.settings.empty or not (self.is_kept and is_table(context.connection.find(context.this))):
            return
        with self._folding() as slices:
            states = slices.states
            if not context.settings.sample:
                states |= dict.fromkeys((part for part in failed if NO_KEY not in part.keys), State.FAILED)
            unfinished = [part for part in replaceable if part.start and not states.get(part, State.EMPTY).is_complete]
            if unfinished:
                unfinished.sort(key=start_of)
                span = replace(model.every_slice, start=unfinished[0].start, end=unfinished[-1].end)
                digests = model.held(context.this, span, digests=True)
                slices.digests |= {part: digest for part in unfinished if (digest := digests.get(part))}
            if held is None:
                return
            states |= {part: State.STORED for part in held - replaceable if states.get(part) is State.EMPTY}
            if context.config.hooks("pre-hook") or context.config.hooks("post-hook"):
                # What the model's own hooks prune is not missing.
                left = model.stored_windows(replace(model.every_slice, end=datetime(9999, 1, 1)))
                keys = set(model.every_slice.keys)
                gone = (part for part in states.keys() - left if keys.issuperset(part.keys))
                states |= {part: State.EMPTY for part in gone if states[part] is State.STORED}

    @contextmanager
    def _folding(self) -> Iterator[Slices]:
        """All that this and other runs have recorded by now. It is written back as one row."""
        with self._locked():
            yield (slices := self._read())
            self._write(slices, FOLDED)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        connection = self._context.connection
        connection.commit()
        with connection.transaction():
            connection.lock(self._context.this)
            yield

    def _read(self) -> Slices:
        return self._read_of(self._context.this, self._model.partitioning)

    def _read_parents(self) -> list[tuple[Node, Slices]]:
        """Those with time partitions that the model reads itself or through views."""
        context, found = self._context, []
        seen, pending = set[str](), list(context.node.depends_on)
        while pending:
            if (key := pending.pop()) in seen or not (parent := context.project.nodes.get(key)):
                continue
            seen.add(key)
            pending += parent.depends_on if parent.config.materialized in ("view", "ephemeral") else ()
            if (cut := partitioning_of(parent) if parent.kind is Kind.MODEL else None) and cut.grain:
                slices = self._read_of(context.warehouse_class.relation_of(parent), cut)
                if cut.dynamic:
                    keys = run_of(context).dynamic_keys.of(cut.dynamic) or {part.keys[0] for part in slices.states}
                    slices.partitioning = replace(cut, keys=tuple(keys))
                # One that is built elsewhere never gets a record here, so its empty windows would be awaited for ever.
                if slices.states or (context.project.owns(parent) and key not in run_of(context).deferred):
                    found.append((parent, slices))
        return found

    def _read_of(self, relation: Relation, partitioning: Partitioning) -> Slices:
        slices, ledger = Slices(partitioning), self._ledger
        if self.is_kept:
            sql = f"select {', '.join(COLUMNS)} from {self._table} where {ledger.matching(ledger.key(relation))}"
            for row in sorted(self._context.connection.rows(sql)):
                slices.add_row(row)
        return slices

    def _write(self, slices: Slices, batch: str) -> None:
        sql = f"insert into {self._table} values ({', '.join(map(literal, (*self._key, *slices.as_row(batch))))})"
        clear = f"delete from {self._table} where {self._ledger.matching(self._key)}; "
        self._context.connection.run(clear + sql if batch == FOLDED else sql)


def start_of(part: Slice) -> datetime:
    return part.start or datetime.min
