"""Where the statements, words, strings and comments of SQL are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\r\n]*)|(?P<comment>/\*)|[eE]'(?:[^'\\]|\\.|'')*+'?|'[^']*+'?|"[^"]*+"?"""
    r"""|(?P<dollar>\$(?:[A-Za-z_]\w*)?\$)|\w[\w$]*|.""",
    re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def tokens(sql: str, position: int = 0) -> Iterator[tuple[str, int]]:
    """Each word, string and sign with where it ends. Comments and white space are passed over."""
    while match := _TOKEN.match(sql, position):
        start, position = match.span()
        if match.lastgroup == "comment":
            position = _comment_end(sql, position)
        elif match.lastgroup != "blank":
            if match.lastgroup == "dollar":
                closer = sql.find(match[0], position)
                position = len(sql) if closer < 0 else closer + len(match[0])
            yield sql[start:position], position


def _comment_end(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(sql)


class Statement(NamedTuple):
    text: str  # with the comments before it, and its semicolon
    words: str  # in lower case and one space apart, without strings and comments


def statements(sql: str) -> Iterator[Statement]:
    """Split at each semicolon, also in a function's `begin atomic` body. So the pieces may only be sent together."""
    start, words = 0, []
    for token, end in tokens(sql):
        if token != ";":
            words.append("?" if token[-1] in "'\"$" else token.lower())
        elif words:
            yield Statement(sql[start:end], " ".join(words))
            start, words = end, []
    if words:
        yield Statement(sql[start:], " ".join(words))


def split_at_commas(sql: str) -> list[str]:
    """The items of a list in SQL, without the comments that follow them."""
    items, start, last, depth = [], 0, 0, 0
    for token, end in tokens(sql):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            items.append(sql[start:last])
            start = end
        last = end
    return [type(sql)(item.strip()) for item in (*items, sql[start:last]) if item.strip()]
