"""The logic that builds a node, as digests: what code versions and `state:modified` go by.

The digests are the same in each process, on each machine and in each checkout, and no secret goes into them.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

from transform_assets.artifacts.documents import encode
from transform_assets.artifacts.used_macros import UsedMacros, own_templates
from transform_assets.core.digests import hash_of
from transform_assets.core.errors import TemplateError
from transform_assets.core.secrets import SECRET_PREFIX
from transform_assets.graph.nodes import Kind, Macro, Node
from transform_assets.graph.project import Project
from transform_assets.templating.jinja.blocks import tags
from transform_assets.templating.standard import target_of

# `target.name`, `target['name']` and `target.get('name')` give a key. A bare `target` or `model` gives none.
_VARIABLE = re.compile(r"""(?<![\w.])(?:(model)\b|target\b(?:(?:\.get\(\s*['"]|\[\s*['"]|\.)(\w+))?)""")
# For code that takes the target whole. Its host, user and path differ between machines that build the same thing.
_WHOLE_TARGET = {"name", "profile_name", "database", "schema"}
_CLOCK = re.compile(r"modules\.datetime|run_started_at")


class Logic(NamedTuple):
    """One digest for each thing that shapes what a node builds."""

    code: str  # its SQL or Python, a seed's rows, a function's signature, a test's arguments
    config: str
    columns: str  # what its YAML declares, as far as a contract, `persist_docs` or a template reads that
    macros: str
    vars: str  # the values of vars and environment variables
    target: str  # the warehouse's type, and the keys of `target` that its templates read
    relation: str
    parents: str  # where they are, and the whole logic of the ephemeral ones

    @property
    def digest(self) -> str:
        """Stands for all parts. It is the code version of the node's asset."""
        return hash_of("sha256", " ".join(self))[:32]


class ProjectLogic:
    """The logic of one project's nodes. Made once the project is loaded."""

    def __init__(self, project: Project):
        self._project = project
        self._target = target_of(project.target)
        self._known: dict[str, Logic] = {}
        self._variables_in = cache(_variables_in)
        self._hash = cache(self._masked_hash)  # Most parts are the same for many nodes.
        self._vars_for = cache(project.vars_for)
        self.used_macros = UsedMacros(project)

    def of(self, node: Node) -> Logic:
        if node.unique_id not in self._known:
            macros = self.used_macros.of(node).macros if any(self._project.macros.values()) else []
            templates = [*own_templates(node), *(macro.sql for macro in macros)]
            variables = {name for template in templates for name in self._variables_in(template)}
            self._known[node.unique_id] = Logic(
                code=self._digest(_code(node)),
                config=self._digest(self._config(node, templates)),
                columns=self._digest(_columns(node, all_of_them="model" in variables)),
                macros=self._digest([(macro.unique_id, plain_text(macro.sql)) for macro in macros]),
                vars=self._digest([self.parsed_vars(node), self.named_vars(templates, node.package)]),
                target=self._digest(self._target_values(variables - {"model"})),
                relation=self._digest(node.relation_name),
                parents=self._digest([self._parent(node, key) for key in sorted(node.depends_on)]),
            )
        return self._known[node.unique_id]

    def parsed_vars(self, node: Node) -> str | None:
        """A digest of the vars and environment variables that parsing saw the node read. Manifests store it."""
        if not node.uses.vars_read and not node.uses.env_read:
            return None
        return self._digest([sorted(node.uses.vars_read.items()), sorted(node.uses.env_read.items())])

    def named_vars(self, templates: Iterable[str], package: str) -> dict[str, str]:
        """A digest for each var and environment variable that these templates name."""
        values: dict[str, Any] = {}
        for template in (each for each in templates if "var" in each):
            named = self.used_macros.table.mentions(template, package)
            values |= {f"var {name}": self._vars_for(package).get(name) for name in named.vars}
            readable = (name for name in named.env_vars if not name.startswith(SECRET_PREFIX))
            values |= {f"env_var {name}": self._project.env.get(name) for name in readable}
        return {name: self._digest(values[name]) for name in sorted(values)}

    def macro_vars(self, package: str) -> dict[str, str]:
        """The same for the macros that parsing never runs, such as overrides. Manifests store these too."""
        direct = [macro.sql for macro in self.used_macros.unnamed(package)]
        reached = self.used_macros.table.closure(direct, package).macros
        return self.named_vars([*direct, *(macro.sql for macro in reached if isinstance(macro, Macro))], package)

    def _config(self, node: Node, templates: list[str]) -> str:
        """Without the values that are new in each invocation. The code that computes them still counts."""
        config, settings = dict(node.config), self._project.settings
        if config.get("begin") and any(map(_CLOCK.search, (str(node.unrendered_config.get("begin")), *templates))):
            del config["begin"]
        text = encode(sorted(config.items(), key=lambda item: str(item[0]))).decode()
        for changing in (settings.invocation_id, str(settings.started_at), settings.started_at.isoformat()):
            text = text.replace(changing, "")
        return text

    def _target_values(self, keys: set[str]) -> list[tuple[str, Any]]:
        if not keys <= self._target.keys():  # a bare `target`, or a method such as `target.items()`
            keys = keys | _WHOLE_TARGET
        return [(key, self._target[key]) for key in sorted(self._target.keys() & {"type", *keys})]

    def _parent(self, node: Node, unique_id: str) -> Any:
        parent = self._project.nodes.get(unique_id)
        if parent is None:
            return unique_id
        reads_windows = node.config.is_microbatch or "partitions" in node.dagster_meta
        inlined = parent.is_ephemeral and self._project.owns(parent)
        return [
            unique_id,
            self.of(parent).digest if inlined else parent.relation_name,
            parent.quoting if parent.source else None,
            parent.config.event_time if reads_windows else None,
        ]

    def _digest(self, value: Any) -> str:
        return self._hash(encode(value))

    def _masked_hash(self, content: bytes) -> str:
        return hash_of("sha256", self._project.secrets.mask_names(content.decode()))[:16]


def plain_text(code: str) -> str:
    """Code as it is compared: git may change line endings on checkout."""
    return code.replace("\r\n", "\n").strip()


def _code(node: Node) -> Any:
    if node.kind in (Kind.SEED, Kind.UNIT_TEST):
        return node.checksum
    signature = node.function and asdict(node.function)
    return [node.language, plain_text(node.raw_code), node.test and node.test.kwargs, signature]


def _columns(node: Node, all_of_them: bool) -> list[Any]:
    columns, persisted = node.columns.values(), node.config.get("persist_docs") or {}
    parts: list[Any] = []
    if all_of_them or node.config.contract_enforced:
        parts += [node.constraints, [(each.name, each.data_type, each.quote, each.constraints) for each in columns]]
    if all_of_them or persisted.get("relation"):
        parts.append(node.description)
    if all_of_them or persisted.get("columns"):
        parts.append([(each.name, each.description) for each in columns])
    if all_of_them:
        parts.append([(each.meta, each.tags) for each in columns])
    return parts


def _variables_in(template: str) -> set[str]:
    """The keys of `target` that the template's Jinja names ('' for a bare `target`), and `model` if it does."""
    found: set[str] = set()
    if "target" in template or "model" in template:
        with suppress(TemplateError):  # Rendering reports it, with its place.
            for start, end in tags(template):
                found.update(model or key for model, key in _VARIABLE.findall(template, start, end))
    return found
