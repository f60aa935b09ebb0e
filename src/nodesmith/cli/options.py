"""The options that several commands share. Where kubectl has one, it is spelled as there."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Protocol

from typer import Option

from nodesmith.cli.completion import context_names

if TYPE_CHECKING:
    from nodesmith.insight.screen import Page


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


NamespaceOption = Annotated[
    str, Option("--namespace", "-n", envvar="NODESMITH_NAMESPACE", metavar="NAME", help="Where the Machines are.")
]
ContextOption = Annotated[
    str,
    Option(
        "--context",
        envvar="NODESMITH_CONTEXT",
        metavar="NAME",
        autocompletion=context_names,
        help="The kubeconfig context to use.",
    ),
]
KubeconfigOption = Annotated[
    str, Option("--kubeconfig", envvar="NODESMITH_KUBECONFIG", metavar="FILE", help="Default: as kubectl.")
]
OutputOption = Annotated[Output, Option("--output", "-o", case_sensitive=False, help="For people, or for programs.")]
NoCloudOption = Annotated[bool, Option("--no-cloud", help="Read no Secret, and ask no cloud.")]


class Answer(Protocol):
    def as_json(self) -> object: ...

    def draw(self, page: "Page") -> None: ...


def show(answer: Answer, output: Output) -> None:
    from rich.console import Console

    from nodesmith.insight.screen import Page
    from nodesmith.terminal import print_json

    if output is Output.JSON:
        print_json(answer.as_json())
    else:
        page = Page(Console())
        answer.draw(page)
        page.show()
