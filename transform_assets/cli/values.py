"""The values of flags that are more than a word: YAML, moments and sample windows."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import click

from transform_assets.core.errors import ProjectError
from transform_assets.graph.partitions import GRAINS, floor, shift, wall_clock
from transform_assets.project.config.flags import checked_warning_options
from transform_assets.project.files.yaml_files import parse_yaml


def mapping(value: Any) -> dict[str, Any]:
    """YAML or JSON, as `--vars` takes it."""
    try:
        parsed = parse_yaml(value, "") if isinstance(value, str) else value
    except ProjectError as error:
        raise click.BadParameter(error.message) from None
    if not isinstance(parsed, Mapping | None):
        raise click.BadParameter("Write a YAML mapping, such as '{name: value}', with a space after each colon.")
    for key, item in (parsed or {}).items():
        if item is None and (":" in str(key) or "=" in str(key)):
            raise click.BadParameter(f"'{key}' is read as a name without a value. Write 'name: value', with a space.")
    return dict(parsed or {})


def warning_options(value: Any) -> dict[str, Any]:
    try:
        return checked_warning_options(mapping(value))
    except ProjectError as error:
        raise click.BadParameter(error.message) from None


def moment(value: Any) -> datetime:
    """A wall-clock time. Windows are cut in the warehouse connection's own zone, so an offset has no meaning."""
    try:
        return wall_clock(value)
    except ValueError:
        form = "2024-01-31 or '2024-01-31 08:00:00', without an offset: it is read in the warehouse's time zone"
        raise click.BadParameter(f"'{value}' is not a time such as {form}.") from None


def sample(value: Any) -> dict[str, datetime]:
    """`3 days`, or a mapping with `start` and `end`."""
    if isinstance(value, str) and not value.lstrip().startswith("{"):
        count, _, unit = value.strip().partition(" ")
        grain = unit.strip().lower().removesuffix("s")
        if not count.isdecimal() or grain not in GRAINS:
            raise click.BadParameter(f"Write a number and one of {', '.join(GRAINS)}, such as '3 days'.")
        now = datetime.now()
        try:
            return {"start": shift(floor(now, grain), grain, -int(count)), "end": now}
        except OverflowError, ValueError:
            raise click.BadParameter(f"'{value}' reaches back before the year 1.") from None
    bounds = mapping(value)
    if bounds.keys() != {"start", "end"}:
        raise click.BadParameter("Write both bounds, such as '{start: 2024-01-01, end: 2024-01-08}'.")
    window = {key: moment(bound) for key, bound in bounds.items()}
    if window["start"] >= window["end"]:
        raise click.BadParameter("The start must lie before the end.")
    return window
