"""What the ledger holds of a partitioned model's slices.

Each batch adds a row, which costs its transaction one statement. A run ends by folding the relation's rows into one.
"""

import re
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
        if grain and self.states:
            first, last = (extreme(part.start for part in self.states if part.start) for extreme in (min, max))
            letters = (self.states.get(part, _UNRECORDED) for part in windows(first, shift(last, grain, 1), grain))
            counted = ((len(list(same)), letter) for letter, same in groupby(letters))
            states = {str(first): "".join(f"{count if count > 1 else ''}{letter}" for count, letter in counted)}
        else:
            states = {part.keys[0]: state for part, state in self.states.items()}
        digests = {str(part.start): digest for part, digest in self.digests.items()}
        as_json = (orjson.dumps(each).decode() for each in (states, digests))
        return batch, self.partitioning.column, grain or "", *as_json

    def add_row(self, row: tuple[Any, ...]) -> None:
        _, column, grain, states, digests = row
        now = self.partitioning
        if not (grain and now.grain):
            if not (grain or now.grain) and column == now.column:
                self.states |= {Slice(keys=(key,)): State(letter) for key, letter in orjson.loads(states).items()}
            return
        found = _unpacked(orjson.loads(states), grain)
        if (column, grain) != (now.column, now.grain):
            self.states |= _cut_anew(found, grain, now.grain)
            return
        self.states |= found
        for part in found.keys() & self.digests.keys():
            del self.digests[part]
        for text, digest in orjson.loads(digests).items():
            start = datetime.fromisoformat(text)
            self.digests[Slice(start, shift(start, grain, 1))] = digest


def _unpacked(states: dict[str, str], grain: str) -> dict[Slice, State]:
    found: dict[Slice, State] = {}
    for first, letters in states.items():
        start = datetime.fromisoformat(first)
        for count, letter in _STRETCH.findall(letters):
            end = shift(start, grain, int(count or 1))
            if letter != _UNRECORDED:
                found |= dict.fromkeys(windows(start, end, grain), State(letter))
            start = end
    return found


def _cut_anew(states: dict[Slice, State], old_grain: str, grain: str) -> dict[Slice, State]:
    """Time that was complete stays so, but which of the new windows hold its rows is not known."""

    def within(part: Slice, size: str) -> list[Slice]:
        assert part.start and part.end
        return list(windows(part.start, part.end, size))

    def state_of(part: Slice) -> State:
        complete = all(states.get(old, State.OPEN).is_complete for old in within(part, old_grain))
        return State.EMPTY if complete else State.OPEN

    return {part: state_of(part) for part in {new for old in states for new in within(old, grain)}}
