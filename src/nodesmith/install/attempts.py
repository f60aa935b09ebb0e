"""What the directory knows of each machine's launches."""

from pathlib import Path

from msgspec.structs import replace

from nodesmith.install.records import Attempts, read_record


class AttemptLog:
    """Keeps each machine's attempt, and whether it has ever started, from one run to the next.

    This spares the next run the tokens that are spent, and is the evidence that a failed instance holds no data.
    """

    def __init__(self, path: Path, infra_id: str, *, dry_run: bool = False) -> None:
        self._path = path
        self._dry_run = dry_run
        self._stored = read_record(Attempts, path, infra_id) or Attempts(infra_id=infra_id)

    def reached(self, name: str) -> int:
        """Return the machine's first attempt that is not known to have failed."""
        return self._stored.machines.get(name, 0)

    def is_unstarted(self, name: str) -> bool:
        """Say whether the machine was launched from this directory, and has not been seen to start."""
        return name in self._stored.unstarted

    def note_attempt(self, name: str, attempt: int) -> None:
        self._store(replace(self._stored, machines=self._stored.machines | {name: attempt}))

    def note_launch(self, name: str) -> None:
        self._store(replace(self._stored, unstarted=sorted({*self._stored.unstarted, name})))

    def note_start(self, name: str) -> None:
        self._store(replace(self._stored, unstarted=[other for other in self._stored.unstarted if other != name]))

    def _store(self, record: Attempts) -> None:
        if record != self._stored and not self._dry_run:
            record.write(self._path)
        self._stored = record
