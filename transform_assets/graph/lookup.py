"""From the arguments of `ref()`, `source()`, `function()` and `metric()` to a node."""

from collections import defaultdict
from collections.abc import Iterable

from transform_assets.core.errors import MAX_NEAR_MISSES, ProjectError, did_you_mean
from transform_assets.graph.nodes import REFABLE, Kind, Node, Ref

Key = tuple[str, str]  # the call that names a node, and the name


def _key(node: Node) -> Key:
    return "ref" if node.kind in REFABLE else node.kind.value, node.full_name


class Lookup:
    def __init__(self, root: str, nodes: Iterable[Node], disabled: Iterable[Node], *, own_package_first: bool = False):
        self._root = root
        self._failed_lookups = 0
        self._own_package_first = own_package_first
        self._enabled: dict[Key, list[Node]] = defaultdict(list)
        self._disabled: dict[Key, list[Node]] = defaultdict(list)
        for index, members in ((self._enabled, nodes), (self._disabled, disabled)):
            for node in members:
                if node.kind is not Kind.TEST:
                    index[_key(node)].append(node)

    def find(self, call: str, ref: Ref, caller: str, *, disabled: bool = False) -> Node | None:
        """The node that `call` means in the package `caller`. A source's name is `source_name.table`."""
        named = (self._disabled if disabled else self._enabled).get((call, ref.name), ())
        found = [node for node in named if _has_version(node, ref) and ref.package in (None, node.package)]
        if len(found) < 2:
            return found[0] if found else None
        for package in (caller, self._root) if self._own_package_first else (self._root, caller):
            for node in found:
                if node.package == package:
                    return node
        local = [node for node in found if node.project == self._root and not node.imported] or found
        if len(local) > 1 and not disabled:
            packages = " and ".join(sorted(f"'{node.package}'" for node in local))
            raise ProjectError(
                f"{call}('{ref.name}') is ambiguous: it is in {packages}.",
                hint=f"Name the package: {call}('{local[0].package}', '{ref.name}')." if call != "source" else None,
            )
        return local[0]

    def require(self, call: str, ref: Ref, caller: str) -> Node:
        if node := self.find(call, ref, caller):
            return node
        arguments = [ref.package, *(ref.name.split(".", 1) if call == "source" else [ref.name])]
        version = "" if ref.version is None else f", v={ref.version!r}"
        written = f"{call}({', '.join(repr(argument) for argument in arguments if argument)}{version})"
        if self.find(call, ref, caller, disabled=True):
            raise ProjectError(f"{written} is disabled.", hint="Enable it, or disable what depends on it as well.")
        if same_name := self._enabled.get((call, ref.name)):
            hint: str | None = f"That name exists as {', '.join(node.unique_id for node in same_name)}."
        else:
            self._failed_lookups += 1
            names = self._enabled if self._failed_lookups <= MAX_NEAR_MISSES else ()
            hint = did_you_mean(ref.name, (name for kind, name in names if kind == call))
        raise ProjectError(f"{written} was not found.", hint=hint)


def _has_version(node: Node, ref: Ref) -> bool:
    if ref.version is not None:
        return str(node.version) == str(ref.version)
    return node.model is None or str(node.version) == str(node.model.latest_version)
