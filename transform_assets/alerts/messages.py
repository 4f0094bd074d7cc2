"""The one message that each webhook gets about a run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from transform_assets.alerts.findings import Finding
from transform_assets.project.config.alerts import Alert, Trouble

LOCAL_UI = "http://127.0.0.1:3000"  # where `ta dev` shows a run, unless it is told otherwise
_MOST_LINES = 10
_MOST_FINDINGS = 100
_HEADLINES = {
    Trouble.RUN_FAILED: "failed",
    Trouble.HELD_BACK: "held back new rows",
    Trouble.SOURCE_STALE: "found stale sources",
}


@dataclass(frozen=True, kw_only=True)
class Report:
    what: str  # the command, job, schedule or sensor
    run_id: str | None  # None where no run was recorded
    findings: Sequence[Finding]
    ui_url: str = LOCAL_UI


def messages(alerts: Iterable[Alert], report: Report) -> list[tuple[Alert, dict[str, Any]]]:
    """Alerts with the same address share a message, in the format of the first."""
    by_address: dict[str, list[Alert]] = defaultdict(list)
    for alert in alerts:
        if any(_asks_for(alert, finding) for finding in report.findings):
            by_address[alert.url].append(alert)
    return [(same[0], _body(same, report)) for same in by_address.values()]


def _asks_for(alert: Alert, finding: Finding) -> bool:
    return finding.trouble in alert.when and (not finding.projects or alert.project in finding.projects)


def _body(alerts: list[Alert], report: Report) -> dict[str, Any]:
    first = alerts[0]
    findings = [each for each in dict.fromkeys(report.findings) if any(_asks_for(alert, each) for alert in alerts)]
    findings.sort(key=lambda each: (each.trouble is not Trouble.HELD_BACK, each.trouble, each.name))
    troubles = [trouble for trouble in Trouble if any(each.trouble is trouble for each in findings)]
    link = first.link or (first.ui_url or report.ui_url) + (f"/runs/{report.run_id}" if report.run_id else "")
    lines = [f"{first.project} ({first.target}): {report.what} {' and '.join(map(_HEADLINES.__getitem__, troubles))}"]
    lines += [f"• {each.name}: {each.cause}" if each.name else f"• {each.cause}" for each in findings[:_MOST_LINES]]
    if len(findings) > _MOST_LINES:
        lines.append(f"… and {len(findings) - _MOST_LINES} more")
    text = "\n".join(lines)
    if first.format == "slack":  # which takes <...> for a link or a mention
        return {"text": f"{escape(text, quote=False)}\n<{escape(link, quote=False)}>", "unfurl_links": False}
    return {
        "text": f"{text}\n{link}",
        "project": first.project,
        "target": first.target,
        "run_id": report.run_id,
        "link": link,
        "events": troubles,
        "causes": [
            {"event": each.trouble, "name": each.name or None, "cause": each.cause}
            for each in findings[:_MOST_FINDINGS]
        ],
    }
