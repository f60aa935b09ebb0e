"""Keeps each Machine's condition Held."""

from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment


class HoldController:
    """Not built yet."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env

    async def run(self) -> None:
        pass
