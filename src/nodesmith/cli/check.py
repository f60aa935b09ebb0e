"""`nodesmith check`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from nodesmith.cli.logs import log_errors_only
from nodesmith.cli.options import Output, OutputOption


def check(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Manifests, folders of them, or - for standard input.")
    ],
    strict: Annotated[bool, Option("--strict", help="Exit 1 on warnings too.")] = False,
    live: Annotated[
        bool, Option("--live", help="Also ask the cloud, read-only, with the credentials Secrets among the files.")
    ] = False,
    cluster_id: Annotated[
        str, Option(envvar="NODESMITH_CLUSTER_ID", help="The id that every cluster label must have.")
    ] = "",
    output: OutputOption = Output.TEXT,
) -> None:
    """Find the mistakes in manifests, by the webhooks' rules and with no cluster. Errors exit 1."""
    from nodesmith.check import check_files

    if live:
        log_errors_only()  # otherwise providers would log into the report
    report = check_files(paths, cluster_id=cluster_id, live=live)
    text = report.as_json() if output is Output.JSON else report.as_text()
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    failed = report.errors or (strict and report.warnings)
    raise Exit(1 if failed else 0)
