"""Relative file names in SQL, for a project whose folder is not the process's working directory.

`file_search_path` covers most, but DuckDB looks in the working directory first and always writes there.
"""

import re
from glob import iglob
from pathlib import Path

from transform_assets.warehouses.profile import local_file
from transform_assets.warehouses.relation import literal

_STRING = r"'(?:[^']|'')*+'"
_FILE_NAMES = re.compile(
    rf"""--[^\n]*+ | /\*.*?\*/ | "[^"]*+" | {_STRING} | \bdistinct\s+from\b
    | (?P<read> \b(?:from|join) \s* {_STRING}
              | \b(?:read_\w+|\w+_scan|glob) \s*\(\s* (?: {_STRING} | \[ (?:[\s,]*+{_STRING})++ ))
    | (?P<copy> \bcopy\b) | (?P<to> \bto \s* {_STRING}) | (?P<end> ;)
    | (?P<open> \b(?:attach (?:\s+(?:database|if|not|exists))* | (?:ex|im)port\s+database) \s* {_STRING})""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def with_absolute_paths(sql: str, folder: Path) -> str:
    """The SQL with those names made absolute that DuckDB would otherwise find in the wrong folder."""
    copying = False

    def absolute(quoted: str, *, if_shadowed: bool) -> str:
        name = quoted[1:-1].replace("''", "'")
        file = local_file(name, folder)
        if file is None or (if_shadowed and not any(iglob(name, recursive=True))):  # noqa: PTH207
            return quoted
        return literal(file)

    def rewritten(match: re.Match[str]) -> str:
        nonlocal copying
        kind = match.lastgroup
        if kind in ("copy", "end"):
            copying = kind == "copy"
        elif kind in ("read", "open") or (kind == "to" and copying):
            return re.sub(_STRING, lambda string: absolute(string[0], if_shadowed=kind == "read"), match[0])
        return match[0]

    return _FILE_NAMES.sub(rewritten, sql) if "'" in sql else sql
