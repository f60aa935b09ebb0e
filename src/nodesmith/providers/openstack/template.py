"""The part of Go's text/template that user data needs.

It supports fields, literals, variables, pipelines, comments, trimming, `if`, `with`, `range` and the functions below.
Anything else is an error. Errors give a line and never quote the text, which is a secret.
"""

import json
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

STRING = r'"(?:[^"\\\n]|\\.)*"|`[^`]*`'
ACTION = re.compile(
    rf'\{{\{{(?P<before>-\s)?(?:/\*.*?\*/|(?P<code>(?:{STRING}|[^"`])*?))(?P<after>\s-)?\}}\}}', re.DOTALL
)
TOKEN = re.compile(rf"{STRING}|:=|\)[.\w]*|[$.\w]+|-\d+|\S")
SPACE = " \t\r\n"
BLOCKS = ("if", "with", "range")

Variables = ChainMap[str, Any]


class TemplateError(Exception):
    pass


class Struct:
    """Stands for a Go struct. Unlike a map, it has only certain fields, which are read in any letter case."""

    def __init__(self, **fields: object) -> None:
        self.fields = {name.lower(): value for name, value in fields.items()}
        self._set = True

    @classmethod
    def unset(cls, **fields: object) -> Self:
        """Return a value that counts as false, as a nil pointer does."""
        struct = cls(**fields)
        struct._set = False
        return struct

    def __bool__(self) -> bool:
        return self._set


@dataclass
class _Action:
    line: int
    words: list[str]
    body: list["str | _Action"] = field(default_factory=list)
    otherwise: list["str | _Action"] = field(default_factory=list)


def render(text: str, data: Struct) -> str:
    try:
        nodes, closer = _parse(_scan(text))
        if closer:
            raise TemplateError(f"line {closer.line}: {closer.words[0]} belongs to no if, with or range")
        return "".join(_run(nodes, ChainMap({".": data, "$": data})))
    except RecursionError:
        raise TemplateError("it is nested too deeply") from None


def _scan(text: str) -> Iterator[str | _Action]:
    position, line, trim = 0, 1, ""
    while (start := text.find("{{", position)) >= 0:
        line += text.count("\n", position, start)
        if not (match := ACTION.match(text, start)):
            raise TemplateError(f"line {line}: an action is not closed")
        yield text[position:start].lstrip(trim).rstrip(SPACE if match["before"] else "")
        if match["code"] is not None:
            yield _Action(line, TOKEN.findall(match["code"]) or [""])
        position = match.end()
        line += match[0].count("\n")
        trim = SPACE if match["after"] else ""
    yield text[position:].lstrip(trim)


def _parse(items: Iterator[str | _Action]) -> tuple[list[str | _Action], _Action | None]:
    """Return the nodes up to an `else` or `end`, and that action."""
    nodes: list[str | _Action] = []
    for item in items:
        if isinstance(item, _Action):
            if item.words[0] in ("else", "end"):
                return nodes, item
            if item.words[0] in BLOCKS:
                _parse_block(item, items)
        nodes.append(item)
    return nodes, None


def _parse_block(block: _Action, items: Iterator[str | _Action]) -> None:
    block.body, closer = _parse(items)
    if closer and closer.words[:2] in (["else", "if"], ["else", "with"]):
        chained = _Action(closer.line, closer.words[1:])
        block.otherwise = [chained]
        _parse_block(chained, items)
        return
    if closer and closer.words == ["else"]:
        block.otherwise, closer = _parse(items)
    if not closer or closer.words != ["end"]:
        raise TemplateError(f"line {block.line}: {block.words[0]} has no end")


def _run(nodes: list[str | _Action], variables: Variables) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
            continue
        try:
            yield from _perform(node, variables)
        except LookupError:
            raise TemplateError(f"line {node.line}: no such field, variable or function") from None
        except (TypeError, ValueError):
            raise TemplateError(f"line {node.line}: the action is malformed, or not supported") from None


def _perform(action: _Action, variables: Variables) -> Iterator[str]:
    keyword = action.words[0] if action.words[0] in BLOCKS else None
    words = action.words[1:] if keyword else action.words
    names = []
    if ":=" in words:
        sign = words.index(":=")
        names = words[:sign:2]  # without the commas between them
        words = words[sign + 1 :]
    value = _pipeline(iter(words), variables)
    if keyword is None:
        variables.update(dict.fromkeys(names, value))
        yield "" if names else _text(value)
    elif not value:
        yield from _run(action.otherwise, variables.new_child(dict.fromkeys(names, value)))
    elif keyword == "range":
        for pair in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
            bound = dict(zip(reversed(names), reversed(pair), strict=False))
            yield from _run(action.body, variables.new_child({".": pair[1], **bound}))
    else:
        dot = {".": value} if keyword == "with" else {}
        yield from _run(action.body, variables.new_child(dot | dict.fromkeys(names, value)))


def _pipeline(words: Iterator[str], variables: Variables, *, nested: bool = False) -> Any:
    piped: list[Any] = []
    command: list[Any] = []
    for word in words:
        if nested and word.startswith(")"):
            return _field(_call(command + piped), word.split(".")[1:])
        if word == "|":
            piped, command = [_call(command + piped)], []
        else:
            command.append(_pipeline(words, variables, nested=True) if word == "(" else _operand(word, variables))
    if nested:
        raise ValueError
    return _call(command + piped)


def _call(command: list[Any]) -> Any:
    head, *arguments = command
    return head(*arguments) if callable(head) or arguments else head


def _operand(word: str, variables: Variables) -> Any:
    if word.startswith("`"):
        return word[1:-1]
    if re.fullmatch(r'".*|-?\d+|true|false', word):
        return json.loads(word)
    if not word.startswith((".", "$")):
        return FUNCTIONS[word]
    root, *path = word.removesuffix(".").split(".")
    return _field(variables[root or "."], path)


def _field(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.fields[name.lower()] if isinstance(value, Struct) else dict.get(value, name, "<no value>")
    return value


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return f"[{' '.join(map(_text, value))}]"
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_text(entry)}' for key, entry in sorted(value.items()))}]"
    if not isinstance(value, str | int):
        raise TypeError
    return str(value)


def _printf(form: str, *values: object) -> str:
    verbs = [verb for verb in re.findall("%.?", form) if verb != "%%"]
    if not {"%s", "%d", "%v", "%q"}.issuperset(verbs):
        raise ValueError
    texts = (
        json.dumps(value, ensure_ascii=False) if verb == "%q" else _text(value)
        for verb, value in zip(verbs, values, strict=True)
    )
    return re.sub("%.", lambda verb: "%" if verb[0] == "%%" else next(texts), form)


def _equal(first: object, second: object, *others: object) -> bool:
    return first in (second, *others)


def _length(value: Any) -> int:
    return len(value.encode(errors="surrogateescape") if isinstance(value, str) else value)


def _index(values: Any, key: Any) -> object:
    return values.get(key, "") if isinstance(values, dict) else values[key]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda *values: next((value for value in values if not value), values[-1]),
    "or": lambda *values: next((value for value in values if value), values[-1]),
    "not": operator.not_,
    "eq": _equal,
    "ne": operator.ne,
    "len": _length,
    "index": _index,
    "printf": _printf,
}
