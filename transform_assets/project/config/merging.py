"""dbt's config defaults, precedence and merge rules."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from transform_assets.core.errors import TaError
from transform_assets.core.lists import listed
from transform_assets.core.problems import Problems
from transform_assets.graph.config import SNAPSHOT_COLUMNS, Config
from transform_assets.graph.nodes import Kind
from transform_assets.project.config.values import ValueProblem, checked
from transform_assets.project.files.entries import Entry

_COMMON: dict[str, Any] = {
    "enabled": True,
    "alias": None,
    "schema": None,
    "database": None,
    "tags": [],
    "meta": {},
    "group": None,
    "static_analysis": None,
}
_NODE: dict[str, Any] = _COMMON | {
    "materialized": "view",
    "incremental_strategy": None,
    "batch_size": None,
    "lookback": 1,
    "begin": None,
    "persist_docs": {},
    "post-hook": [],
    "pre-hook": [],
    "quoting": {},
    "column_types": {},
    "full_refresh": None,
    "unique_key": None,
    "on_schema_change": "ignore",
    "on_configuration_change": "apply",
    "grants": {},
    "packages": [],
    "docs": {"show": True, "node_color": None},
    "contract": {"enforced": False, "alias_types": True},
    "event_time": None,
    "concurrent_batches": None,
}
_SEMANTIC: dict[str, Any] = {"enabled": True, "group": None, "meta": {}}

DEFAULTS: dict[Kind, dict[str, Any]] = {
    Kind.ANALYSIS: _NODE,
    Kind.OPERATION: _NODE,
    Kind.MODEL: _NODE
    | {"access": "protected", "freshness": None, "on_error": None}
    | {"latest_version_pointer": {"enabled": None, "alias": None}},
    Kind.SEED: _NODE | {"materialized": "seed", "delimiter": ",", "quote_columns": None},
    Kind.SNAPSHOT: _NODE
    | dict.fromkeys(("strategy", "target_schema", "target_database", "updated_at", "check_cols"))
    | {"materialized": "snapshot", "dbt_valid_to_current": None}
    | {"snapshot_meta_column_names": dict.fromkeys(SNAPSHOT_COLUMNS)},
    Kind.FUNCTION: _NODE
    | dict.fromkeys(("volatility", "runtime_version", "entry_point"))
    | {"materialized": "function", "type": "scalar", "snowflake": {"quote_args": True}},
    Kind.TEST: _COMMON
    | dict.fromkeys(("store_failures", "store_failures_as", "sql_header", "where", "limit"))
    | {"schema": "dbt_test__audit", "materialized": "test", "severity": "ERROR"}
    | {"fail_calc": "count(*)", "warn_if": "!= 0", "error_if": "!= 0"},
    Kind.UNIT_TEST: {"enabled": True, "tags": [], "meta": {}, "static_analysis": None},
    Kind.SOURCE: dict.fromkeys(("event_time", "freshness", "loaded_at_field", "loaded_at_query", "static_analysis"))
    | {"enabled": True, "meta": {}, "tags": []},
    Kind.EXPOSURE: {"enabled": True, "tags": [], "meta": {}},
    Kind.METRIC: _SEMANTIC,
    Kind.SEMANTIC_MODEL: _SEMANTIC,
    Kind.SAVED_QUERY: _SEMANTIC | {"export_as": None, "schema": None, "cache": {"enabled": False}},
}
_CONTAINERS = {kind: [k for k, v in config.items() if isinstance(v, list | dict)] for kind, config in DEFAULTS.items()}

# The tree of dbt_project.yml that configures each kind. Hooks and analyses follow `models`, as in dbt.
SECTIONS = {kind: f"{kind}s" for kind in Kind} | {
    Kind.TEST: "data_tests",
    Kind.SAVED_QUERY: "saved_queries",
    Kind.ANALYSIS: "models",
    Kind.OPERATION: "models",
}
_SPELLINGS = {"pre_hook": "pre-hook", "post_hook": "post-hook"}


def _merge_grants(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    merged = dict(old)
    for key, grantees in new.items():
        privilege = key.lstrip("+")
        merged[privilege] = (merged.get(privilege, []) if key != privilege else []) + listed(grantees)
    return merged


# Every other key replaces.
_MERGES: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("tags", "pre-hook", "post-hook", "packages"), operator.add),
    **dict.fromkeys(("meta", "quoting", "column_types", "docs", "contract"), operator.or_),
    **dict.fromkeys(("snapshot_meta_column_names", "latest_version_pointer"), operator.or_),
    "grants": _merge_grants,
}


class Layer(NamedTuple):
    """The settings of one place: a level of dbt_project.yml, a YAML entry or a `config()` call."""

    values: Mapping[str, Any]
    unrendered: Mapping[str, Any]
    error_at: Callable[[str, str, str | None], TaError]  # from a key, a message and a hint to an error at that key

    @classmethod
    def of_config(cls, entry: Entry) -> Layer:
        """What stands under an entry's `config`."""
        config = entry.child("config")
        return cls(config.data, config.raw, entry.error_at)


