"""Selections as trees, and the grammar of `--select`: `@`, `N+`, `method:value`, `+N`, commas and spaces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from transform_assets.core.errors import ProjectError

INDIRECT_MODES = ("eager", "cautious", "buildable", "empty")

_TERM = re.compile(
    r"(?P<at>@)?(?P<up>[0-9]{0,9}\+)?(?:(?P<method>[\w.]+):)?(?P<value>.*?)(?P<down>\+[0-9]{0,9})?", re.DOTALL
)


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """One method with its value, and the relatives of what it matches. A depth of None has no limit."""

    method: str  # with its arguments, as in config.meta.owner
    value: str
    parents_depth: int | None = 0
    children_depth: int | None = 0
    childrens_parents: bool = False
    indirect: str = "eager"

    def __post_init__(self) -> None:
        if self.childrens_parents and self.children_depth != 0:
            raise ProjectError(
                f"'@{self.value}+' is not a selection.", hint="'@' holds the children already: drop '+'."
            )


@dataclass(frozen=True)
class Combination:
    operator: Literal["union", "intersection", "difference"]
    parts: tuple[Spec, ...]
    indirect: str = "eager"
    must_match: str | None = None  # the text to warn about if nothing matches


Spec = Criterion | Combination

EVERYTHING = Criterion(method="resource_type", value="*")


def parse_expression(words: Sequence[str], indirect: str, *, must_match: bool = False) -> Spec:
    """A space between terms is a union, and a comma an intersection."""
    terms = []
    for term in " ".join(words).split():
        criteria = tuple(_parse_term(part, indirect) for part in term.split(","))
        terms.append(Combination("intersection", criteria, indirect, term if must_match else None))
    return Combination("union", tuple(terms), indirect)


def _parse_term(text: str, indirect: str) -> Criterion:
    found = _TERM.fullmatch(text)
    if found is None or not found["value"]:
        raise ProjectError(
            f"'{text}' is not a selection: it names nothing.",
            hint="Write terms such as +orders or tag:daily. Put no space next to '+', ':' or ','.",
        )
    return Criterion(
        method=found["method"] or _method_by_shape(found["value"]),
        value=found["value"],
        parents_depth=_depth(found["up"]),
        children_depth=_depth(found["down"]),
        childrens_parents=bool(found["at"]),
        indirect=indirect,
    )


def _depth(operator: str | None) -> int | None:
    if operator is None:
        return 0
    return None if operator == "+" else int(operator.strip("+"))


def _method_by_shape(value: str) -> str:
    if "/" in value or "\\" in value:
        return "path"
    return "file" if value.lower().endswith((".sql", ".py", ".csv")) else "fqn"
