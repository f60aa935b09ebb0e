"""Putting other people's text on a terminal."""

import json
import shlex
import sys
from dataclasses import dataclass

from nodesmith.text import shortened


def printable(text: str) -> str:
    """Return one short line that cannot steer a terminal, whatever a file, an object or a cloud held."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in shortened(text))


def print_json(document: object) -> None:
    """Print a JSON document. It is in ASCII, so that no text in it can steer a terminal."""
    sys.stdout.write(json.dumps(with_short_text(document), indent=2).replace("\x7f", "\\u007f") + "\n")


def with_short_text(document: object) -> object:
    """Return a JSON document with each long string cut."""
    if isinstance(document, dict):
        return {key: with_short_text(value) for key, value in document.items()}
    if isinstance(document, list | tuple):
        return [with_short_text(item) for item in document]
    return shortened(document) if isinstance(document, str) else document


@dataclass(frozen=True)
class Target:
    """The cluster and namespace that a command was pointed at. Commands that it suggests point there too."""

    namespace: str
    context: str = ""
    kubeconfig: str = ""

    def command(self, program: str, *words: str, namespace: str | None = None) -> str:
        """Return a command line for this target, quoted for a POSIX shell.

        Pass an empty `namespace` for a kind that has none.
        """
        flags = {
            "-n": self.namespace if namespace is None else namespace,
            "--context": self.context,
            "--kubeconfig": self.kubeconfig,
        }
        line = [program, *words]
        for flag, value in flags.items():
            if value:
                line += [flag, value]
        return shlex.join(line)
