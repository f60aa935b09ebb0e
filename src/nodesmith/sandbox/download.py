"""Installing conda-forge packages into a folder, with a progress bar."""

from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeElapsedColumn

from nodesmith.errors import UserError

CHANNEL = "conda-forge"
UNUSED_DEPENDENCIES = frozenset({"kubernetes-node"})


class _ByteCounter(rattler.InstallerReporter):
    """Adds up parallel downloads. Each callback's result names the package in the next callback."""

    def __init__(self, progress: Progress, title: str) -> None:
        self._progress = progress
        self._task = progress.add_task(title, total=None)
        self._received: dict[int, int] = {}

    def expect(self, total: int) -> None:
        self._progress.update(self._task, total=total)

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._progress.advance(self._task, progress - self._received.get(download_idx, 0))
        self._received[download_idx] = progress


async def install_packages(specs: Sequence[str], prefix: Path, downloads: Path, *, title: str) -> None:
    """Install the packages into `prefix`.

    Those that arrived whole stay in `downloads`, so a second try fetches only the rest.
    """
    console = Console(stderr=True)
    console.print(f"{title} into {prefix}. This happens once.", markup=False, highlight=False, soft_wrap=True)
    columns = (TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        counter = _ByteCounter(progress, title)  # type: ignore[abstract]  # rattler's other callbacks do nothing
        try:
            solution = await rattler.solve(
                [CHANNEL],
                specs,
                gateway=rattler.Gateway(cache_dir=downloads / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            unused = UNUSED_DEPENDENCIES.difference(spec.split()[0] for spec in specs)
            records = [record for record in solution if record.name.normalized not in unused]
            counter.expect(sum(record.size or 0 for record in records))
            await rattler.install(
                records, prefix, cache_dir=downloads / "packages", show_progress=False, reporter=counter
            )
        except (GatewayError, InstallerError, SolverError) as error:
            raise UserError(
                f"cannot fetch Kubernetes from {CHANNEL} ({' '.join(str(error).split())}): "
                "try again, or put its programs and etcd in KUBEBUILDER_ASSETS or on PATH"
            ) from error
