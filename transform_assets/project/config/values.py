"""What each of dbt's own config keys accepts, and the one form in which it is kept."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from transform_assets.core.errors import TaError, did_you_mean
from transform_assets.core.lists import listed
from transform_assets.graph.config import SNAPSHOT_COLUMNS
from transform_assets.graph.nodes import ACCESS_LEVELS
from transform_assets.project.files.entries import describe

Check = Callable[[Any], Any]

PERIODS = ("minute", "hour", "day")


class ValueProblem(TaError):
    """Its message is the rest of a sentence that starts "The config `x`"."""


def checked(key: str, value: Any, *, has_default: bool) -> Any:
    """A key without a default is one that only some materializations read, or one of the user's own."""
    check = (_CHECKS if has_default else _EXTRA_CHECKS).get(key)
    return check(value) if check else value


def _wrong(expected: str, value: Any, hint: str | None = None) -> ValueProblem:
    return ValueProblem(f"must be {expected}, but is {describe(value)}", hint=hint)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _wrong("text", value, "Put quotes around it.")
    return str(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _wrong("true or false", value, "Leave out the quotes; after Jinja that gives text, add `| as_bool`.")
    return value


def _whole_number(value: Any) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise _wrong("a whole number", value, "Leave out the quotes; after Jinja that gives text, add `| as_number`.")
    return value


def _texts(value: Any) -> list[str]:
    values = listed(value)
    if not all(isinstance(item, str) for item in values):
        raise _wrong("text or a list of texts", value)
    return values


def _text_or_texts(value: Any) -> str | list[str]:
    return value if isinstance(value, str) else _texts(value)


def _conditions(value: Any) -> Any:
    """A custom strategy may take mappings."""
    return value if all(isinstance(item, dict) for item in listed(value)) else _text_or_texts(value)


def _mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _wrong("a mapping", value)
    return {str(key): item for key, item in value.items()}


def _meta(value: Any) -> dict[str, Any]:
    meta = _mapping(value)
    if not isinstance(meta.get("dagster"), dict | None):
        raise ValueProblem(f"has a `dagster` that must be a mapping, but is {describe(meta['dagster'])}")
    return meta


def _one_of(*allowed: str, any_case: bool = False) -> Check:
    def check(value: Any) -> Any:
        if (str(value).lower() if any_case else value) not in allowed:
            raise _wrong(f"one of {', '.join(allowed)}", value, did_you_mean(str(value), allowed))
        return value

    return check


def _fields(**checks: Check) -> Check:
    def check(value: Any) -> dict[str, Any]:
        given = _mapping(value)
        for name, item in given.items():
            if name not in checks:
                hint = did_you_mean(name, checks) or f"It takes {', '.join(checks)}."
                raise ValueProblem(f"has the unknown key `{name}`", hint=hint)
            try:
                given[name] = None if item is None else checks[name](item)
            except ValueProblem as problem:
                raise ValueProblem(f"has a `{name}` that {problem.message}", hint=problem.hint) from None
        return given

    return check


def _hooks(value: Any) -> list[dict[str, Any]]:
    hooks = []
    for hook in listed(value):
        if isinstance(hook, str) and hook.lstrip().startswith('{"'):  # what `after_commit()` and similar macros give
            with suppress(ValueError):
                hook = json.loads(hook)
        given = _HOOK({"sql": hook} if isinstance(hook, str) else hook) if isinstance(hook, str | dict) else {}
        if given.get("sql") is None:
            raise _wrong("SQL, or a mapping with `sql` and `transaction`, or a list of those", hook)
        hooks.append({"sql": given["sql"], "transaction": given.get("transaction") is not False, "index": None})
    return hooks


def _static_analysis(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else _text(value)


def _freshness(value: Any) -> dict[str, Any]:
    given: dict[str, Any] = _FRESHNESS(value)
    for limit in ("warn_after", "error_after", "build_after"):
        if (given.get(limit) or {}).get("count") is not None and not given[limit].get("period"):
            raise ValueProblem(f"has a `{limit}` without a `period`", hint=f"Add one of {', '.join(PERIODS)}.")
    if given.get("build_after"):
        given["build_after"] = {"count": None, "period": None, "updates_on": "any"} | given["build_after"]
    return given


_HOOK = _fields(sql=_text, transaction=_flag, index=_whole_number)
_AGE = _fields(count=_whole_number, period=_one_of(*PERIODS))
_FRESHNESS = _fields(
    warn_after=_AGE,
    error_after=_AGE,
    filter=_text,
    build_after=_fields(count=_whole_number, period=_one_of(*PERIODS), updates_on=_one_of("any", "all")),
)
_EXTRA_CHECKS: dict[str, Check] = {
    **dict.fromkeys(("merge_update_columns", "merge_exclude_columns"), _text_or_texts),
    **dict.fromkeys(("incremental_predicates", "predicates"), _conditions),
}
_CHECKS: dict[str, Check] = {
    **dict.fromkeys(("alias", "schema", "database", "group", "materialized", "incremental_strategy"), _text),
    **dict.fromkeys(("strategy", "target_schema", "target_database", "updated_at", "dbt_valid_to_current"), _text),
    **dict.fromkeys(("where", "fail_calc", "warn_if", "error_if", "delimiter", "on_schema_change"), _text),
    **dict.fromkeys(("loaded_at_field", "loaded_at_query", "runtime_version", "entry_point"), _text),
    **dict.fromkeys(("enabled", "full_refresh", "store_failures", "quote_columns"), _flag),
    **dict.fromkeys(("quoting", "column_types", "grants", "persist_docs"), _mapping),
    **dict.fromkeys(("tags", "packages"), _texts),
    **dict.fromkeys(("unique_key", "check_cols"), _text_or_texts),
    **dict.fromkeys(("pre-hook", "post-hook"), _hooks),
    "meta": _meta,
    "limit": _whole_number,
    "static_analysis": _static_analysis,
    "freshness": _freshness,
    "access": _one_of(*ACCESS_LEVELS),
    "on_configuration_change": _one_of("apply", "continue", "fail"),
    "on_error": _one_of("continue", "skip_children"),
    "severity": _one_of("warn", "error", any_case=True),
    "store_failures_as": _one_of("table", "view", "ephemeral"),
    "type": _one_of("scalar", "aggregate", "table"),
    "volatility": _one_of("deterministic", "stable", "non-deterministic"),
    "docs": _fields(show=_flag, node_color=_text),
    "contract": _fields(enforced=_flag, alias_types=_flag, checksum=_text),
    "latest_version_pointer": _fields(enabled=_flag, alias=_text),
    "snapshot_meta_column_names": _fields(**dict.fromkeys(SNAPSHOT_COLUMNS, _text)),
}
