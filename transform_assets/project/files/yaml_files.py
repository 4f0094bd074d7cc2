"""YAML within limits, and the line of a value once there is something to say about it.

Values are built straight from libyaml's events. That is several times faster than PyYAML's constructor, and lets
deep nesting or multiplying aliases be refused before they cost anything. No error quotes a value, which may be a
password.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from transform_assets.core.errors import ProjectError
from transform_assets.graph.nodes import Unquoted
from transform_assets.project.files.source_files import read_text

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 100  # so that a long text counts as many

Keys = tuple[str | int, ...]  # the way from the top of a file to a value

_MERGE = object()
_TEXT = "tag:yaml.org,2002:str"
_PLAIN_TAGS = (None, "!", "tag:yaml.org,2002:map", "tag:yaml.org,2002:seq")
BACKSLASHES = "Between double quotes, a backslash starts an escape. Use single quotes, or forward slashes."
_TOO_DEEP = f"The YAML is nested deeper than the limit of {MAX_DEPTH} levels."
_QUOTE_JINJA = 'Put quotes around a value that starts with Jinja: "{{ ... }}".'


def read_yaml(path: Path, shown: str) -> dict[str, Any]:
    """The mapping in a file. A missing or empty file has an empty one."""
    return top_mapping(parse_yaml(read_text(path, shown), shown), shown) if path.exists() else {}


def top_mapping(value: Any, shown: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ProjectError("The file must hold `key: value` pairs at its top level.", path=shown, line=1)
    return value or {}


def parse_yaml(text: str, shown: str, repeated: list[tuple[str, int]] | None = None) -> Any:
    """The value of a YAML text. A key given twice keeps its last value, and is added to `repeated` with its line."""
    try:
        return _Builder(text, [] if repeated is None else repeated).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, and has a higher limit of its own
            raise ProjectError(_TOO_DEEP, path=shown, line=line) from None
        cause = ", ".join(filter(None, (error.problem, error.context)))
        raise ProjectError(f"Bad YAML: {cause}.", path=shown, line=line, hint=_remedy(text, line)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ProjectError(f"Bad YAML: {error.reason}.", path=shown, line=line, hint="Save it as UTF-8.") from None
    except ProjectError as error:
        raise error.at(shown) from None


def _remedy(text: str, line: int) -> str:
    lines = text.split("\n")
    written = "".join(lines[line - 1 : line])
    indent = written[: len(written) - len(written.lstrip())]
    if indent.strip(" \r"):
        return "Indent with plain spaces, not with tabs or no-break spaces."
    if any(":\xa0" in each for each in lines[max(line - 3, 0) : line]):
        return "Put a plain space after each colon: there or just above stands a no-break space."
    if "\\" in written.partition('"')[2]:
        return BACKSLASHES
    if written.startswith("```"):
        return "Remove the Markdown fence around the YAML."
    if written.partition(":")[2].lstrip().startswith(("{{", "{%")) or written.lstrip("- ").startswith(("{{", "{%")):
        return _QUOTE_JINJA
    return "Check the indentation there, and put quotes around text that holds ': ' or starts with a symbol."


class _Builder:
    def __init__(self, text: str, repeated: list[tuple[str, int]]):
        self._loader: Any = yaml.CSafeLoader(text)
        self._next: Callable[[], Any] = self._loader.get_event
        self._repeated = repeated
        self._plain: dict[str, Any] = {"<<": _MERGE, "=": "="}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, how many it holds, and how deep it is
        self._count = 0
        self._deepest = 0
        self._aliased = 0

    def document(self) -> Any:
        found = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(self._next(), 0)
                if found is not None and value is not None:
                    raise _error("The file holds several YAML documents.", event, "Remove the `---` between them.")
                found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        count, deepest = self._count, self._deepest
        self._count += 1
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            value = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise _error(_TOO_DEEP, event)
        elif event.tag not in _PLAIN_TAGS:
            raise _unknown_tag(event)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - count, self._deepest - depth
        if deepest > self._deepest:
            self._deepest = deepest
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            hint = "Define the anchor above its use, or put quotes around text that starts with `*`."
            raise _error("The alias here has no finished anchor before it.", event, hint)
        value, count, height = self._anchors[event.anchor]
        self._count += count
        self._aliased += count
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > MAX_ALIASED_VALUES:
            raise _error(f"Aliases repeat more than the limit of {MAX_ALIASED_VALUES:,} values.", event)
        if self._deepest > MAX_DEPTH:
            raise _error(_TOO_DEEP, event)
        return value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        self._count += len(text) // _CHARACTERS_PER_VALUE
        if event.tag not in (None, "!"):
            return self._typed(event.tag, event)
        if not event.implicit[0]:
            if "\0" in text:
                raise _error("The text here holds a NUL character.", event, BACKSLASHES)
            return text
        if text not in self._plain:
            self._plain[text] = self._typed(self._loader.resolve(yaml.ScalarNode, text, event.implicit), event)
        return self._plain[text]

    def _typed(self, tag: str, event: Any) -> Any:
        if tag == _TEXT:
            return event.value
        try:
            return self._loader.construct_object(yaml.ScalarNode(tag, event.value, event.start_mark))
        except yaml.constructor.ConstructorError:
            raise _unknown_tag(event) from None
        except ValueError, LookupError, AttributeError:
            message = f"The value here is not a valid {tag.rpartition(':')[2]}."
            raise _error(message, event, "Correct it, or put quotes around it to keep it as text.") from None

    def _mapping(self, depth: int) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._value(event, depth), self._value(self._next(), depth)
            if key is _MERGE:
                for part in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(part, dict):
                        raise _error("`<<` can merge only mappings.", event)
                    merged |= part
            elif isinstance(key, dict | list):
                raise _error("Bad YAML: a key must be text, not a mapping or list.", event, _QUOTE_JINJA)
            else:
                if key in own:
                    self._repeated.append((str(key), event.start_mark.line + 1))
                own[key] = "<<" if value is _MERGE else value
        return merged | own if merged else own


class _Verbatim(_Builder):
    def _scalar(self, event: Any) -> Any:
        value = super()._scalar(event)
        if isinstance(value, str):  # the line break that ends a block belongs to the layout
            return value.removesuffix("\n") if event.style in ("|", ">") else value
        return value if value is None or value is _MERGE else Unquoted(event.value, value)


def parse_verbatim(text: str) -> Any:
    """For a text that `parse_yaml` has accepted. Numbers, booleans and dates keep their characters, as `Unquoted`."""
    return _Verbatim(text, []).document()


def _error(message: str, event: Any, hint: str | None = None) -> ProjectError:
    return ProjectError(message, line=event.start_mark.line + 1, hint=hint)


def _unknown_tag(event: Any) -> ProjectError:
    return _error("The YAML tag here is not supported.", event, "Put quotes around text that starts with `!`.")


def line_of(text: str, keys: Sequence[Any]) -> int:
    """The line of the value that `keys` lead to, or of the last one on the way that exists."""
    lines = [int(label.start_mark.line) + 1 for label, _ in _yaml_nodes_along(text, keys)]
    return lines[-1] if lines else 1


def as_written(text: str, keys: Sequence[Any]) -> str | None:
    """The characters of a single value, which YAML may have read as something else: 1.10 as 1.1, or 0123 as 83."""
    way = [node for _, node in _yaml_nodes_along(text, keys)]
    return str(way[-1].value) if len(way) == len(keys) and isinstance(way[-1], yaml.ScalarNode) else None


def _yaml_nodes_along(text: str, keys: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """For each key that exists, the nodes of the key and of its value."""
    node = _composed(text)
    for key in keys:
        if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            label = node = node.value[key]
        elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == str(key)]):
            label, node = pairs[-1]
        else:
            return
        yield label, node


@lru_cache(maxsize=1)
def _composed(text: str) -> Any:
    return next(yaml.compose_all(text, yaml.CSafeLoader), None)
