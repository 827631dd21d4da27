"""Python's values as the native module takes them. A pair is a value and its Arrow type."""

import datetime
import os
import sys
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

MOST_DEPTH = 8
MOST_DIGITS = 38


def constant(value: Any, name: str, depth: int = 0) -> object:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        # Nanoseconds reach only from 1678 to 2262, and NumPy wraps around beyond.
        is_fine = numpy.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as")
        unit, word = ("ns", "Nanosecond") if is_fine else ("us", "Microsecond")
        kind = f"Timestamp({word}, None)" if value.dtype.kind == "M" else f"Duration({word})"
        count = int(value.astype(f"{value.dtype.kind}8[{unit}]").astype("i8"))
        return None if numpy.isnat(value) else (count, kind)
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        value = value.tolist()
    match value:
        case int() if not -(2**63) <= value < 2**64:
            raise OverflowError(f"{name} is {value}, which does not fit 64 bits.")
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return os.fsdecode(value)
        case bytes() | bytearray():
            return value.hex(), "Binary"
        case Decimal() if value.is_finite():
            return (
                f"{value:f}",
                f"Decimal128({MOST_DIGITS}, {max(0, -int(value.as_tuple().exponent))})",
            )
        case datetime.datetime():
            unit = "Nanosecond" if getattr(value, "nanosecond", 0) else "Microsecond"
            zone = "None" if value.utcoffset() is None else 'Some("+00:00")'
            return value.isoformat(), f"Timestamp({unit}, {zone})"
        case datetime.date():
            return value.isoformat(), "Date32"
        case datetime.time():
            return value.isoformat(), "Time64(Microsecond)"
        case datetime.timedelta():
            return value // datetime.timedelta(microseconds=1), "Duration(Microsecond)"
        case Iterable() if (
            depth < MOST_DEPTH and not isinstance(value, Mapping) and getattr(value, "ndim", 1) == 1
        ):
            return [constant(item, name, depth + 1) for item in value]
    raise TypeError(
        f"{name} cannot be a {type(value).__name__}. It must be a number, a text, a time or a list."
    )
