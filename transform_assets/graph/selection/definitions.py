"""The definitions in selectors.yml, read into the same trees as `--select`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.selection.syntax import INDIRECT_MODES, Combination, Criterion, Spec, parse_expression

_OPERATORS: tuple[Literal["union", "intersection"], ...] = ("union", "intersection")
_RELATIVES = ("parents", "parents_depth", "children", "children_depth", "childrens_parents")
_CRITERION_KEYS = ("method", "value", *_RELATIVES, "indirect_selection", "exclude")


class DefinitionReader:
    """`indirect` is the default indirect selection. `warn` is called for each key that has no effect."""

    def __init__(self, indirect: str, warn: Callable[[str], None]):
        self._indirect = indirect
        self._warn = warn

    def read(self, definition: Any) -> Spec:
        if isinstance(definition, str):
            return parse_expression([definition], self._indirect)
        if not isinstance(definition, Mapping) or not definition:
            raise ProjectError(f"{definition!r} is not a definition.", hint="Write text, or a method and a value.")
        for operator in _OPERATORS:
            if operator in definition:
                if len(definition) > 1:
                    raise ProjectError(
                        f"'{operator}' stands beside other keys: {', '.join(map(str, definition))}.",
                        hint=f"Make them items of the list under '{operator}'.",
                    )
                return self._combination(operator, _items(definition, operator))
        if len(definition) == 1 and not definition.keys() & _CRITERION_KEYS:
            [(method, value)] = definition.items()
            return self._criterion({"method": method, "value": value})
        return self._without(self._criterion(definition), [definition] if "exclude" in definition else [])

    def _combination(self, operator: Literal["union", "intersection"], items: list[Any]) -> Spec:
        wanted, exclusions = [], []
        for item in items:
            if isinstance(item, Mapping) and "exclude" in item:
                exclusions.append(item)
                if others := [str(key) for key in item if key != "exclude"]:
                    self._warn(f"In a {operator}, keys beside 'exclude' have no effect: {', '.join(others)}.")
            else:
                wanted.append(self.read(item))
        return self._without(Combination(operator, tuple(wanted)), exclusions)

    def _without(self, wanted: Spec, exclusions: list[Mapping[str, Any]]) -> Spec:
        unwanted = tuple(self.read(item) for exclusion in exclusions for item in _items(exclusion, "exclude"))
        return Combination("difference", (wanted, Combination("union", unwanted))) if unwanted else wanted

    def _criterion(self, definition: Mapping[str, Any]) -> Criterion:
        if definition.get("method") is None or not isinstance(definition.get("value"), str | int | float):
            raise ProjectError(f"{dict(definition)} needs a method and a single value.")
        for key in definition.keys() - _CRITERION_KEYS:
            self._warn(f"The key '{key}' has no effect. {did_you_mean(str(key), _CRITERION_KEYS) or ''}".strip())
        indirect = definition.get("indirect_selection", self._indirect)
        if indirect not in INDIRECT_MODES:
            raise ProjectError(f"indirect_selection is one of {', '.join(INDIRECT_MODES)}, not {indirect!r}.")
        return Criterion(
            method=str(definition["method"]),
            value=str(definition["value"]),
            parents_depth=_depth(definition, "parents"),
            children_depth=_depth(definition, "children"),
            childrens_parents=bool(definition.get("childrens_parents")),
            indirect=indirect,
        )


def _items(definition: Mapping[str, Any], key: str) -> list[Any]:
    items = definition[key]
    if not isinstance(items, list):
        raise ProjectError(f"'{key}' takes a list, not {items!r}.")
    return items


def _depth(definition: Mapping[str, Any], direction: str) -> int | None:
    if not definition.get(direction):
        return 0
    depth = definition.get(f"{direction}_depth")
    if not depth:
        return None
    if not str(depth).isdecimal():
        raise ProjectError(f"{direction}_depth is a whole number, not {depth!r}.")
    return int(depth)
