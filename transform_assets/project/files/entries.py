"""A mapping in a YAML file that checks its values as they are read, and can say on which line one stands."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from transform_assets.core.errors import ProjectError, TaError, did_you_mean
from transform_assets.core.lists import listed
from transform_assets.graph.project import Package
from transform_assets.project.files.source_files import SourceFile, read_text
from transform_assets.project.files.yaml_files import BACKSLASHES, Keys, line_of, parse_yaml, top_mapping
from transform_assets.templating.jinja.literal import has_jinja
from transform_assets.templating.values import ValueRenderer

_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number", list: "a list", dict: "a mapping"}


def describe(value: Any) -> str:
    """A wrong value, briefly."""
    return "empty" if value is None else _TYPE_NAMES[dict] if isinstance(value, dict) else f"{value!r:.60}"


@dataclass(slots=True)
class Entry:
    file: SourceFile
    source: str  # the file's text
    keys: Keys
    data: dict[str, Any]
    raw: dict[str, Any]  # the same before its Jinja was rendered

    def line(self, *keys: str | int) -> int:
        return line_of(self.source, self.keys + keys)

    def error(self, message: str, *keys: str | int, hint: str | None = None) -> ProjectError:
        return ProjectError(message, path=self.file.shown, line=self.line(*keys), hint=hint)

    def keys_to(self, setting: str) -> Keys:
        """Where a setting is written: under `config`, or at the top with or without a `+`."""
        if isinstance(config := self.data.get("config"), dict) and setting in config:
            return "config", setting
        return next(((key,) for key in self.data if str(key).lstrip("+ ") == setting), ())

    def error_at(self, setting: str, message: str, hint: str | None = None) -> ProjectError:
        """An error on the line of a setting, wherever in the entry that is written."""
        return self.error(message, *self.keys_to(setting), hint=hint)

    @contextmanager
    def errors_at(self, *keys: str | int) -> Iterator[None]:
        """Gives the errors of a block the place of a value."""
        try:
            yield
        except TaError as error:
            raise self.error(error.message, *keys, hint=error.hint) from None

    def rendered(
        self, renderer: ValueRenderer, is_rendered_later: Callable[[Keys], bool] = lambda keys: False
    ) -> Entry:
        """With its Jinja rendered and its dates as text, except below the keys that are rendered later."""

        def render(value: Any, keys: Keys) -> Any:
            if isinstance(value, str):
                if not (has_jinja(value) or value.endswith("\n")) or is_rendered_later(keys):
                    return value
                if not has_jinja(value):  # dbt renders every text, and Jinja drops the line break that ends a block
                    return value.removesuffix("\n")
                with self.errors_at(*keys):
                    return renderer.render(value)
            if isinstance(value, dict) and not (keys and is_rendered_later(keys)):
                return {key: render(item, (*keys, key)) for key, item in value.items()}
            if isinstance(value, list) and not is_rendered_later(keys):
                return [render(item, (*keys, index)) for index, item in enumerate(value)]
            return value.isoformat() if isinstance(value, date) else value

        return Entry(self.file, self.source, self.keys, render(self.data, ()), self.raw)

    def get[T](self, key: str, kind: type[T]) -> T | None:
        value = self.data.get(key)
        if value is None or isinstance(value, kind):
            return value
        hint = "Put quotes around it." if kind is str and not isinstance(value, dict | list) else None
        raise self.error(f"`{key}` must be {_TYPE_NAMES[kind]}, but is {describe(value)}.", key, hint=hint)

    def require[T](self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None or value == "":
            near = [other for other in self.data if other != key and did_you_mean(str(other), [key])]
            hint = f"Did you mean '{key}' where it says '{near[0]}'?" if near else f"Add `{key}:` with a value."
            raise self.error(f"`{key}` is missing here.", hint=hint)
        return value

    @property
    def name(self) -> str:
        return self.require("name", str)

    def text(self, key: str) -> str:
        return self.get(key, str) or ""

    def mapping(self, key: str) -> dict[str, Any]:
        return self.get(key, dict) or {}

    def texts(self, key: str) -> list[str]:
        values = listed(self.data.get(key))
        for value in values:
            if not isinstance(value, str):
                raise self.error(f"`{key}` must list only text, but has {describe(value)}.", key)
        return values

    def paths(self, key: str) -> list[str]:
        """With forward slashes, whichever system they were written for."""
        for path in self.texts(key):
            if not path.isprintable():
                raise self.error(f"`{key}` has a character that is no part of a path.", key, hint=BACKSLASHES)
        return [path.replace("\\", "/") for path in self.texts(key)]

    def path(self, key: str) -> str:
        return self.text(key) and self.paths(key)[0]

    def choice(self, key: str, allowed: Collection[str], default: str | None = None) -> str:
        value = (self.text(key) or default or self.require(key, str)).lower()
        if value not in allowed:
            message = f"`{key}` must be one of {', '.join(allowed)}, but is '{value}'."
            raise self.error(message, key, hint=did_you_mean(value, allowed))
        return value

    def unknown_keys(self, known: Collection[str]) -> Iterator[ProjectError]:
        for key in self.data:
            if key not in known:
                hint = did_you_mean(str(key), known) or f"The keys here are {', '.join(known)}."
                yield self.error(f"Unknown key `{key}`.", key, hint=hint)

    def child(self, key: str) -> Entry:
        """The mapping under a key; an empty one if there is none."""
        return self._below((key,), self.mapping(key), self.raw.get(key))

    def children(self, key: str) -> list[Entry]:
        """The mappings listed under a key."""
        items, raw = self.get(key, list) or [], self.raw.get(key)
        for index, item in enumerate(items):
            if not isinstance(item, dict):
                message = f"Each item of `{key}` must be a mapping, but one is {describe(item)}."
                raise self.error(message, key, index, hint=f"Write `- name: {item}`." if item else None)
        raws = raw if isinstance(raw, list) else items
        return [self._below((key, index), item, raws[index]) for index, item in enumerate(items)]

    def _below(self, keys: Keys, data: dict[str, Any], raw: Any) -> Entry:
        return Entry(self.file, self.source, self.keys + keys, data, raw if isinstance(raw, dict) else data)


def read_entry(path: Path, shown: str) -> Entry:
    """A settings file that is in no resource folder. A missing one is empty."""
    return entry_of(read_text(path, shown) if path.exists() else "", path, shown)


def entry_of(text: str, path: Path, shown: str) -> Entry:
    """A settings file whose text is at hand."""
    data = top_mapping(parse_yaml(text, shown), shown)
    no_package = Package(name="", root=path.parent, config={})
    file = SourceFile(no_package, path.name, path.name, shown, path.stem, path.suffix)
    return Entry(file, text, (), data, data)
