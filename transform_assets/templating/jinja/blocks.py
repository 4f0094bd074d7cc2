"""Splits a file into its top-level blocks without compiling it: macros, tests, materializations, snapshots, docs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from transform_assets.core.errors import TemplateError
from transform_assets.graph.nodes import Macro
from transform_assets.templating.jinja.literal import OPENER

MACRO_BLOCKS = ("macro", "test", "data_test", "materialization")

_TAG_NAME = re.compile(r"\{%[-+]?\s*(\w*)\s*(\w*)")
_END_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_REST_OF = {
    "{%": re.compile(rf"""(?:[^%'"]++|%(?!\}})|{_STRING})*+%\}}""", re.DOTALL),
    "{{": re.compile(rf"""(?:[^}}'"]++|\}}(?!\}})|{_STRING})*+\}}\}}""", re.DOTALL),
    "{#": re.compile(r".*?#\}", re.DOTALL),
}
_ADAPTER = re.compile(r"""\badapter\s*=\s*['"](\w+)['"]""")


@dataclass(frozen=True, slots=True)
class Block:
    kind: str
    name: str
    header: str  # the opening tag
    body: str
    text: str  # the whole block, tags included
    line: int


def tags(text: str) -> Iterator[tuple[int, int]]:
    """Where each `{% %}` and `{{ }}` starts and ends, outside comments and raw blocks."""
    position = 0
    while opener := OPENER.search(text, position):
        start = opener.start()
        rest = _REST_OF[opener[0]].match(text, opener.end())
        if rest and (name := _TAG_NAME.match(text, start)) and name[1] == "raw":
            rest = _END_RAW.search(text, rest.end())
        elif rest and opener[0] != "{#":
            yield start, rest.end()
        if rest is None:
            raise TemplateError(
                f"The '{opener[0]}' here is never closed.",
                line=text.count("\n", 0, start) + 1,
                hint="Close the tag, and any quote or raw block that it opens.",
            )
        position = rest.end()


def split_blocks(text: str, kinds: Collection[str], path: str) -> list[Block]:
    """The blocks of these kinds. What stands between them is passed over, as dbt does."""
    try:
        return list(_blocks(text, kinds))
    except TemplateError as error:
        raise error.at(path) from None


def _blocks(text: str, kinds: Collection[str]) -> Iterator[Block]:
    line, counted = 1, 0
    opened: tuple[str, str, int, int] | None = None
    for start, end in tags(text):
        if not (tag := _TAG_NAME.match(text, start)):
            continue
        if tag[1] in kinds:
            if opened:
                break
            line, counted = line + text.count("\n", counted, start), start
            if not tag[2]:
                raise TemplateError(f"This {tag[1]} block has no name.", line=line)
            opened = tag[1], tag[2], start, end
        elif opened and tag[1] == f"end{opened[0]}":
            kind, name, first, header_end = opened
            header, body = text[first:header_end], text[header_end:start]
            body = body.lstrip() if header.endswith("-%}") else body
            body = body.rstrip() if text.startswith("{%-", start) else body
            yield Block(kind, name, header, body, text[first:end], line)
            opened = None
    if opened:
        raise TemplateError(
            f"The {opened[0]} '{opened[1]}' does not end before the next block or the end of the file.",
            line=line,
            hint=f"Close it with {{% end{opened[0]} %}}.",
        )


def read_macros(text: str, package: str, path: str) -> list[Macro]:
    """A file's macros, generic tests and materializations. They are compiled when first called."""
    return [
        Macro(name=_macro_name(block), package=package, original_file_path=path, sql=block.text, line=block.line)
        for block in split_blocks(text, MACRO_BLOCKS, path)
    ]


def _macro_name(block: Block) -> str:
    if block.kind == "materialization":
        adapter = _ADAPTER.search(block.header)
        return f"materialization_{block.name}_{adapter[1] if adapter else 'default'}"
    return block.name if block.kind == "macro" else f"test_{block.name}"
