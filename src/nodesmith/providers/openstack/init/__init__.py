"""Finds a worker's server for `nodesmith init`, with the login that the `openstack` command would use."""

import os
from pathlib import Path

import yaml
from pydantic import ValidationError

from nodesmith.api.core import Json
from nodesmith.cloud.threads import Threads
from nodesmith.errors import UserError
from nodesmith.init.clouds import Clues, Likeness, NotIdentified, any_present, given, taken
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.credentials import CLOUDS_KEY, Auth, Cloud
from nodesmith.providers.openstack.init.likeness import Reading, describe, image_of
from nodesmith.providers.openstack.install.credentials import CA_KEY, FOLDERS, SECRET, sign_in
from nodesmith.providers.openstack.location import USUAL_CLOUD
from nodesmith.providers.openstack.sdk import THREADS, Service
from nodesmith.providers.openstack.server import PROVIDER_ID
from nodesmith.specs.model import describe_problems
from nodesmith.standalone import StandaloneEnvironment


class OpenStackSurveyor:
    """Implements `Surveyor`."""

    title = "OpenStack"

    def __init__(self, env: StandaloneEnvironment, _namespace: str) -> None:
        self._env = env
        self._threads = Threads("openstack", THREADS)
        self._account = Account(env, self._threads, SECRET, USUAL_CLOUD)
        self._cloud = os.environ.get("OS_CLOUD") or USUAL_CLOUD

    def has_login(self) -> bool:
        files = (f"{folder}/clouds.yaml" for folder in FOLDERS)
        return any_present(("OS_CLOUD", "OS_AUTH_URL", "OS_CLIENT_CONFIG_FILE"), files)

    async def read(self, clues: Clues) -> Likeness:
        if SECRET not in self._env.private_secrets:
            self._sign_in()
        account, server = self._account, await self._find(clues)
        ports = await account.collect(Service.NEUTRON, "ports", {"device_id": server["id"]}, Json)
        attached = server.get("os-extended-volumes:volumes_attached", ())
        found = [
            await account.read(Service.CINDER, path_of("volumes", each["id"]), "volume", Json) for each in attached
        ]
        volumes = [volume for volume in found if volume]
        image_id = image_of(server, volumes)
        images = await account.collect(Service.GLANCE, "images", {"id": image_id}, Json) if image_id else []
        reading = Reading(server=server, ports=ports, volumes=volumes, image=next(iter(images), {}))
        return describe(reading, self._cloud, found_by="" if clues.provider_id else "its firmware's UUID")

    def place(self, model: Json, local: Json) -> Json:
        """Take only each port's subnets. Workers of one realm have the same networks, in the same order."""
        pairs = zip(model.get("ports", ()), local.get("ports", ()), strict=True)
        ports = [ours | given(fixedIPs=theirs.get("fixedIPs")) for ours, theirs in pairs]
        return taken(local, "availabilityZone") | given(ports=ports)

    async def close(self) -> None:
        self._account.close()
        self._threads.close()

    async def _find(self, clues: Clues) -> Json:
        """Return the server. Nova gives a guest's firmware the server's id as its UUID."""
        known = PROVIDER_ID.fullmatch(clues.provider_id)
        if clues.provider_id and not known:
            raise NotIdentified(f"{clues.provider_id} is not of the form openstack:///SERVER-ID")
        ids = (known["id"],) if known else clues.uuids
        for server_id in ids:
            if server := await self._account.read(Service.NOVA, path_of("servers", server_id), "server", Json):
                return server
        raise NotIdentified(f"the project has no server with the id {ids[0]}" if ids else "it has no UUID")

    def _sign_in(self) -> None:
        if os.environ.get("OS_AUTH_URL") and not os.environ.get("OS_CLOUD"):
            self._env.private_secrets[SECRET] = _from_variables()
            return
        try:
            sign_in(self._env, self._cloud)
        except ConfigurationError as error:
            raise UserError(f"{error}. OS_CLOUD chooses the cloud") from None


def _from_variables() -> dict[str, bytes]:
    """Return the Secret for the login that an openrc file exports."""

    def exported(*keys: str) -> dict[str, str]:
        return {key: value for key in keys if (value := os.environ.get(f"OS_{key.upper()}"))}

    cloud = {"auth": exported(*Auth.model_fields), **exported("region_name", "interface")}
    try:
        Cloud.model_validate(cloud)
        authority = Path(path).expanduser().read_bytes() if (path := os.environ.get("OS_CACERT")) else b""
    except ValidationError as error:
        raise UserError(f"the OS_ variables do not make a complete login: {describe_problems(error)}") from None
    except OSError as error:
        raise UserError(f"the file of OS_CACERT cannot be read: {error.strerror}") from None
    return {CLOUDS_KEY: yaml.safe_dump({"clouds": {USUAL_CLOUD: cloud}}).encode(), CA_KEY: authority}
