"""Changes to an enforced contract that break those who read the model."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from transform_assets.artifacts.shapes import Shape
from transform_assets.core.errors import ProjectError, ProjectErrors, TaError, Warn


class Contract(NamedTuple):
    types: dict[str, str]  # by column
    constraints: frozenset[str]  # each described in words; a view has none


def enforced_contract(shape: Shape) -> Contract | None:
    """None where no contract is enforced."""
    if shape["resource_type"] != "model" or not (shape.get("contract") or {}).get("enforced"):
        return None
    columns = shape["columns"]
    declared = [(constraint, constraint.get("columns") or []) for constraint in shape.get("constraints") or ()]
    declared += [(constraint, [name]) for name, column in columns.items() for constraint in column["constraints"]]
    constraints = frozenset(
        " ".join(filter(None, (c["type"], c.get("expression"), c.get("to"), f"on {', '.join(names)}" if names else "")))
        for c, names in declared
        if shape["config"]["materialized"] in ("table", "incremental")
    )
    return Contract({name: str(column["data_type"]).lower() for name, column in columns.items()}, constraints)


def report_breaking_changes(earlier: Mapping[str, Shape], current: Mapping[str, Shape], warn: Warn) -> None:
    """An error for a versioned model, whose readers were promised a new version instead, and else a warning."""
    errors: list[TaError] = []
    for key, old in earlier.items():
        if changes := "; ".join(_breaking_changes(old, current.get(key))):
            message = f"A breaking change to the contract of {key}: {changes}."
            error = ProjectError(message, path=old["original_file_path"], hint="Make it in a new version of the model.")
            if old.get("version") is None:
                warn("UnversionedBreakingChange", str(error))
            else:
                errors.append(error)
    if errors:
        raise ProjectErrors(errors)


def _breaking_changes(old: Shape, new: Shape | None) -> Iterator[str]:
    if (before := enforced_contract(old)) is None:
        return
    if new is None:
        if not _is_past(old.get("deprecation_date")):
            yield "the model was removed, renamed or disabled"
    elif (after := enforced_contract(new)) is None:
        yield "it is no longer enforced"
    else:
        for name, data_type in before.types.items():
            if name not in after.types:
                yield f"the column {name} was removed"
            elif _without_size(after.types[name]) != _without_size(data_type):
                yield f"the column {name} changed from {data_type} to {after.types[name]}"
        yield from (f"the constraint {lost} was removed" for lost in sorted(before.constraints - after.constraints))


def _without_size(data_type: str) -> str:
    return data_type.partition("(")[0].strip()


def _is_past(date: str | None) -> bool:
    return date is not None and datetime.fromisoformat(date).astimezone(UTC) < datetime.now(UTC)
