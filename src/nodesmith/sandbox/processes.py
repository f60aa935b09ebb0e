"""Child processes that cannot outlive this one."""

import asyncio
import contextlib
import os
import signal
import site
import socket
import subprocess
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from nodesmith.errors import UserError

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 180.0
POLL_INTERVAL = 0.1

# All else is withheld: credentials, endpoints and proxies could lead a child to a real cloud or cluster.
INHERITED_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")

# Leads the group, and waits on a pipe that only we hold. However we die, the pipe closes and it kills the group.
LIFELINE = ("/bin/sh", "-c", "read -r line; kill -s KILL 0")


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


@dataclass(frozen=True)
class Child:
    name: str
    log: Path
    process: subprocess.Popen[bytes]

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1][:500] if lines else "no output"


class ProcessGroup:
    """Programs that end together. Each logs to `<name>.log` in the work folder, which is also its home."""

    def __init__(self, work_dir: Path, group_id: int) -> None:
        self.work_dir = work_dir
        self.children: list[Child] = []
        self._group_id = group_id

    def start(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Child:
        inherited = {key: os.environ[key] for key in INHERITED_VARIABLES if key in os.environ}
        # Python would otherwise look under the new home for what `pip install --user` put under the real one.
        home = {"HOME": str(self.work_dir), "PYTHONUSERBASE": site.getuserbase()}
        log = self.work_dir / f"{name}.log"
        with log.open("ab") as output:
            try:
                process = subprocess.Popen(
                    command,
                    env={**inherited, **home, **(env or {})},
                    cwd=self.work_dir,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=self._group_id,
                )
            except OSError as error:
                raise UserError(f"cannot run {command[0]}: {error.strerror}") from error
        child = Child(name, log, process)
        self.children.append(child)
        return child

    def check(self) -> None:
        """Raise UserError if any child has ended."""
        for child in self.children:
            if (status := child.process.poll()) is not None:
                raise UserError(f"{child.name} ended with status {status}: {child.last_words()} (see {child.log})")

    async def wait_until(self, child: Child, ready: Callable[[], Awaitable[bool]]) -> None:
        """Return once `ready` says that the child has started. Fails at once if any child ends."""
        try:
            async with asyncio.timeout(START_TIMEOUT):
                while not await ready():
                    self.check()
                    await asyncio.sleep(POLL_INTERVAL)
        except TimeoutError:
            raise UserError(f"{child.name} did not start within {START_TIMEOUT:.0f} s: see {child.log}") from None

    async def supervise(self) -> NoReturn:
        while True:
            self.check()
            await asyncio.sleep(POLL_INTERVAL * 5)


@contextlib.contextmanager
def process_group(work_dir: Path) -> Iterator[ProcessGroup]:
    """Yield a group of processes, and kill them all afterwards.

    Nothing here awaits, so no cancellation can come between a child's start and its bookkeeping, or skip its end.
    """
    with subprocess.Popen(LIFELINE, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0) as lifeline:
        group = ProcessGroup(work_dir.absolute(), lifeline.pid)
        try:
            yield group
        finally:
            # Their state is thrown away, so there is nothing to gain from a graceful stop.
            os.killpg(lifeline.pid, signal.SIGKILL)
            for child in group.children:
                child.process.wait()
