"""Generic tests, with the names and ids that dbt gives them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transform_assets.core.digests import hash_of
from transform_assets.graph.nodes import GenericTest, Kind, Node, Ref, Version
from transform_assets.project.config.merging import Layer
from transform_assets.project.files.entries import Entry, describe
from transform_assets.project.parsing.columns import column_tags
from transform_assets.project.parsing.parser import Draft, Parser
from transform_assets.project.parsing.rendering import parse_node
from transform_assets.templating.generic_tests import macro_of, no_such_test
from transform_assets.warehouses.relation import quote

# dbt takes these as config wherever they stand, and in this order.
_CONFIG_KEYS = (
    *("severity", "tags", "enabled", "where", "limit", "warn_if", "error_if", "fail_calc", "store_failures"),
    *("store_failures_as", "sql_header", "meta", "database", "schema", "alias"),
)
_TEST_NAME = re.compile(r"(?:([a-zA-Z_]\w*)\.)?([a-zA-Z_]\w*)")
_UNSAFE = re.compile(r"[^0-9a-zA-Z_]+")
_MAX_NAME = 63
_PLAIN_TESTS = ("macro.dbt.test_unique", "macro.dbt.test_not_null")  # most tests; they read only their subject
_SYNTAX_HINT = "Write `- unique`, or `- accepted_values:` with its arguments indented further than the name."


@dataclass(slots=True, kw_only=True)
class Subject:
    """The model, seed, snapshot or source that a list of tests is written under."""

    label: str  # its part of a test's name
    call: str
    file_key_name: str
    ref: Ref | None = None
    source: tuple[str, str] | None = None
    node: Node | None = None
    tags: Sequence[str] = ()
    quote_columns: bool | None = None

    @classmethod
    def of_node(cls, entry: Entry, section: str, node: Node | None, version: Version | None = None) -> Subject:
        name = entry.name
        return cls(
            label=name if version is None else f"{name}_v{version}",
            call=f"ref('{name}')" if version is None else f"ref('{name}', version='{version}')",
            file_key_name=f"{section}.{name}",
            ref=Ref(name, None, version),
            node=node,
            quote_columns=entry.get("quote_columns", bool),
        )


def add_tests(parser: Parser, subject: Subject, entry: Entry, columns: Sequence[Entry]) -> None:
    for column in columns:
        _add_listed(parser, subject, column, is_column=True)
    _add_listed(parser, subject, entry, is_column=False)


def _add_listed(parser: Parser, subject: Subject, owner: Entry, *, is_column: bool) -> None:
    if owner.data.get("tests") and owner.data.get("data_tests"):
        raise owner.error("Both `tests` and `data_tests` are given.", "tests", hint="List them all under `data_tests`.")
    key = "tests" if owner.data.get("tests") else "data_tests"
    for index, written in enumerate(owner.get(key, list) or ()):
        with parser.problems:
            test_name, entry = _split(owner, key, index, written)
            if is_column:
                quoted = owner.data.get("quote", subject.quote_columns)
                column = quote(owner.name) if quoted else owner.name
                _add(parser, subject, test_name, entry, column, [*subject.tags, *column_tags(owner)])
            else:
                _add(parser, subject, test_name, entry, None, subject.tags)


def _split(owner: Entry, key: str, index: int, written: Any) -> tuple[str, Entry]:
    """The name of the generic test, and an entry of what is passed to it."""
    keys = (*owner.keys, key, index)
    data: Any = {}
    match written:
        case str(name) | {"test_name": str(name)}:
            if isinstance(written, dict):
                data = {key: value for key, value in written.items() if key != "test_name"}
        case dict() if len(written) == 1:
            [(name, data)] = written.items()
            keys, data = (*keys, name), {} if data is None else data
        case dict():
            raise owner.error(f"A test has one name, but this has {len(written)} keys.", key, index, hint=_SYNTAX_HINT)
        case _:
            raise owner.error(f"A test cannot be {describe(written)}.", key, index, hint=_SYNTAX_HINT)
    if not isinstance(data, dict):
        message = f"The arguments of `{name}` must be a mapping, but are {describe(data)}."
        raise owner.error(message, key, index, hint=_SYNTAX_HINT)
    return str(name), Entry(owner.file, owner.source, keys, data, data)


def _add(parser: Parser, subject: Subject, written: str, entry: Entry, column: str | None, tags: Sequence[str]) -> None:
    if not (matched := _TEST_NAME.match(written)):
        raise entry.error(f"'{written}' is not the name of a test.", hint=_SYNTAX_HINT)
    namespace, test_name = matched.groups()
    kwargs = entry.data | ({} if column is None else {"column_name": column})
    if "arguments" in kwargs and parser.project.flags["require_generic_test_arguments_property"]:
        del kwargs["arguments"]
        kwargs |= entry.mapping("arguments")
    if "model" in kwargs:
        raise entry.error("A test cannot be given `model`: that is the node it is listed under.", "model")
    kwargs["model"] = f"{{{{ get_where_subquery({subject.call}) }}}}"
    config = _take_config(parser, entry, kwargs) if entry.data else {}
    description = str(kwargs.pop("description", None) or "")
    if (name := kwargs.pop("name", None)) is None:
        stem = "_".join(filter(None, (namespace, subject.source and "source", test_name, subject.label)))
        name = file_name = _full_name(stem, kwargs)
        if len(name) > _MAX_NAME:
            file_name = f"{stem[:30]}_{hash_of('md5', name)}"
            config.setdefault("alias", file_name)
    else:
        name = file_name = str(name)

    file = entry.file
    metadata = {"kwargs": _as_text(kwargs), "name": test_name, "namespace": str(namespace)}
    own_tags = Entry(file, entry.source, entry.keys, config, config).texts("tags") if config else ()
    attached = subject.node
    draft = parser.add(
        Kind.TEST,
        name,
        file,
        entry,
        unique_id=f"test.{file.package.name}.{name}.{hash_of('md5', name + repr(metadata))[-10:]}",
        path=f"{file_name}.sql",
        fqn=[*file.fqn_prefix_below_top, name],
        raw_code=_raw_code(namespace, test_name, config),
        description=description,
        test=GenericTest(
            name=test_name,
            namespace=namespace,
            kwargs=kwargs,
            column_name=column,
            attached_node=attached.unique_id if attached else None,
            file_key_name=subject.file_key_name,
        ),
    )
    draft.node.tags = sorted({*tags, *own_tags})
    _parse(parser, draft, subject, Layer(config, config, entry.error_at) if config else None)
    if attached:
        draft.node.group = attached.group


def _parse(parser: Parser, draft: Draft, subject: Subject, config: Layer | None) -> None:
    node = draft.node
    assert node.test
    macro = macro_of(parser.templates, node.test, node.package)
    if macro and macro.unique_id not in _PLAIN_TESTS:
        parse_node(parser, draft, config)
        return
    node.uses.refs, node.uses.sources = [subject.ref] if subject.ref else [], [subject.source] if subject.source else []
    draft.calls += [config] if config else []
    parser.configure(draft)
    if macro:
        node.uses.macros = [macro.unique_id]
    elif draft.entry and node.config.enabled:  # As in dbt, only the test itself fails, when it is run.
        error = no_such_test(parser.templates, node.test, node.package)
        parser.warn("GenericTestNotFound", f"{error.message} {error.hint}", draft.entry)


def _take_config(parser: Parser, entry: Entry, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Move what is config out of a test's arguments, and render it."""
    nested = dict(Entry(entry.file, entry.source, entry.keys, kwargs, kwargs).mapping("config"))
    kwargs.pop("config", None)
    config = {}
    for key in _CONFIG_KEYS:
        if kwargs.get(key) and key in nested:
            raise entry.error(f"`{key}` is set both here and under `config`.", key, hint="Keep the one under `config`.")
        config[key] = nested.pop(key, kwargs.pop(key, None))
    render = parser.renderer(entry.file.package.name).render
    for key, value in (config := config | nested).items():
        if isinstance(value, str):
            with entry.errors_at(*entry.keys_to(key)):
                config[key] = render(value.removesuffix("\n"))
    return {key: value for key, value in config.items() if value is not None}


def _full_name(stem: str, kwargs: dict[str, Any]) -> str:
    parts: list[Any] = []
    for key in sorted(kwargs, key=str):
        if key != "model":
            value = kwargs[key]
            parts += value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return f"{stem}_" + "__".join([_UNSAFE.sub("_", str(part)) for part in parts])


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(value[key]) for key in sorted(value, key=lambda key: (isinstance(key, str), key))}
    return [_as_text(item) for item in value] if isinstance(value, list) else str(value)


def _raw_code(namespace: str | None, name: str, config: dict[str, Any]) -> str:
    call = f"{{{{ {namespace + '.' if namespace else ''}test_{name}(**_dbt_generic_test_kwargs) }}}}"
    settings = [
        f"{key}=" + ('"' + value.replace('"', '\\"') + '"' if isinstance(value, str) else str(value))
        for key, value in config.items()
    ]
    return call + (f"{{{{ config({','.join(settings)}) }}}}" if settings else "")
