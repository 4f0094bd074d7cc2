"""How a project differs from an earlier manifest: the checks of `state:`.

Both sides are compared in the manifest's shape, so it makes no difference who wrote the earlier one. Which macros
and vars count for a node comes from its logic. The parts of the logic that follow the target are left out, since the
earlier manifest is mostly that of production.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import orjson

from transform_assets.artifacts.contracts import enforced_contract, report_breaking_changes
from transform_assets.artifacts.documents import encode_masked
from transform_assets.artifacts.logic import ProjectLogic, plain_text
from transform_assets.artifacts.manifest import MACRO_VARS_KEY, NODE_VARS_KEY, SECTIONS
from transform_assets.artifacts.shapes import Shape, node_dict
from transform_assets.core.errors import Warn
from transform_assets.graph.graph import reach
from transform_assets.graph.nodes import Kind, Node
from transform_assets.graph.project import Project

_RELATION_KEYS = ("database", "schema", "alias")
_UNCOMPARED_CONFIGS = frozenset({*_RELATION_KEYS, "tags", "group"})
_BUILT_IN_MACROS = ("macro.dbt.", "macro.dbt_duckdb.", "macro.dbt_postgres.")

# What `state:modified` compares besides the aspects that have a name of their own.
_FIELDS: dict[Kind, tuple[str, ...]] = {
    Kind.MODEL: ("latest_version", "access", "deprecation_date"),
    Kind.FUNCTION: ("arguments", "returns", "overloads"),
    Kind.SOURCE: ("freshness", "loaded_at_field", "loaded_at_query", "external", "quoting"),
    Kind.UNIT_TEST: ("model", "given", "expect", "overrides", "versions"),
    Kind.EXPOSURE: ("type", "owner", "maturity", "url", "description", "label", "refs", "sources", "metrics"),
    Kind.METRIC: ("type", "description", "label"),
    Kind.SEMANTIC_MODEL: ("model", "description", "defaults", "entities", "dimensions", "measures", "primary_entity"),
    Kind.SAVED_QUERY: ("query_params", "description", "label", "tags"),
}
# As in dbt, these are `state:new` but not `state:modified` when they first appear: there is nothing to build.
_ONLY_DECLARED = frozenset({Kind.SOURCE, Kind.EXPOSURE, Kind.METRIC, Kind.SEMANTIC_MODEL, Kind.SAVED_QUERY})


class Changes:
    def __init__(self, project: Project, earlier: dict[str, Any], warn: Warn):
        self._project = project
        self._warn = warn
        self._logic = ProjectLogic(project)
        self._new_macros = {m.unique_id: m for macros in project.macros.values() for m in macros.values()}
        self._nodes = {key: node for key, node in project.nodes.items() if node.project == project.name}
        self._old: dict[str, Shape] = {}
        for section in set(SECTIONS.values()):
            self._old |= self._as_in_manifest(earlier.get(section) or {})
        macros: dict[str, Shape] = earlier.get("macros") or {}
        self._old_macros = {key: macro for key, macro in macros.items() if not key.startswith(_BUILT_IN_MACROS)}
        self._removed_macros = self._old_macros.keys() - self._new_macros.keys()
        env = earlier["metadata"].get("env") or {}
        self._old_node_vars: dict[str, str] | None = orjson.loads(env.get(NODE_VARS_KEY, "null"))  # None from dbt
        self._old_macro_vars: dict[str, dict[str, str]] = orjson.loads(env.get(MACRO_VARS_KEY, "{}"))

    def select(self, check: str) -> set[str]:
        if check in ("new", "old"):
            return {key for key in self._nodes if (key in self._old) == (check == "old")}
        if check == "unmodified":
            return self._nodes.keys() - self.select("modified")
        aspects: dict[str, Callable[[Node, Shape, Shape], bool]] = {
            "modified.body": self._body,
            "modified.configs": self._configs,
            "modified.persisted_descriptions": _persisted_descriptions,
            "modified.relation": self._relation,
            "modified.macros": self._macros,
            "modified.vars": self._vars,
            "modified.contract": _contract,
        }
        tests = [aspects[check]] if check in aspects else [*aspects.values(), _fields]
        if _contract in tests:
            report_breaking_changes(self._old, self._new, self._warn)

        def differs(node: Node) -> bool:
            if old := self._old.get(node.unique_id):
                return not node.imported and any(test(node, self._new[node.unique_id], old) for test in tests)
            if check in ("modified.macros", "modified.vars"):
                return check == "modified.macros" and self._macros(node, {}, {})
            return node.kind not in _ONLY_DECLARED

        return {key for key, node in self._nodes.items() if differs(node)}

    @cached_property
    def _new(self) -> dict[str, Shape]:
        return self._as_in_manifest({key: node_dict(node, self._project) for key, node in self._project.nodes.items()})

    def _as_in_manifest(self, shapes: dict[str, Shape]) -> dict[str, Shape]:
        written: dict[str, Shape] = orjson.loads(encode_masked(shapes, self._project))
        return written

    def _body(self, node: Node, new: Shape, old: Shape) -> bool:
        if node.kind is not Kind.SEED:
            # A generic test's arguments are part of its unique id, and its code is generated.
            return node.test is None and plain_text(new.get("raw_code", "")) != plain_text(old.get("raw_code", ""))
        if old["checksum"]["name"] == "path":  # all that dbt records of a seed over 1 MiB
            message = f"The earlier manifest has no checksum of {node.original_file_path}, so it counts as modified."
            self._warn("SeedExceedsLimitSamePath", message)
        return bool(new["checksum"] != old["checksum"])

    def _configs(self, node: Node, new: Shape, old: Shape) -> bool:
        keys = new.get("unrendered_config", {}).keys() | old.get("unrendered_config", {}).keys()
        return self._any_config(new, old, keys - _UNCOMPARED_CONFIGS)

    def _relation(self, node: Node, new: Shape, old: Shape) -> bool:
        if not node.source:
            return node.test is None and self._any_config(new, old, _RELATION_KEYS)
        # Before dbt 1.9, a manifest had only the rendered names.
        parts = ("unrendered_database", "unrendered_schema") if "unrendered_schema" in old else ("database", "schema")
        return any(new.get(part) != old.get(part) for part in ("identifier", *parts))

    def _any_config(self, new: Shape, old: Shape, keys: Iterable[str]) -> bool:
        """Configs are compared as written, so that a value that follows the target is no change.

        dbt's releases spell what was written in several ways, so against its manifest the value must differ too.
        """
        views = ("unrendered_config",) if self._old_node_vars is not None else ("unrendered_config", "config")
        return any(all(_differ(new.get(v, {}).get(key), old.get(v, {}).get(key)) for v in views) for key in keys)

    def _macros(self, node: Node, new: Shape, old: Shape) -> bool:
        if not self._edited_macros and not self._removed_macros:
            return False
        used_macros = self._logic.used_macros
        used = used_macros.of(node)
        return (
            any(macro.unique_id in self._edited_macros for macro in used.macros)
            or not self._callers_of_removed.isdisjoint(old.get("depends_on", {}).get("macros", ()))
            or any(used_macros.would_use(node, used, *key.split(".", 2)[1:]) for key in self._removed_macros)
        )

    @cached_property
    def _edited_macros(self) -> set[str]:
        mask = self._project.secrets.mask
        return {
            key
            for key, macro in self._new_macros.items()
            if plain_text(mask(macro.sql)) != plain_text(mask(self._old_macros.get(key, {}).get("macro_sql", "")))
        }

    @cached_property
    def _callers_of_removed(self) -> set[str]:
        """The removed macros, and all that called one. Such a call may now be dispatched to another macro."""
        callers: dict[str, list[str]] = {}
        for key, macro in self._old_macros.items():
            for called in macro["depends_on"]["macros"]:
                callers.setdefault(called, []).append(key)
        return self._removed_macros | reach(callers, self._removed_macros)

    def _vars(self, node: Node, new: Shape, old: Shape) -> bool:
        """dbt records no values, so against its manifest a changed var goes unseen."""
        if self._old_node_vars is None:
            return False
        if self._old_node_vars.get(node.unique_id) != self._logic.parsed_vars(node):
            return True
        if not (recorded := self._old_macro_vars.get(node.package)):
            return False
        named = self._logic.named_vars(self._logic.used_macros.of(node).templates, node.package)
        return any(recorded.get(name, digest) != digest for name, digest in named.items())


def _persisted_descriptions(node: Node, new: Shape, old: Shape) -> bool:
    def of_columns(shape: Shape) -> dict[str, str]:
        return {name: column["description"] for name, column in shape["columns"].items()}

    persisted = node.config.get("persist_docs") or {}
    if persisted.get("relation") and new["description"] != old["description"]:
        return True
    return bool(persisted.get("columns")) and of_columns(new) != of_columns(old)


def _contract(node: Node, new: Shape, old: Shape) -> bool:
    return enforced_contract(new) != enforced_contract(old)


def _fields(node: Node, new: Shape, old: Shape) -> bool:
    return any(_differ(new.get(field), old.get(field)) for field in ("fqn", *_FIELDS.get(node.kind, ())))


def _differ(new: Any, old: Any) -> bool:
    return bool(new != old and _without_unset(new) != _without_unset(old))


def _without_unset(value: Any) -> Any:
    """Each release of dbt writes more fields that are not set, and they are no change."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_unset(item)) is not None} or None
    return ([_without_unset(item) for item in value] or None) if isinstance(value, list) else value
