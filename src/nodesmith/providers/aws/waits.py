"""Limits how long a Machine waits for an answer from EC2 to change."""

from nodesmith.api.machine import Machine
from nodesmith.cloud.provider import Environment, launch_token

READ_LAG = 120.0  # seconds for which EC2 may deny what was just made


class WaitTracker:
    """Remembers when each Machine's current attempt first met each obstacle.

    A restart loses that, which only makes waits longer.
    """

    def __init__(self, env: Environment) -> None:
        self._clock = env.clock
        self._since: dict[str, dict[tuple[str, str], float]] = {}
        env.on_machine_gone(self._forget)

    def has_run_out(self, machine: Machine, obstacle: str, limit: float = READ_LAG) -> bool:
        """Note the obstacle, and say whether it was first met at least `limit` seconds ago."""
        now, token = self._clock.monotonic(), launch_token(machine)
        current = {key: since for key, since in self._since.get(machine.name, {}).items() if key[0] == token}
        self._since[machine.name] = current
        return now - current.setdefault((token, obstacle), now) >= limit

    def start_over(self, machine: Machine, obstacle: str) -> None:
        self._since.get(machine.name, {}).pop((launch_token(machine), obstacle), None)

    def _forget(self, machine_name: str) -> None:
        self._since.pop(machine_name, None)
