"""The `versions` of a model's YAML entry."""

from collections.abc import Sequence

from transform_assets.graph.nodes import Version
from transform_assets.project.files.entries import Entry


def version_of(entry: Entry) -> Version:
    number = entry.data.get("v")
    if not isinstance(number, str | int | float) or isinstance(number, bool):
        raise entry.error("Each version needs a `v`: a number or a short text.")
    return number


def latest_version(model: Entry, versions: Sequence[Entry]) -> Version:
    numbers: dict[str, Version] = {}
    for version in versions:
        number = version_of(version)
        if str(number) in numbers:
            raise version.error(f"'{model.name}' lists version {number} twice.")
        numbers[str(number)] = number
    if (declared := model.data.get("latest_version")) is not None:
        if str(declared) not in numbers:
            message = f"`latest_version` is {declared}, but the versions of '{model.name}' are {', '.join(numbers)}."
            raise model.error(message, "latest_version")
        return numbers[str(declared)]
    try:
        return max(numbers.values(), key=float)
    except ValueError:
        return max(numbers.values(), key=str)


def version_columns(model: Entry, version: Entry) -> list[Entry]:
    """The model's columns that the version includes, and then its own."""
    items = version.children("columns")
    rules = [item for item in items if "name" not in item.data and item.data.keys() & {"include", "exclude"}]
    if len(rules) > 1:
        raise rules[1].error("A version's columns can have only one `include` item.")
    inherited = model.children("columns")
    for rule in rules:
        include, exclude = rule.texts("include"), rule.texts("exclude")
        everything = rule.data.get("include", "all") in ("all", "*")
        inherited = [each for each in inherited if (everything or each.name in include) and each.name not in exclude]
    return inherited + [item for item in items if item not in rules]
