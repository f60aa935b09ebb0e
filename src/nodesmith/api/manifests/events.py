"""Turns JSON or YAML text into one stream of parser events, with aliases expanded."""

import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import yaml

from nodesmith.api.manifests.errors import Malformed

MAX_ALIASED_VALUES = 100_000
MAX_ALIASED_CHARACTERS = 4 * 2**20

JSON_SPACE = re.compile(r"[ \t\r\n]*")
JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}\n]|[^][{}\s,:]+')

# Common causes of a syntax error, which the parser's own words do not name.
SLIPS = {
    r"^ *\t\s*[\w-]": "a tab is used to indent: use spaces",
    r"^\s*\xa0|[:-]\xa0": "a no-break space, as web pages have: use a plain one",
    r"^```": "a Markdown fence: remove it",
    r"^\s*//": "a // comment: remove it",
}


class Kind(Enum):
    MAPPING = auto()
    SEQUENCE = auto()
    END = auto()
    SCALAR = auto()
    ALIAS = auto()


class Event(NamedTuple):
    """One step of parsing: a scalar, an alias, or the start or end of a collection."""

    kind: Kind
    line: int
    text: str = ""
    plain: bool = False  # unquoted
    tag: str | None = None
    anchor: str | None = None


BRACKETS = {"{": Kind.MAPPING, "[": Kind.SEQUENCE, "}": Kind.END, "]": Kind.END}
DEPTH_CHANGE = {Kind.MAPPING: 1, Kind.SEQUENCE: 1, Kind.END: -1}


def parse(text: str) -> Iterator[Event]:
    """Yield the text's events. This is lazy, so that a limit stops the parser as soon as it is passed."""
    return _json_events(text) if _is_json(text) else _expanded(_yaml_events(text))


def _is_json(text: str) -> bool:
    """Tell whether the text is a series of JSON objects. Like kubectl, we try all else as YAML."""
    decoder, position = json.JSONDecoder(), 0
    while (space := JSON_SPACE.match(text, position)) and text.startswith("{", space.end()):
        try:
            _, position = decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError):
            return False
    return not text[position:].strip()


def _json_events(text: str) -> Iterator[Event]:
    """Tokenize valid JSON. The json module tells no line numbers, and YAML parsers refuse some valid JSON."""
    line = 1
    for match in JSON_TOKEN.finditer(text):
        if (token := match[0]) == "\n":
            line += 1
        elif token in BRACKETS:
            yield Event(BRACKETS[token], line)
        elif token.startswith('"'):
            # Half a surrogate pair could never be encoded again.
            yield Event(Kind.SCALAR, line, json.loads(token).encode(errors="replace").decode())
        else:
            yield Event(Kind.SCALAR, line, token, plain=True)


def _yaml_events(text: str) -> Iterator[Event]:
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            match event:
                case yaml.ScalarEvent():
                    yield Event(Kind.SCALAR, line, event.value, not event.style, event.tag, event.anchor)
                case yaml.MappingStartEvent():
                    yield Event(Kind.MAPPING, line, anchor=event.anchor)
                case yaml.SequenceStartEvent():
                    yield Event(Kind.SEQUENCE, line, anchor=event.anchor)
                case yaml.CollectionEndEvent():
                    yield Event(Kind.END, line)
                case yaml.AliasEvent():
                    yield Event(Kind.ALIAS, line, event.anchor or "")
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise Malformed(line, f"invalid YAML: {error.reason}") from None


def _syntax_error(text: str, error: yaml.MarkedYAMLError) -> Malformed:
    """Describe a YAML error. It never uses str(error), which may quote a line of a Secret."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # The parser often notices one line late.
    lines_so_far = list(enumerate(text.split("\n", line)[:line], start=1))
    for number, content in lines_so_far[-2:]:
        for pattern, slip in SLIPS.items():
            if re.search(pattern, content):
                return Malformed(number, f"invalid YAML: {slip}")
    return Malformed(line, f"invalid YAML: {' '.join(filter(None, (error.problem, error.context)))}")


def _expanded(events: Iterable[Event]) -> Iterator[Event]:
    """Replace each alias with the events of its anchor, so that the values that are built share nothing."""
    tape: list[Event] = []  # the events under any anchor of this document
    anchors: dict[str, slice] = {}
    unfinished: list[tuple[str, int, int]] = []  # each anchor's name, depth and start on the tape
    depth = values = characters = 0
    for event in events:
        replacement = [event]
        if event.kind is Kind.ALIAS:
            if event.text not in anchors:
                # Its name is not told, as it may be a password that begins with *.
                raise Malformed(event.line, "an alias (*) has no complete anchor before it: quote it if it is text")
            replacement = tape[anchors[event.text]]
            values += sum(aliased.kind is not Kind.END for aliased in replacement)
            characters += sum(len(aliased.text) for aliased in replacement)
            if values > MAX_ALIASED_VALUES or characters > MAX_ALIASED_CHARACTERS:
                limits = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS >> 20} MiB"
                raise Malformed(event.line, f"aliases expand to more than {limits}")
        if event.anchor:
            unfinished.append((event.anchor, depth, len(tape)))
        if unfinished:
            tape += replacement
        depth += DEPTH_CHANGE.get(event.kind, 0)
        if unfinished and unfinished[-1][1] == depth:
            name, _, start = unfinished.pop()
            anchors[name] = slice(start, len(tape))
        if depth == 0:
            tape, anchors = [], {}
        yield from replacement
