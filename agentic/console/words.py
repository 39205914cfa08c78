"""Numbers and times as people say them."""

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= length:
            return counted(round(seconds / length), unit)
    return counted(max(round(seconds), 1), "second")
