"""One function for each selector method. Each gives the unique ids that its value matches."""

from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from transform_assets.core.errors import ProjectError, did_you_mean
from transform_assets.graph.nodes import ACCESS_LEVELS, Kind, Model, Node
from transform_assets.graph.results import Status
from transform_assets.graph.selection.scope import Scope


def match(scope: Scope, method: str, value: str) -> set[str]:
    name, *keys = method.split(".")
    if name == "config" and keys:
        return config(scope, value, keys)
    if method not in METHODS:
        known = sorted([*METHODS, "config.KEY", "selector"])
        hint = did_you_mean(method, known) or f"The methods are {', '.join(known)}."
        raise ProjectError(f"'{method}' is not a selector method.", hint=hint)
    return METHODS[method](scope, value)


def fqn(scope: Scope, value: str) -> set[str]:
    if not any(wildcard in value for wildcard in "*?["):
        return set(scope.by_name.get(value, ()))

    def matches(node: Node) -> bool:
        names = [".".join(node.fqn), ".".join(node.fqn[1:])]
        if "." not in value:
            names.append(node.fqn[-2 if node.version is not None else -1])
        return node.kind is not Kind.SOURCE and any(fnmatchcase(name, value) for name in names)

    return scope.where(matches)


def path(scope: Scope, value: str) -> set[str]:
    """The nodes in a file or below a folder, and those that a YAML file describes."""
    found = {name: _glob(project.root, value) for name, project in scope.graph.projects.items()}

    def matches(node: Node) -> bool:
        paths = found[node.project]
        if node.patch_path and node.patch_path.partition("://")[2] in paths:
            return True
        place = node.original_file_path
        while place and place not in paths:
            place = place.rpartition("/")[0]
        return place in paths

    return scope.where(matches)


def _glob(root: Path, value: str) -> set[str]:
    pattern = Path(value.replace("\\", "/"))
    if pattern.is_absolute():
        if not pattern.is_relative_to(root):
            return set()
        pattern = pattern.relative_to(root)
    if not pattern.parts:
        return {""}
    try:
        return {found.relative_to(root).as_posix() for found in root.glob(str(pattern))}
    except (ValueError, OSError) as error:
        raise ProjectError(f"'{value}' is not a path pattern: {error}") from None


def file(scope: Scope, value: str) -> set[str]:
    def matches(node: Node) -> bool:
        name = PurePosixPath(node.original_file_path)
        return fnmatchcase(name.name, value) or fnmatchcase(name.stem, value)

    return scope.where(matches)


def tag(scope: Scope, value: str) -> set[str]:
    return scope.where(lambda node: any(fnmatchcase(name, value) for name in node.tags))


def group(scope: Scope, value: str) -> set[str]:
    return scope.where(lambda node: node.config.get("group") and fnmatchcase(node.config["group"], value))


def access(scope: Scope, value: str) -> set[str]:
    _require_one_of("access", value, ACCESS_LEVELS)
    return scope.where(lambda node: node.kind is Kind.MODEL and node.access == value)


def package(scope: Scope, value: str) -> set[str]:
    return scope.where(lambda node: fnmatchcase(node.package, node.project if value == "this" else value))


def config(scope: Scope, value: str, keys: list[str]) -> set[str]:
    def matches(node: Node) -> bool:
        setting: Any = node.config
        for key in keys:
            setting = setting.get(key) if isinstance(setting, Mapping) else None
        return any(
            str(item).lower() == value.lower() if isinstance(item, bool) or keys == ["severity"] else str(item) == value
            for item in (setting if isinstance(setting, list) else [setting])
            if item is not None
        )

    return scope.where(lambda node: node.kind in _CONFIGURABLE and matches(node))


