"""The macros, vars and environment variables that a node's SQL depends on, found without running Jinja.

Parsing sees only the branches that it takes, and misses those under `{% if execute %}`. So names are also read off
the text. A name that is written but never reached counts too, which errs towards calling a node changed.
"""

import re
from collections import defaultdict
from functools import cached_property
from typing import Any

from transform_assets.graph.nodes import Macro, Node
from transform_assets.graph.project import Project

_TAG = re.compile(r"\{[{%](.*?)(?:[}%]\}|\Z)", re.DOTALL)
_NAME = re.compile(r"""'[^']*'|"[^"]*"|([A-Za-z_][\w.]*)""")
_DISPATCH = re.compile(r"""\bdispatch\(\s*(?:macro_name\s*=\s*)?['"](\w+)""")
_INPUT = re.compile(r"""\b(var|env_var)\(\s*['"]([^'"]+)""")


class Usage:
    def __init__(self, project: Project):
        self._project = project
        self._calls: dict[str, list[str]] = {}
        self._reached: dict[tuple[str, ...], list[Macro]] = {}
        self._inputs: dict[str, list[tuple[str, str]]] = {}  # by the text that names them
        self._vars: dict[str, dict[str, Any]] = {}
        self.macros = {macro.unique_id: macro for macros in project.macros.values() for macro in macros.values()}

    def called_by(self, macro: Macro) -> list[str]:
        """The unique ids of the macros that this one calls, dispatches to or passes on."""
        if macro.unique_id not in self._calls:
            code = " ".join(_TAG.findall(macro.sql))
            names = set(_NAME.findall(code)) & self._by_name.keys()
            for name in _DISPATCH.findall(code):
                names |= {f"default__{name}", f"{self._project.target.type}__{name}"}
            found = {key for name in names for key in self._by_name.get(name, ())}
            self._calls[macro.unique_id] = sorted(found - {macro.unique_id})
        return self._calls[macro.unique_id]

    def macros_of(self, node: Node) -> list[Macro]:
        """All macros of the project and its packages that the node reaches, its materialization included."""
        start = (node.config.materialized, *node.macros)
        if start not in self._reached:
            pending = list(node.macros)
            for adapter in ("default", self._project.target.type):
                pending += self._by_name.get(f"materialization_{node.config.materialized}_{adapter}", ())
            found: dict[str, Macro] = {}
            while pending:
                key = pending.pop()
                if key in self.macros and key not in found:
                    found[key] = self.macros[key]
                    pending += self.called_by(found[key])
            self._reached[start] = [found[key] for key in sorted(found)]
        return self._reached[start]

    def inputs_of(self, node: Node) -> dict[str, Any]:
        """The values of the vars (`var:NAME`) and environment variables (`env_var:NAME`) that are set and read."""
        read = {("var", name) for name in node.vars_read} | {("env_var", name) for name in node.env_read}
        for text in (node.raw_code, *(macro.sql for macro in self.macros_of(node))):
            if "var(" in text:
                if text not in self._inputs:
                    self._inputs[text] = _INPUT.findall(text)
                read.update(self._inputs[text])
        if not read:
            return {}
        if node.package not in self._vars:
            self._vars[node.package] = self._project.vars_for(node.package)
        values = {"var": self._vars[node.package], "env_var": self._project.env}
        return {f"{kind}:{name}": values[kind][name] for kind, name in sorted(read) if name in values[kind]}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """A bare name stands for the macros of that name in every package: which one wins depends on the caller."""
        index = defaultdict(list)
        for key, macro in self.macros.items():
            index[macro.name].append(key)
            index[f"{macro.package}.{macro.name}"].append(key)
        return index
