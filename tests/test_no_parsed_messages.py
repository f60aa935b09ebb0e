"""Our wording is not an interface: code takes its facts from an error's fields, a reason or a stored record."""

import ast
from pathlib import Path

import pytest

import nodesmith

SOURCE = Path(nodesmith.__file__).parent
ERROR_NAMES = {"error", "refusal", "refused", "fault", "failure", "cause", "problem"}
WORDING = {"message", "error_message", "problem", "explanation", "hint"}
TAKING_APART = {
    *("startswith", "endswith", "removeprefix", "removesuffix", "replace"),
    *("partition", "rpartition", "split", "rsplit", "find", "index"),
}
MATCHING = {"search", "match", "fullmatch", "findall", "finditer"}

# What the code may look for in a message, as the source spells it. None of it is our own wording.
CLOUDS_WORDS = {
    "'not authorized to perform: ([\\\\w-]+:\\\\w+)'",
    "'Encoded authorization failure message'",
    "'iaminstanceprofile'",
    "SHORTAGE",
    "UNREGISTERED",
    "LACKING",
    "f'/{name}'.lower()",
    "UNKNOWN_ACCOUNT",
    "SERVICE_DISABLED",
    "'/instances/'",
    "'/regions/'",
    "\"field 'zone'\"",
    "f\"'projects/{self.project}'\"",
}
KUBERNETES_WORDS = {
    "'UID in precondition'",
    "INVALID_FIELD",
    "UNKNOWN_FIELD",
    "DENIED",
    "UNANSWERED",
    "f'webhook \"{webhook}.{resource.group}\" denied'",
    "words",  # those of IMMUTABLE
}
OTHERS_WORDS = {
    "'Value error, '",  # pydantic's
    "DRAIN_SKIPPED",  # the Go controller's
}
# These only tidy what is shown: the first is redacted, and the last is not said twice.
FOR_DISPLAY = {"secret", "'<br />'", "' '", "first.message"}
ALLOWED = CLOUDS_WORDS | KUBERNETES_WORDS | OTHERS_WORDS | FOR_DISPLAY


def is_wording(node):
    match node:
        case ast.Call(func=ast.Name(id="str"), args=[ast.Name(id=name)]):
            return name in ERROR_NAMES
        case ast.Call(func=ast.Attribute(attr="lower" | "casefold" | "strip" | "replace", value=text)):
            return is_wording(text)
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name in WORDING
    return False


def is_constant(node):
    return isinstance(node, ast.Constant | ast.JoinedStr) or ast.unparse(node).rpartition(".")[2].isupper()


def sought_by(node):
    """Return what this expression looks for in a message, if it does."""
    match node:
        # Comparing two messages, so as not to repeat one, depends on no wording.
        case ast.Compare(left=text, ops=[ast.Eq() | ast.NotEq()], comparators=[sought]) if is_constant(sought):
            return sought if is_wording(text) else None
        case ast.Compare(left=sought, ops=[ast.In() | ast.NotIn()], comparators=[text]) if is_wording(text):
            return sought
        case ast.Call(func=ast.Attribute(attr=method, value=text), args=[sought, *_]) if method in TAKING_APART:
            return sought if is_wording(text) else None
        case ast.Call(func=ast.Attribute(attr=method, value=ast.Name(id="re")), args=[sought, text, *_]):
            return sought if method in MATCHING and is_wording(text) else None
        case ast.Call(func=ast.Attribute(attr=method, value=sought), args=[text, *_]) if method in MATCHING:
            return sought if is_wording(text) else None
    return None


def searches_in(source):
    """Return the line of each search in a message, and what it looks for."""
    searches = filter(None, map(sought_by, ast.walk(ast.parse(source))))
    return [(sought.lineno, ast.unparse(sought)) for sought in searches]


def test_only_the_words_of_others_are_looked_for_in_a_message():
    offences = []
    for path in SOURCE.rglob("*.py"):
        if "simulator" in path.parts:
            continue
        for line, sought in searches_in(path.read_text()):
            if sought not in ALLOWED:
                offences.append(f"{path.relative_to(SOURCE)}:{line} looks for {sought}")
    assert offences == []


@pytest.mark.parametrize(
    "expression",
    [
        "str(error).partition(': ')",
        "str(error).removeprefix(SPEC_PATH)",
        "message.split('; ', 1)",
        "NOT_A_QUOTA in blocker.message",
        "name in str(refusal).lower()",
        "drained.message != SKIPPED",
        "ABSENT_SECRET.search(blocker.message)",
        "re.match('the Secret', str(error))",
    ],
)
def test_the_usual_ways_of_parsing_are_noticed(expression):
    [(_, sought)] = searches_in(expression)
    assert sought not in ALLOWED
