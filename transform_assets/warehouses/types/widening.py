"""What two SQL types say about each other, without a look at any value."""

from transform_assets.warehouses.types.names import MAX_DIGITS, Kind, SqlType, field_types

_NANOSECONDS = 9  # digits


def holds(wide: SqlType, narrow: SqlType) -> bool:
    """Whether a plain insert of `narrow` values into a `wide` column can change none of them."""
    if wide.sql == narrow.sql:
        return True
    if wide.is_number and narrow.is_number:
        return _holds_numbers(wide, narrow)
    if wide.kind is not narrow.kind:
        return False
    match wide.kind:
        case Kind.TEXT:
            return not wide.is_padded and (wide.size is None or (narrow.size is not None and narrow.size <= wide.size))
        case Kind.MOMENT:  # a zone skips some times of day, and nanoseconds reach over few centuries
            return wide.has_zone == narrow.has_zone and (narrow.size or 0) <= (wide.size or 0) < _NANOSECONDS
        case Kind.LIST:
            return wide.size in (None, narrow.size) and holds(wide.element, narrow.element)
    return False


def _holds_numbers(wide: SqlType, narrow: SqlType) -> bool:
    if narrow.kind is Kind.FLOAT:
        return wide.kind is Kind.FLOAT and (wide.size or 0) >= (narrow.size or 0)
    if wide.values is not None:
        return narrow.values is not None and narrow.values[0] in wide.values and narrow.values[-1] in wide.values
    if wide.size is None:
        return True
    if (needed := narrow.digits) is None:
        return False
    if (room := wide.digits) is None:
        return sum(needed) <= wide.size
    return room[0] >= needed[0] and room[1] >= needed[1]


def alike(first: SqlType, second: SqlType) -> bool:
    """Whether both hold the same sort of thing, such as numbers, so that SQL on one works on the other."""
    if first.kind is second.kind is Kind.LIST:
        return alike(first.element, second.element)
    if first.kind is second.kind is Kind.STRUCT:
        return field_types(first).keys() == field_types(second).keys()
    if first.kind in (Kind.OTHER, Kind.OPAQUE):
        return first.name.split()[0] == second.name.split()[0]
    return first.kind is second.kind or (first.is_number and second.is_number)


def wider_types(stored: SqlType, incoming: SqlType) -> list[str]:
    """The types to try, best first, for a column that cannot take the incoming values."""
    if stored.name == '"null"':  # such as the elements of DuckDB's `[]`
        return [incoming.sql]
    if stored.is_number and incoming.is_number:
        return _wider_numbers(stored, incoming)
    if stored.kind is incoming.kind is Kind.MOMENT and stored.has_zone != incoming.has_zone:
        digits = max(stored.size or 0, incoming.size or 0)
        return [each.sql for each in (stored, incoming) if each.has_zone and each.size == digits] or [
            "timestamp with time zone"
        ]
    if stored.kind is Kind.TEXT:
        return [incoming.sql if holds(incoming, stored) else "text"]
    # Numbers and dates would sort and compare in another way as text.
    return [incoming.sql] if alike(stored, incoming) and stored.kind is not Kind.JSON else []


def _wider_numbers(stored: SqlType, incoming: SqlType) -> list[str]:
    if stored.kind is Kind.DECIMAL and incoming.kind is Kind.FLOAT:  # as floats, the stored rows would add up otherwise
        return [f"decimal({MAX_DIGITS},{scale})" for scale in range(max(stored.scale, 0), 21)]
    if stored.kind is Kind.FLOAT:
        return ["double precision", incoming.sql]
    if incoming.kind is Kind.FLOAT:  # whole numbers would no longer add up exactly in a smaller one
        return ["double precision"]
    first, second = stored.digits, incoming.digits
    if holds(incoming, stored) or first is None or second is None:
        return [incoming.sql]
    scale = max(first[1], second[1])
    return [f"decimal({min(max(first[0], second[0]) + scale, MAX_DIGITS)},{scale})", incoming.sql]
