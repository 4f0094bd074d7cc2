"""Which macro a name means: namespaces, dispatch, materializations, and what a template names."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from transform_assets.core.errors import TemplateError, did_you_mean
from transform_assets.graph.nodes import Macro
from transform_assets.graph.project import Project
from transform_assets.sql.builtin import AnyBuiltin, Builtin
from transform_assets.templating.jinja.blocks import tags
from transform_assets.templating.jinja.literal import has_jinja
from transform_assets.warehouses import warehouse_class

type AnyMacro = Macro | AnyBuiltin

_MENTION = re.compile(
    r"""\b(?:adapter\.)?(var|env_var|dispatch)\s*\(\s*(?:\w+\s*=\s*)?['"]([^'"]+)['"](?:\s*,\s*(?:\w+\s*=\s*)?['"](\w+)['"])?"""
    r"""|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![\w.])([A-Za-z_]\w*)(?:\.(\w+))?(?!\w|\s*=[^=])""",
    re.DOTALL,
)


class Mentions(NamedTuple):
    """What a template names, whether or not that branch runs."""

    macros: tuple[AnyMacro, ...] = ()
    vars: tuple[str, ...] = ()
    env_vars: tuple[str, ...] = ()


class MacroTable:
    """Made once a project's macros are read."""

    def __init__(self, project: Project, builtins: Mapping[str, AnyBuiltin]):
        self._project = project
        self._type = project.target.type
        self._builtins = builtins
        self._specialized = warehouse_class(self._type).own_materializations
        self._mentions: dict[tuple[str, str], Mentions] = {}
        self.find = cache(self._find)
        self.dispatch = cache(self._dispatch)
        self.overridden = cache(self._overridden)

    def is_package(self, name: str) -> bool:
        return name == "dbt" or bool(self._project.macros.get(name))

    def names_in(self, package: str) -> list[str]:
        return list(self._builtins) if package == "dbt" else list(self._project.macros.get(package, ()))

    def in_package(self, package: str, name: str) -> AnyMacro | None:
        if package != "dbt":
            return self._project.macros.get(package, {}).get(name)
        if name.startswith("materialization_"):  # ours serve every adapter, under either name
            name = re.sub(rf"_{self._type}$", "_default", name)
        return self._builtins.get(name)

    def _find(self, name: str, package: str) -> AnyMacro | None:
        """A bare name, for a node of this package."""
        return (
            self.in_package(package, name) or self.in_package(self._project.name, name) or self.in_package("dbt", name)
        )

    def _dispatch(self, name: str, namespace: str | None, package: str) -> AnyMacro:
        order = self._project.dispatch.get(namespace or "")
        if not order and namespace and (namespace == "dbt" or namespace in self._project.packages):
            order = [self._project.name, namespace]
        variants = (f"{self._type}__{name}", f"default__{name}")
        for searched in order or [""]:
            for variant in variants:
                if found := self.in_package(searched, variant) if searched else self.find(variant, package):
                    return found
        raise TemplateError(
            f"adapter.dispatch found no {' or '.join(variants)} in {', '.join(order or [package])}.",
            hint="Define one, or check the macro_namespace and the project's `dispatch` setting.",
        )

    def _overridden(self, name: str, package: str) -> bool:
        """Whether a call to this built-in would reach a project's or a package's macro instead."""
        found = self.find(name, package)
        if isinstance(found, Builtin) and found.dispatches:
            found = self.dispatch(name, "dbt", package)
        return isinstance(found, Macro)

    def materialization(self, name: str) -> AnyMacro:
        builtin = self._builtins.get(f"materialization_{name}_default")
        explicit = self._project.flags.get("require_explicit_package_overrides_for_builtin_materializations", True)
        packages = [self._project.name] if builtin and explicit else [self._project.name, *self._project.macros]
        specialized = name in self._specialized
        for adapter in (self._type,) if specialized else (self._type, "default"):
            for package in packages:
                if found := self.in_package(package, f"materialization_{name}_{adapter}"):
                    return found
        if builtin:
            return builtin
        every = [name for package in ("dbt", *self._project.macros) for name in self.names_in(package)]
        known = {m[1] for name in every if (m := re.fullmatch(rf"materialization_(\w+)_(default|{self._type})", name))}
        raise TemplateError(
            f"There is no materialization '{name}' for {self._type}.",
            hint=did_you_mean(name, known) or f"Choose one of {', '.join(sorted(known - {'test', 'unit'}))}.",
        )

    def mentions(self, source: str, package: str) -> Mentions:
        """Read off the text, so it includes macros that are passed as values or called only at run time."""
        if not has_jinja(source):
            return Mentions()
        if (known := self._mentions.get((source, package))) is None:
            found: dict[str, dict[Any, None]] = {"macro": {}, "var": {}, "env_var": {}}
            with suppress(TemplateError):  # rendering reports it, with its place
                for kind, item in self._scan(source, package):
                    found[kind][item] = None
            known = self._mentions[source, package] = Mentions(*map(tuple, found.values()))
        return known

    def _scan(self, source: str, package: str) -> Iterator[tuple[str, Any]]:
        for start, end in tags(source):
            for mention in _MENTION.finditer(source, start, end):
                call, argument, namespace, name, member = mention.groups()
                found = None
                if call == "dispatch":
                    with suppress(TemplateError):
                        found = self.dispatch(argument, namespace, package)
                elif call:
                    yield call, argument
                elif name:
                    in_package = member and self.is_package(name)
                    found = self.in_package(name, member) if in_package else self.find(name, package)
                elif has_jinja(mention[0]):  # a hook, or another template inside a string
                    inner = self.mentions(mention[0][1:-1], package)
                    yield from (("macro", macro) for macro in inner.macros)
                if isinstance(found, Builtin) and found.dispatches and self.overridden(found.name, package):
                    found = self.dispatch(found.name, "dbt", package)
                if found:
                    yield "macro", found

    def closure(self, sources: list[str], package: str) -> Mentions:
        """What these templates name, and what the macros that they name do."""
        macros: dict[AnyMacro, None] = {}
        variables: dict[str, None] = {}
        env_vars: dict[str, None] = {}
        pending = list(sources)
        while pending:
            found = self.mentions(pending.pop(), package)
            pending += [macro.sql for macro in found.macros if macro not in macros and isinstance(macro, Macro)]
            macros |= dict.fromkeys(found.macros)
            variables |= dict.fromkeys(found.vars)
            env_vars |= dict.fromkeys(found.env_vars)
        return Mentions(tuple(macros), tuple(variables), tuple(env_vars))
