"""Keeping a message short, whatever it quotes."""

import re

GAP = "[...]"
LONGEST_MESSAGE = 4000  # in logs, in webhook replies and on a terminal
LONG_WORD = re.compile(r"\S{300,}")
KEPT_OF_A_WORD = 120


def shortened(text: str, limit: int = LONGEST_MESSAGE) -> str:
    """Return the text in at most `limit` characters. Its start and its end stay, since advice comes last.

    Redact secrets first: half of one is no longer recognised. So cut a message where it is stored or shown,
    and not where it is raised.
    """
    if len(text) <= limit:
        return text
    # One huge value is the usual cause, and cutting only that leaves the sentence whole.
    text = LONG_WORD.sub(lambda word: _without_middle(word[0], KEPT_OF_A_WORD), text)
    return _without_middle(text, limit)


def _without_middle(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = (limit - len(GAP)) // 2
    return text[:half] + GAP + text[len(text) - half :]
