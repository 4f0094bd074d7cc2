"""Making SQL read the present time. `now()` and its like stand still from the start of a transaction."""

import re

from transform_assets.sql.sqltext import tokens

_TYPES = {
    "current_timestamp": "timestamptz",
    "current_date": "date",
    "current_time": "timetz",
    "localtimestamp": "timestamp",
    "localtime": "time",
    # From here on they are functions only, so without parentheses the name is a column's.
    "now": "timestamptz",
    "transaction_timestamp": "timestamptz",
    "get_current_timestamp": "timestamptz",
    "get_current_time": "timetz",
    "current_localtimestamp": "timestamp",
    "current_localtime": "time",
    "today": "date",
}
_KEYWORDS = tuple(_TYPES)[:5]
_MAY_READ_CLOCK = re.compile(r"now|today|current_|localtime|transaction_timestamp|ago", re.IGNORECASE)
_TIME_TYPE = r"(?:timestamp|time)(?:tz)?\b"
_READS_CLOCK = re.compile(
    rf"""(?P<label>(?:\bas|\.)\s*(?:{"|".join(_KEYWORDS)})\b)
    | (?<![\w$.])(?:pg_catalog\s*\.\s*)?
      (?:(?P<function>{"|".join(_TYPES)})\s*\(\s*\)
       | (?P<keyword>{"|".join(_KEYWORDS)})(?![\w$])(?:\s*(?P<digits>\(\s*\d\s*\)))?
       | (?P<type>{_TIME_TYPE})\s*'now'
       | (?P<text>'now')(?=\s*(?:::|as\s)\s*{_TIME_TYPE})
       | (?P<ago>ago)\s*\((?=\s*interval\b))""",
    re.VERBOSE,
)


def with_clock(sql: str, present: str) -> str:
    """`present` is the expression, a timestamp with time zone, that is read instead. Strings and comments stay."""
    if not _MAY_READ_CLOCK.search(sql):
        return sql
    for match in reversed(list(_READS_CLOCK.finditer(_code_of(sql)))):
        if match["label"]:
            continue
        if match["ago"]:
            text = f"({present} - "
        else:
            data_type = match["type"] or _TYPES[match["function"] or match["keyword"] or "now"]
            text = f"cast({present} as {data_type}{match['digits'] or ''})"
        sql = sql[: match.start()] + text + sql[match.end() :]
    return sql


def _code_of(sql: str) -> str:
    """In lower case, with everything at its own position. Comments are blank, and what is quoted is masked."""
    code = ""
    for token, end in tokens(sql):
        is_kept = token.lower() == "'now'" or (token.isascii() and token[-1] not in "'\"$")
        code += (token.lower() if is_kept else "?" * len(token)).rjust(end - len(code))
    return code
