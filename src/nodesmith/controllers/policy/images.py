"""Follows the image that each set under a rollout would launch."""

from collections.abc import Callable

from nodesmith.api.machineset import MachineSet
from nodesmith.controllers.policy.inputs import Input
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment


class ImageSource:
    """Not built yet: it knows of no input, and so nothing rolls."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self.on_change: list[Callable[[str], None]] = []

    def current(self, _machine_set: MachineSet, /) -> Input:
        return Input()

    async def run(self) -> None:
        pass
