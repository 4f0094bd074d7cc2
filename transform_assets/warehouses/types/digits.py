"""What the digits of a number say about the types that can hold it."""

from decimal import Decimal


def scale_of(number: Decimal) -> int:
    """Its digits after the point, less trailing zeros."""
    return len(f"{number:f}".partition(".")[2].rstrip("0"))


def significant_digits(number: Decimal) -> int:
    return len("".join(map(str, number.as_tuple().digits)).rstrip("0")) or 1


def prints_as(nearest: float, number: Decimal) -> bool:
    """Whether the float, printed with as many digits, is the same number. So a float holds 0.1."""
    return Decimal(f"{nearest:.{significant_digits(number) - 1}e}") == number or Decimal(repr(nearest)) == number
