"""The macros of a project that can take part in building a node.

A node's templates name some of them. Others it reaches without naming them: overrides of the built-in macros that
its materialization calls, and the materialization or strategy that its config chooses.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import BUILDABLE, TESTS, Macro, Node
from transform_assets.graph.project import Project
from transform_assets.macros import macro_table
from transform_assets.templating.macro_lookup import AnyMacro
from transform_assets.warehouses.dialect import CrossDatabaseMacros

# Built-in macros are Python, so what they call cannot be read off their text. They are sorted by topic instead, and
# the first pattern that is found in a name decides. A macro of no topic is `general`: any materialization may call it.
_TOPICS = {
    "unused in builds": "^test_|^generate_(database|schema|alias)_name|^get_catalog|^collect_freshness|^get_show_sql",
    "general": "^cast$",  # Contracts call it. The other cross-database macros are only called by those of `series`.
    "series": "^date_spine|^generate_series|^get_intervals_between|^get_powers_of_two",
    "snapshot": "snapshot|^current_timestamp|^strategy_dispatch|dbt_valid_to",
    "incremental": "^get_incremental_|merge",
    "seed": "csv_(table|rows|sql)|seed_column|agate_table|^get_batch_size|^get_binding_char",
    "test": "^get_test_sql|^get_where_subquery|^get_limit_|^should_store_failures",
    "function": "scalar_function",
    "external": "^external_location|^render_write_options|^write_to_file",
    "table": "create_table_(as|options)|^py_write_table",
    "view": "create_view_as",
    "materialized_view": "(create|refresh|alter)_materialized_view|materialized_view_configuration",
    "columns": "schema_change|^sync_column_schemas|^alter_column_type|add_remove_columns",
    "version": "latest_version_pointer",
    "persist_docs": "^alter_(relation|column)_comment",
    "grants": "^get_(grant|revoke|show_grant)_sql|dcl_statement",
    "indexes": "^get_create_index_sql",
}
_ALL_TOPICS = frozenset(_TOPICS.keys() - {"unused in builds"})
_BY_MATERIALIZATION = {
    "view": {"view"},
    "table": {"table", "columns"},
    "incremental": {"incremental", "table", "columns"},
    "snapshot": {"snapshot", "table", "columns"},
    "seed": {"seed", "columns"},
    "materialized_view": {"materialized_view"},
    "external": {"external", "table", "view"},
    "function": {"function"},
    "test": {"test"},
}
_BY_CONFIG = ("persist_docs", "grants", "indexes")  # topics that matter only where the config of that name is set
_BUILDS_ANYTHING = re.compile(
    r"materialization_|materialized_view_|create_or_replace_view|get_(create|replace|create_intermediate)_sql"
)
_CHOSEN_BY_CONFIG = re.compile(r"materialization_\w+|get_incremental_\w+_sql|snapshot_\w+_strategy")


class Used(NamedTuple):
    macros: list[Macro]  # in an order that is the same in each process
    templates: list[str]  # the node's own Jinja, and that of these macros
    names: set[str]  # of all macros that are named, built-in ones too, without a prefix such as `default__`
    topics: set[str]


class UsedMacros:
    def __init__(self, project: Project):
        self._project = project
        self.table = macro_table(project)
        self._overrides = cache(self._find_overrides)
        self._topic = cache(self._find_topic)

    def of(self, node: Node) -> Used:
        """When in doubt, a macro counts as used."""
        used = Used([], own_templates(node), set(_strategies(node)), self._topics_of(node))
        called = [self.table.in_package(*unique_id.split(".", 2)[1:]) for unique_id in node.uses.macros]
        pending = [*called, *self._chosen_by_config(node), *self._named_in(used.templates, node)]
        seen: set[AnyMacro | None] = {None}
        while True:
            pending += [macro for macro in self._overrides(node.package) if self._may_call(used, macro.name)]
            new = [macro for macro in dict.fromkeys(pending) if macro and macro not in seen]
            if not new:
                return used
            seen.update(new)
            own = [macro for macro in new if isinstance(macro, Macro)]
            used.macros.extend(own)
            used.templates.extend(macro.sql for macro in own)
            used.names.update(self._plain(macro.name) for macro in new)
            used.topics.update(*(self._calls(macro.name) for macro in new if not isinstance(macro, Macro)))
            pending = [*self._named_in((macro.sql for macro in own), node)]

    def would_use(self, node: Node, used: Used, package: str, name: str) -> bool:
        """Whether a macro that the project no longer has was an override or a strategy that the node reached."""
        if name.startswith("materialization_"):
            adapters = (self._project.target.type, "default")
            return any(name == f"materialization_{node.config.materialized}_{each}" for each in adapters)
        if name in _strategies(node):
            return True
        return package in self._searched(node.package) and self._is_override(name) and self._may_call(used, name)

    def unnamed(self, package: str) -> list[Macro]:
        """All that some node of this package may reach without naming it."""
        every = (macro for macros in self._project.macros.values() for macro in macros.values())
        return [*self._overrides(package), *(macro for macro in every if _CHOSEN_BY_CONFIG.fullmatch(macro.name))]

    def _named_in(self, templates: Iterable[str], node: Node) -> Iterator[AnyMacro]:
        for template in templates:
            yield from self.table.mentions(template, node.package).macros

    def _chosen_by_config(self, node: Node) -> Iterator[AnyMacro | None]:
        yield self._own_materialization(node)
        package, _, _ = str(node.config.get("strategy")).rpartition(".")
        for name in _strategies(node):
            found = self.table.in_package(package, name) if package else self.table.find(name, node.package)
            yield found if isinstance(found, Macro) else None

    def _own_materialization(self, node: Node) -> Macro | None:
        names = [f"materialization_{node.config.materialized}_{to}" for to in (self._project.target.type, "default")]
        if any(name in macros for macros in self._project.macros.values() for name in names):
            with suppress(TemplateError):  # The build reports it.
                found = self.table.materialization(node.config.materialized)
                return found if isinstance(found, Macro) else None
        return None

    def _topics_of(self, node: Node) -> set[str]:
        if node.is_ephemeral or not (node.kind in BUILDABLE or node.kind in TESTS):
            return set()
        topics = _BY_MATERIALIZATION.get(node.config.materialized)
        if topics is None or self._own_materialization(node):
            return set(_ALL_TOPICS)
        topics = {"general", *topics, *(key for key in _BY_CONFIG if node.config.get(key))}
        if node.kind in TESTS and node.relation_name:  # It stores its failures.
            topics |= {"table", "view"}
        return topics if node.version is None else topics | {"version", "view"}

    def _may_call(self, used: Used, override: str) -> bool:
        name = self._plain(override)
        return name in used.names or self._topic(name) in used.topics

    def _calls(self, built_in: str) -> Iterable[str]:
        """The topics that a built-in macro may call on when a template calls it."""
        name = self._plain(built_in)
        if self._is_cross_database(name):
            return ()
        if _BUILDS_ANYTHING.match(name):
            return _ALL_TOPICS
        topic = self._topic(name)
        return _ALL_TOPICS & {topic, *_BY_MATERIALIZATION.get(topic, ())}

    def _find_topic(self, name: str) -> str:
        found = (topic for topic, pattern in _TOPICS.items() if re.search(pattern, name))
        return next(found, "series" if self._is_cross_database(name) else "general")

    def _find_overrides(self, package: str) -> list[Macro]:
        searched = (self._project.macros.get(each, {}) for each in self._searched(package))
        return [macros[name] for macros in searched for name in sorted(macros) if self._is_override(name)]

    def _searched(self, package: str) -> Iterable[str]:
        """The packages in which a node of this package looks for an override of a built-in macro."""
        return dict.fromkeys((*self._project.dispatch.get("dbt", ()), package, self._project.name))

    def _is_override(self, name: str) -> bool:
        """A materialization is none: it counts only for the nodes that choose it."""
        plain = self._plain(name)
        spellings = (plain, f"default__{plain}", f"{self._project.target.type}__{plain}")
        return not name.startswith("materialization_") and any(self.table.in_package("dbt", each) for each in spellings)

    def _is_cross_database(self, name: str) -> bool:
        return hasattr(CrossDatabaseMacros, name) or hasattr(CrossDatabaseMacros, f"{name}_")

    def _plain(self, name: str) -> str:
        return name.removeprefix("default__").removeprefix(f"{self._project.target.type}__")


def own_templates(node: Node) -> list[str]:
    hooks = [hook["sql"] for key in ("pre-hook", "post-hook") for hook in node.config.hooks(key)]
    overloads = [overload.raw_body for overload in node.function.overloads] if node.function else []
    rendered_later = [node.config.get("sql_header"), node.test and node.test.kwargs, node.uses.vars_read]
    return [node.raw_code, *hooks, *overloads, *_texts(rendered_later)]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _strategies(node: Node) -> list[str]:
    """The names of the macros that the node's `incremental_strategy` or a snapshot's `strategy` stands for."""
    config = node.config
    if config.materialized in ("table", "view", "ephemeral"):  # A folder may set a strategy for all its models.
        return []
    names = []
    if strategy := config.get("incremental_strategy"):
        names.append(f"get_incremental_{str(strategy).replace('+', '_')}_sql")
    if strategy := config.get("strategy"):
        names.append(f"snapshot_{str(strategy).rpartition('.')[2]}_strategy")
    return names
