"""Files that cannot be read."""

from nodesmith.errors import UserError


class ManifestError(UserError):
    """A mistake in a user's file, with the line if it is known."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}" if line else f"{file}: {problem}")
        self.file = file
        self.line = line
        self.problem = problem


class Malformed(Exception):
    """A mistake found by a part that sees only text. The reader adds the file's name."""

    def __init__(self, line: int | None, problem: str) -> None:
        super().__init__(problem)
        self.line = line
