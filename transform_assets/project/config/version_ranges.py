"""Semantic versions, and dbt's ranges of them: `>=1.0.0,<2.0.0`, as one text or as a list."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from transform_assets.core.errors import ProjectError
from transform_assets.core.lists import listed

_BOUND = re.compile(
    r"\s*(?P<operator>[<>=]=?)?\s*v?(?P<numbers>[0-9]{1,9}(?:\.[0-9]{1,9}){0,2})"
    r"(?:(?:-|(?=[A-Za-z]))(?P<prerelease>[0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?\s*"
)
_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Version(NamedTuple):
    """Ordered as semantic versioning orders them."""

    numbers: tuple[int, ...]
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]


class Bound(NamedTuple):
    operator: str | None
    version: Version

    def allows(self, version: Version) -> bool:
        return bool(_OPERATORS.get(self.operator or "", operator.eq)(version, self.version))


def parse_version(text: str) -> Version:
    return _parse_bound(text).version


def parse_range(requirement: Any) -> list[Bound]:
    return [_parse_bound(bound) for part in listed(requirement) for bound in str(part).split(",")]


def satisfies(version: str, requirement: str | Sequence[str]) -> bool:
    parsed = parse_version(version)
    return all(bound.allows(parsed) for bound in parse_range(requirement))


def _parse_bound(text: str) -> Bound:
    found = _BOUND.fullmatch(text)
    if found is None:
        raise ProjectError(f"'{text}' is not a version.", hint='Write one such as 1.3.0, or [">=1.0.0", "<2.0.0"].')
    numbers = (*map(int, found["numbers"].split(".")), 0, 0)[:3]
    labels = found["prerelease"].split(".") if found["prerelease"] else []
    prerelease = tuple((False, int(label), "") if label.isdecimal() else (True, 0, label) for label in labels)
    return Bound(found["operator"], Version(numbers, not labels, prerelease))