@dataclass(slots=True)
class _Level:
    entry: Entry
    layer: Layer
    below: dict[str, _Level] = field(default_factory=dict)
    used: bool = False

    @classmethod
    def of(cls, entry: Entry) -> _Level:
        level = cls(entry, Layer(_settings(entry.data), _settings(entry.raw), entry.error_at))
        for key, value in entry.data.items():
            if isinstance(value, dict) and not str(key).startswith("+"):
                level.below[str(key)] = cls.of(entry.child(key))
        return level

    def unused(self) -> Iterator[Entry]:
        if self.layer.values and not self.used:
            yield self.entry
        for level in self.below.values():
            yield from level.unused()


def _settings(level: Mapping[Any, Any]) -> dict[str, Any]:
    """A mapping without a leading `+` is a folder; all else is a setting."""
    return {
        str(key).removeprefix("+").strip(): value
        for key, value in level.items()
        if str(key).startswith("+") or not isinstance(value, dict)
    }


class ConfigTrees:
    """The per-resource trees in the dbt_project.yml of a project and its packages."""

    def __init__(self, project_files: Mapping[str, Entry], root: str, sections: Mapping[Kind, str], problems: Problems):
        self._root = root
        self._sections = sections
        self._problems = problems
        self._trees: dict[tuple[str, str], _Level] = {}
        for package, entry in project_files.items():
            for section in dict.fromkeys(sections.values()):
                written = "tests" if section == "data_tests" and section not in entry.data else section
                with problems:
                    if entry.mapping(written):
                        self._trees[package, section] = _Level.of(entry.child(written))

    def resolve(
        self, kind: Kind, package: str, fqn: Sequence[str], own: Sequence[Layer]
    ) -> tuple[Config, dict[str, Any]]:
        """A node's config and unrendered config. `own` are its YAML entry and `config()` calls, weakest first."""
        section = self._sections[kind]
        layers = self._layers(package, section, fqn, own)
        # dbt leaves the `functions` tree out of the unrendered config, and reads `models` in its place.
        written = self._layers(package, "models", fqn, own) if kind is Kind.FUNCTION else layers
        unrendered = {key: value for layer in written for key, value in layer.unrendered.items()}
        return _merge(kind, layers, self._problems.errors), unrendered

    def provisional(self, kind: Kind, package: str, fqn: Sequence[str]) -> Config:
        """The config from the trees alone. What is wrong there may still be overruled, so it is not reported."""
        return _merge(kind, self._layers(package, self._sections[kind], fqn, ()), [])

    def _layers(self, package: str, section: str, fqn: Sequence[str], own: Sequence[Layer]) -> list[Layer]:
        above = self._walk(self._root, section, fqn) if package != self._root else ()
        return [*self._walk(package, section, fqn), *own, *above]

    def _walk(self, package: str, section: str, fqn: Sequence[str]) -> list[Layer]:
        layers = []
        level = self._trees.get((package, section))
        parts = iter(fqn)
        while level:
            level.used = True
            layers.append(level.layer)
            level = level.below.get(next(parts, ""))
        return layers

    def unused(self) -> Iterator[Entry]:
        """The levels of the root project's trees that set something and match no node."""
        for (package, _), tree in self._trees.items():
            for level in tree.below.values() if package == self._root else ():
                yield from level.unused()


def _merge(kind: Kind, layers: Sequence[Layer], errors: list[TaError]) -> Config:
    defaults = DEFAULTS[kind]
    config = Config(defaults)
    for key in _CONTAINERS[kind]:
        config[key] = config[key].copy()
    bad: dict[str, TaError] = {}
    for layer in layers:
        for written, value in layer.values.items():
            key = _SPELLINGS.get(written, written)
            merge = _MERGES.get(key) if key in defaults else None
            try:
                if value is None and key != "enabled":
                    config[key] = config[key] if merge else defaults.get(key)
                else:
                    value = checked(key, value, has_default=key in defaults)
                    config[key] = merge(config[key], value) if merge else value
            except ValueProblem as problem:
                bad[key] = layer.error_at(written, f"The config `{written}` {problem.message}.", problem.hint)
            else:
                if bad and not merge:
                    bad.pop(key, None)
    errors += bad.values()
    if kind is Kind.TEST and layers:
        _reconcile_store_failures(config)
    return config


def _reconcile_store_failures(config: Config) -> None:
    if config["store_failures_as"] is not None:
        config["store_failures"] = config["store_failures_as"] != "ephemeral"
    elif config["store_failures"] is not None:
        config["store_failures_as"] = "table" if config["store_failures"] else "ephemeral"
