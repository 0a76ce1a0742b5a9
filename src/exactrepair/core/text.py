"""Users' text, made safe to show."""

import unicodedata
from collections.abc import Mapping

_HIDDEN_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTION_CONTROLS = {*map(chr, range(0x202A, 0x202F)), *map(chr, range(0x2066, 0x206A))}


def printable(value: object) -> str:
    """``value`` on one line, with control characters spelled out so that none takes effect."""
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in _HIDDEN_CATEGORIES or character in _DIRECTION_CONTROLS
        else character
        for character in str(value)
    )


def shortened(value: object, width: int) -> str:
    """`printable` text of at most ``width`` characters."""
    text = printable(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def label_text(label: object) -> str:
    """A label as a reader sees it; None is the empty value."""
    return "(empty)" if label is None else str(label)


def describe(labels: Mapping[str, object]) -> str:
    """Labels by column, as ``sex=F, age >= 70``."""
    texts = ((name, label_text(label)) for name, label in labels.items())
    return ", ".join(name + (" " if t.startswith(("< ", ">= ")) else "=") + t for name, t in texts)
