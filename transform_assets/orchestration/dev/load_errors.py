"""A second code location of `ta dev`, with an asset for each error that keeps the projects from loading.

Dagster shows a location that fails as an empty graph. The projects' own must still fail: if it loaded without their
assets, Dagster would end the backfills under way and forget the sensors' cursors.
"""

import re
from pathlib import Path

import dagster as dg

LOCATION = "load_errors"
FILE = "load_errors.txt"  # in the folder where Dagster starts
_PLACE = r"([^\n:]+\.\w+(?::\d+)?): "


@dg.definitions
def defs() -> dg.Definitions:
    text = Path(FILE).read_text(encoding="utf-8") if Path(FILE).exists() else ""
    errors: dict[str, list[str]] = {}
    for error in filter(None, re.split(r"\n\n(?=\S)", text)):
        place = re.match(_PLACE, error)
        errors.setdefault(f"Error in {Path(place[1]).name}" if place else "Error", []).append(error)
    return dg.Definitions(
        [
            dg.AssetSpec([name], description="\n\n".join(texts), group_name="the_project_does_not_load")
            for name, texts in errors.items()
        ]
    )
