"""The providers' environment, in which credentials outlive a deleted namespace."""

import functools
from collections.abc import Mapping

from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.uninstall.credentials import KeptCredentials


class EnvironmentWithKeptCredentials(ClusterEnvironment):
    """Falls back on the kept copy for a Secret that went with the namespace."""

    @functools.cached_property
    def kept_credentials(self) -> KeptCredentials:
        return KeptCredentials(self._cluster, self.secrets)

    async def secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        data = await super().secret(namespace, name)
        if data is None and namespace == self._cluster.namespace:
            return await self.kept_credentials.stand_in_for(name)
        return data
