"""What the ledger holds of a partitioned model's slices.

Each batch adds a row, which costs its transaction one statement. A run ends by folding the relation's rows into one.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from itertools import groupby
from typing import Any

import orjson

from transform_assets.graph.partitions import Partitioning, shift, windows
from transform_assets.graph.results import Slice

COLUMNS = dict.fromkeys(("batch", "column_name", "grain", "states", "digests"), "text")
FOLDED = ""  # the `batch` of the folded row. It sorts first, so that the rows of later batches overrule it.
_STRETCH = re.compile(r"(\d*)(\D)")
_UNRECORDED = "-"
_BY = " | "  # between the column of the time and that of the keys


class State(StrEnum):
    STORED = "s"  # it was built for good, and holds rows
    EMPTY = "e"  # it was built for good, and is not known to hold any
    OPEN = "o"  # it was built too early to be complete, or by a trial run
    FAILED = "f"

    @property
    def is_complete(self) -> bool:
        return self in (State.STORED, State.EMPTY)


@dataclass
class Slices:
    """The state of each recorded slice of one relation."""

    partitioning: Partitioning
    states: dict[Slice, State] = field(default_factory=dict)
    digests: dict[Slice, str] = field(default_factory=dict)  # of the rows that a run left in an incomplete window

    def as_row(self, batch: str) -> tuple[str, ...]:
        """Its values, in the order of `COLUMNS`."""
        grain = self.partitioning.grain
        if grain:
            starts: dict[tuple[str, ...], list[datetime]] = defaultdict(list)
            for part in self.states:
                starts[part.keys] += filter(None, [part.start])
            states = {_name(min(its), keys): self._letters(its, grain, keys) for keys, its in starts.items()}
        else:
            states = {part.keys[0]: state for part, state in self.states.items()}
        digests = {_name(part.start, part.keys): digest for part, digest in self.digests.items()}
        as_json = (orjson.dumps(each).decode() for each in (states, digests))
        return batch, _BY.join(self.partitioning.columns), grain or "", *as_json

    def _letters(self, starts: list[datetime], grain: str, keys: tuple[str, ...]) -> str:
        parts = windows(min(starts), shift(max(starts), grain, 1), grain, keys)
        letters = (self.states.get(part, _UNRECORDED) for part in parts)
        counted = ((len(list(same)), letter) for letter, same in groupby(letters))
        return "".join(f"{count if count > 1 else ''}{letter}" for count, letter in counted)

    def add_row(self, row: tuple[Any, ...]) -> None:
        _, columns, grain, states, digests = row
        now = self.partitioning
        if not (grain and now.grain):
            if not (grain or now.grain) and columns == now.column:
                self.states |= {Slice(keys=(key,)): State(letter) for key, letter in orjson.loads(states).items()}
            return
        column, *key_column = columns.split(_BY, 1)
        if key_column != now.columns[1:]:  # it says nothing of today's keys, so the table is taken over anew
            return
        found = _unpacked(orjson.loads(states), grain)
        if (column, grain) != (now.column, now.grain):
            self.states |= _cut_anew(found, grain, now.grain)
            return
        self.states |= found
        for part in found.keys() & self.digests.keys():
            del self.digests[part]
        for name, digest in orjson.loads(digests).items():
            start, keys = _named(name)
            self.digests[Slice(start, shift(start, grain, 1), keys)] = digest


def _name(start: datetime | None, keys: tuple[str, ...]) -> str:
    return "|".join((str(start), *keys))


def _named(name: str) -> tuple[datetime, tuple[str, ...]]:
    start, *keys = name.split("|", 1)
    return datetime.fromisoformat(start), tuple(keys)


def _unpacked(states: dict[str, str], grain: str) -> dict[Slice, State]:
    found: dict[Slice, State] = {}
    for first, letters in states.items():
        start, keys = _named(first)
        for count, letter in _STRETCH.findall(letters):
            end = shift(start, grain, int(count or 1))
            if letter != _UNRECORDED:
                found |= dict.fromkeys(windows(start, end, grain, keys), State(letter))
            start = end
    return found


def _cut_anew(states: dict[Slice, State], old_grain: str, grain: str) -> dict[Slice, State]:
    """Time that was complete stays so, but which of the new windows hold its rows is not known."""

    def within(part: Slice, size: str) -> list[Slice]:
        assert part.start and part.end
        return list(windows(part.start, part.end, size, part.keys))

    def state_of(part: Slice) -> State:
        complete = all(states.get(old, State.OPEN).is_complete for old in within(part, old_grain))
        return State.EMPTY if complete else State.OPEN

    return {part: state_of(part) for part in {new for old in states for new in within(old, grain)}}
