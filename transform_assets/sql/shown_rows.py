"""Rows of the warehouse as people are shown them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from transform_assets.core.secrets import MASK, Secrets
from transform_assets.sql.results import bytes_text
from transform_assets.warehouses.connection import Infinite

CELL_WIDTH = 40


def json_value(secrets: Secrets, value: Any) -> Any:
    """A value of the warehouse as JSON has it, with secrets masked."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, list | tuple):
        return [json_value(secrets, item) for item in value]
    if isinstance(value, dict):
        return {secrets.mask_names(str(key)): json_value(secrets, item) for key, item in value.items()}
    if isinstance(value, Decimal) and value.is_finite() and Decimal(str(float(value))) == value:
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))  # JSON has no such numbers
    if isinstance(value, int | float):
        return value if secrets.mask_names(str(value)) == str(value) else MASK
    if isinstance(value, bytes):
        return MASK if secrets.occur_in(value.decode(errors="replace")) else bytes_text(value)
    if isinstance(value, str):
        return secrets.mask(value)
    is_moment = hasattr(value, "isoformat") and not isinstance(value, Infinite)
    return secrets.mask_names(value.isoformat() if is_moment else str(value))


def cell(value: Any, width: int | None = CELL_WIDTH, null: str = "NULL") -> str:
    """Control characters in data must not reach the terminal."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in (null if value is None else str(value)))
    return text if width is None or len(text) <= width else f"{text[: width - 3]}..."


def text_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    lines = (columns, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)
