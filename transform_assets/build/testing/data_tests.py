"""Running data tests, and judging what they count."""

from typing import Any

from transform_assets.build.testing.samples import sample
from transform_assets.core.errors import TemplateError
from transform_assets.graph.results import NodeResult, Status
from transform_assets.sql.results import raw_rows
from transform_assets.templating.context import Context


def judge(context: Context, result: NodeResult) -> None:
    main = context.results.get("main")
    names, rows = raw_rows(main) if main else ((), ())
    if len(rows) != 1 or len(names) != 3:
        raise TemplateError(
            f"A test must give one row of failures, should_warn and should_error, but gave {len(rows)} rows.",
            hint="Make fail_calc an aggregate, such as count(*) or sum(n_records).",
        )
    failures, should_warn, should_error = rows[0]
    # An aggregate over no failing rows, such as a sum, is NULL.
    result.failures = int(failures or 0)
    found = f"Got {result.failures} result{'' if result.failures == 1 else 's'}"
    warning = context.settings.warning_level("LogTestResult")
    if _is_true(should_error) and not context.config.warns_only:
        result.status, result.message = Status.FAIL, f"{found}, configured to fail if {context.config['error_if']}"
    elif _is_true(should_warn):
        result.status = Status.FAIL if warning == "error" else Status.WARN
        result.message = f"{found}, configured to {result.status} if {context.config['warn_if']}"
    else:
        result.status = Status.PASS
        return
    result.failing_rows = sample(context)


def _is_true(value: Any) -> bool:
    return value.lower() in ("true", "t", "1") if isinstance(value, str) else bool(value)
