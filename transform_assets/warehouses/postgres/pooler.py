"""Statements for a transaction pooler such as PgBouncer.

It may give each transaction to another of the server's sessions, which its other clients share. So every transaction
makes our settings anew, and takes them and its temporary tables along when it ends.
"""

import re
from collections.abc import Sequence

from transform_assets.warehouses.sql_tokens import Statement, statements, tokens

_ENDS_TRANSACTION = re.compile(r"(commit|end|abort|rollback)\b(?!.* to\b)")
_SETS_FOR_SESSION = re.compile(r"set (?!local\b|transaction\b|constraints\b|session characteristics\b)")
_MAKES_TEMPORARY = re.compile(r"\b(create (or replace |local |global )?|into )temp(orary)?\b|^create .*\bpg_temp \.")
_MAINTENANCE = re.compile(r"(vacuum|reindex|cluster|(create (unique )?|drop )index concurrently)\b")

# Only those of this transaction: any others belong to the pooler's other clients.
_DROP_TEMPORARY = """do $$ declare statement text; begin
    for statement in
        select 'drop ' || case relkind when 'v' then 'view' when 'S' then 'sequence' else 'table' end
            || ' if exists pg_temp.' || quote_ident(relname) || ' cascade'
        from pg_class where relnamespace = pg_my_temp_schema() and relkind in ('r', 'p', 'v', 'S') and age(xmin) <= 0
    loop execute statement; end loop;
end $$;""".replace("\n", " ")


class PooledSession:
    """What a session would remember for us, if we had one of our own."""

    def __init__(self, settings: Sequence[str]):
        self._settings = ["set transaction isolation level read committed;", *(f"set local {s};" for s in settings)]
        self._has_temporary = False

    def prepare(self, sql: str, in_transaction: bool) -> str:
        """The SQL to send in place of this."""
        pieces = list(statements(sql))
        if len(pieces) == 1 and self._goes_alone(pieces[0].words):
            return sql
        parts = []
        is_set_up = in_transaction
        for text, words in pieces:
            if not is_set_up:
                parts += self._settings
                is_set_up, self._has_temporary = True, False
            if _ENDS_TRANSACTION.match(words) and not _ends_function_body(words, pieces):
                if self._has_temporary and words.startswith(("commit", "end")):
                    parts.append(_DROP_TEMPORARY)
                is_set_up = in_transaction = words.endswith(" and chain")
                if in_transaction:
                    text = "".join([text, "\n;", *self._settings])
            elif _SETS_FOR_SESSION.match(words) or words.startswith("reset "):
                text = _made_local(text, words)
                self._settings.append(f"{text}\n;")
            elif _MAKES_TEMPORARY.search(words):
                if not in_transaction:
                    parts.append("begin;")  # the statement that reads the table must reach the same session
                in_transaction = self._has_temporary = True
            parts.append(text)
        return "".join(parts)

    def _goes_alone(self, words: str) -> bool:
        """The server takes `vacuum` and its like, and a procedure that commits, only when sent alone."""
        if words.startswith("call "):
            return not any(re.search(r"\b(role|search_path)\b", each, re.IGNORECASE) for each in self._settings)
        return _MAINTENANCE.match(words) is not None


def _ends_function_body(words: str, pieces: Sequence[Statement]) -> bool:
    return words == "end" and any("begin atomic" in piece.words for piece in pieces)


def _made_local(text: str, words: str) -> str:
    if words.startswith("reset "):
        return text
    ends = [end for _, end in tokens(text)]
    has_scope = words.startswith("set session ") and not words.startswith("set session authorization")
    return "set local" + text[ends[has_scope] :]