def source(scope: Scope, value: str) -> set[str]:
    parts = value.split(".")
    if len(parts) > 3:
        raise ProjectError(f"'source:{value}' has too many parts.", hint="Write [package.]source.table, or source.")
    patterns = ["*", *parts, "*"][:3] if len(parts) < 3 else parts
    return scope.where(lambda node: node.source and _fit((node.package, node.source.source_name, node.name), patterns))


def named(kind: Kind, scope: Scope, value: str) -> set[str]:
    """The methods that are named after a kind, such as `exposure:`."""
    patterns = ["*", *value.split(".")][-2:]
    if value.count(".") > 1:
        raise ProjectError(f"'{kind}:{value}' has too many parts.", hint="Write name, or package.name.")
    return scope.where(lambda node: node.kind is kind and _fit((node.package, node.name), patterns))


def _fit(names: Iterable[str], patterns: Iterable[str]) -> bool:
    return all(map(fnmatchcase, names, patterns, strict=False))


def resource_type(scope: Scope, value: str) -> set[str]:
    if value == "*":
        return set(scope.graph.nodes)
    _require_one_of("resource_type", value, list(Kind))
    return scope.where(lambda node: node.kind == value)


def test_name(scope: Scope, value: str) -> set[str]:
    return scope.where(lambda node: (node.test or node.unit_test) and fnmatchcase((node.test or node).name, value))


def test_type(scope: Scope, value: str) -> set[str]:
    _require_one_of("test_type", value, _TEST_TYPES)
    return scope.where(_TEST_TYPES[value])


def version(scope: Scope, value: str) -> set[str]:
    _require_one_of("version", value, ("latest", "prerelease", "old", "none"))
    return scope.where(lambda node: node.model and _compared_with_latest(node.model) == value)


def _compared_with_latest(model: Model) -> str:
    own, latest = model.version, model.latest_version
    if own is None or latest is None:
        return "none"
    if str(own) == str(latest):
        return "latest"
    try:
        is_older = float(own) < float(latest)
    except ValueError:
        is_older = str(own) < str(latest)
    return "old" if is_older else "prerelease"


def state(scope: Scope, value: str) -> set[str]:
    aspects = ("body", "configs", "persisted_descriptions", "relation", "macros", "contract", "vars")
    _require_one_of("state", value, ("new", "old", "modified", "unmodified", *(f"modified.{a}" for a in aspects)))
    return scope.earlier_run("state").compare(value)


def result(scope: Scope, value: str) -> set[str]:
    status = value.replace("_", " ")  # a space would end the term
    _require_one_of("result", status, [*Status, "reused"])
    return scope.earlier_run("result").with_result(status) & scope.graph.nodes.keys()


def source_status(scope: Scope, value: str) -> set[str]:
    _require_one_of("source_status", value, ("fresher",))
    return scope.earlier_run("source_status").fresher_sources() & scope.graph.nodes.keys()


def _require_one_of(method: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ProjectError(f"'{method}:{value}' is not a selection.", hint=f"Choose from: {', '.join(choices)}.")


_NAMED = (Kind.EXPOSURE, Kind.METRIC, Kind.SEMANTIC_MODEL, Kind.SAVED_QUERY, Kind.UNIT_TEST)
_CONFIGURABLE = frozenset(Kind) - set(_NAMED)
_TEST_TYPES: dict[str, Callable[[Node], object]] = {
    "generic": lambda node: node.test,
    "schema": lambda node: node.test,
    "singular": lambda node: node.kind is Kind.TEST and not node.test,
    "data": lambda node: node.kind is Kind.TEST,
    "unit": lambda node: node.unit_test,
}
# Each method is named as its function is.
_BY_NODE = (fqn, path, file, tag, group, access, package, source, resource_type, test_name, test_type, version)
_BY_EARLIER_RUN = (state, result, source_status)
METHODS: dict[str, Callable[[Scope, str], set[str]]] = {
    **{method.__name__: method for method in (*_BY_NODE, *_BY_EARLIER_RUN)},
    **{kind.value: partial(named, kind) for kind in _NAMED},
}
