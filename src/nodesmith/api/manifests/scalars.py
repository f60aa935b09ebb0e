"""What an unquoted word means to kubectl. PyYAML's own rules differ on dates, `1:30`, `1e3`, `0o17` and `y`."""

import base64
import math
import re

Scalar = str | int | float | bool | None

TAG = "tag:yaml.org,2002:"
RESOLVED_TAGS = {f"{TAG}{name}" for name in ("null", "bool", "int", "float")}

WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
OCTAL = re.compile(r"[-+]?0[0-7]+")
INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


def resolve(text: str, tag: str | None, *, plain: bool) -> Scalar:
    """Return the value that kubectl would read. Raises ValueError for what JSON cannot hold."""
    if tag == f"{TAG}binary":
        return base64.b64decode(text).decode(errors="replace")
    if not (tag in RESOLVED_TAGS or (tag is None and plain)):
        return text
    if text in WORDS:
        return WORDS[text]
    if NOT_FINITE.fullmatch(text):
        raise ValueError(f"JSON has no number {text}: quote it")
    number = None if text.startswith("_") else _number(text.replace("_", ""))
    return text if number is None else number


def _number(digits: str) -> int | float | None:
    if INTEGER.fullmatch(digits):
        whole = int(digits, 8 if OCTAL.fullmatch(digits) else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if FLOAT.fullmatch(digits):
        real = float(digits)
        if math.isfinite(real):
            return int(real) if real.is_integer() and abs(real) < 2**63 else real
    return None
