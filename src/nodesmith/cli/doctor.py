"""`nodesmith doctor`"""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Abort, BadParameter, Exit, Option, confirm

from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.cli.logs import log_errors_only
from nodesmith.cli.options import ContextOption, KubeconfigOption, NamespaceOption, Output, OutputOption, show
from nodesmith.cli.signals import run_until_signalled
from nodesmith.errors import UserError
from nodesmith.terminal import Target, printable

if TYPE_CHECKING:
    from nodesmith.doctor.report import Report

INTERRUPTED = 130


def doctor(
    launch: Annotated[
        str | None,
        Option(metavar="SET", help="Instead, launch one extra Machine of this MachineSet, and delete it again."),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Launch without asking.")] = False,
    timeout_minutes: Annotated[
        int, Option(min=1, max=240, metavar="N", help="How long that Machine may take to join, and again to go.")
    ] = 20,
    namespace: NamespaceOption = DEFAULT_NAMESPACE,
    context: ContextOption = "",
    kubeconfig: KubeconfigOption = "",
    output: OutputOption = Output.TEXT,
) -> None:
    """Check that nodesmith will work here: the cluster, and the cloud's accounts, permissions and quotas.

    It changes nothing without --launch. A fail exits 1. The JSON has no secret, name, id or address in it.
    """
    import asyncio
    from datetime import timedelta

    from nodesmith.clock import Clock
    from nodesmith.doctor import launch as trial
    from nodesmith.doctor.examination import examine
    from nodesmith.doctor.report import Status

    if yes and launch is None:
        raise BadParameter("it has no meaning without --launch", param_hint="--yes")
    log_errors_only()
    target, limit = Target(namespace, context, kubeconfig), timedelta(minutes=timeout_minutes)
    if launch is not None and not yes:
        asyncio.run(trial.vet_launch(target, Clock(), launch, limit))
        _ask(launch)
    reports: list[Report] = []

    async def work() -> None:
        if launch is None:
            reports.append(await examine(target, Clock()))
        else:
            reports.append(await trial.launch(target, Clock(), launch, limit, _tell))

    if not run_until_signalled(work()):
        raise Exit(INTERRUPTED)
    show(reports[0], output)
    raise Exit(1 if reports[0].count(Status.FAIL) else 0)


def _ask(set_name: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("nothing was launched, as there is no terminal to ask on: pass --yes")
    question = f"Launch one extra Machine of {printable(set_name)}, which the cloud bills, and then delete it?"
    try:
        agreed = confirm(question, err=True)
    except Abort:
        agreed = False
    if not agreed:
        raise UserError("nothing was launched")


def _tell(text: str) -> None:
    """Progress goes to standard error, which leaves standard output to the report."""
    sys.stderr.write(printable(text) + "\n")
