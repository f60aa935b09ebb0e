"""Durations as Kubernetes writes them: "300s", "1h30m", "0"."""

import re

UNITS = {
    "ns": 1e-9,
    "us": 1e-6,
    "\N{MICRO SIGN}s": 1e-6,
    "\N{GREEK SMALL LETTER MU}s": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(UNITS)})")
TERMS = re.compile(f"(?:{TERM.pattern})++")
LONGEST = 2**63 / 1e9  # Go counts nanoseconds in 64 bits


def parse_duration(text: str) -> float | None:
    """Return the duration in seconds, or None if the text is not one."""
    sign, body = (text[0], text[1:]) if text.startswith(("+", "-")) else ("", text)
    if body != "0" and not TERMS.fullmatch(body):
        return None
    seconds = sum((float(number) * UNITS[unit] for number, unit in TERM.findall(body)), 0.0)
    if seconds > LONGEST:
        return None
    return -seconds if sign == "-" else seconds
