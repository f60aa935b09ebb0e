"""What the installer puts in Glance: the boot image, and `bootstrap.ign`."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import msgspec

from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.download import Artifact, fetched
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.install.project import Project
from nodesmith.providers.openstack.sdk import Request, Service

BOOT_IMAGE, IGNITION_IMAGE = "rhcos", "ignition"
QCOW = b"QFI\xfb"


class Image(msgspec.Struct, frozen=True):
    id: str
    name: str | None
    status: str
    tags: frozenset[str] = frozenset()
    protected: bool = False
    size: int | None = None
    os_hash_algo: str | None = None
    os_hash_value: str | None = None
    nodesmith_size: str = ""  # a property, stored for ever; a different `size` shows an upload that was cut short

    def differs_from(self, content: bytes | None) -> bool:
        if self.nodesmith_size not in ("", str(self.size)):
            return True
        if content is None or self.os_hash_algo != "sha512":
            return False
        return self.os_hash_value != hashlib.sha512(content).hexdigest()


async def images(project: Project, query: Mapping[str, str]) -> list[Image]:
    own = {**query, "owner": await project.account.project_id()}
    return await project.account.collect(Service.GLANCE, "images", own, Image)


async def delete_image(project: Project, image: Image) -> None:
    try:
        await project.account.delete(Service.GLANCE, path_of("images", image.id))
    except CloudError as error:
        if error.code != "404":  # Glance's 404 is no proof of absence; the next listing tells
            raise


class Upload:
    """Puts one image in Glance.

    Glance makes an image, with its tags, in one call, and takes its content in another.
    """

    def __init__(self, project: Project, suffix: str) -> None:
        self._project = project
        self._name = project.name(suffix)
        self._found: Image | None = None

    def for_boot(self, artifact: Artifact, properties: Mapping[str, str | bool]) -> InfraResource:
        texts = {key: str(value).lower() if isinstance(value, bool) else value for key, value in properties.items()}
        return self._resource(lambda: fetched(artifact), texts, None)

    def for_ignition(self, ignition: bytes) -> InfraResource:
        async def content() -> bytes:
            return ignition

        return self._resource(content, {"visibility": "private"}, ignition)

    async def url(self) -> str:
        assert self._found
        return f"{await self._project.account.endpoint(Service.GLANCE)}/{path_of('images', self._found.id)}/file"

    def _resource(
        self, content: Callable[[], Awaitable[Path | bytes]], properties: Mapping[str, str], known: bytes | None
    ) -> InfraResource:
        project = self._project

        async def find() -> Presence:
            found = await images(project, {"name": f"eq:{self._name}"})
            if foreign := [image.id for image in found if project.tag not in image.tags]:
                raise InvalidConfiguration(f"{foreign[0]} has this name, and is not this cluster's: rename it")
            self._found = image = min(found, key=lambda image: image.status != "active", default=None)
            if image is None:
                return Presence.ABSENT
            if image.status in ("saving", "uploading", "importing"):
                return Presence.BUSY
            is_complete = image.status == "active" and not image.differs_from(known)
            return Presence.READY if is_complete else Presence.UNFINISHED

        async def make() -> None:
            data = await content()
            size = str(len(data) if isinstance(data, bytes) else data.stat().st_size)
            if (image := self._found) and (image.status, image.nodesmith_size) != ("queued", size):
                await delete_image(project, image)
                image = None
            if image is None:
                fields = {"disk_format": _disk_format(data), "container_format": "bare", **properties}
                body = fields | {"name": self._name, "tags": [project.tag], "nodesmith_size": size}
                reply = await project.account.send(Request("POST", Service.GLANCE, "images", body=body, of_spec=True))
                image = msgspec.convert(reply, Image)
            path = f"{path_of('images', image.id)}/file"
            try:
                await project.account.send(Request("PUT", Service.GLANCE, path, content=data, of_spec=True))
            except InvalidConfiguration:
                await delete_image(project, image)  # or the next run would upload to it, under the same properties
                raise

        return InfraResource(name=f"image {self._name}", find=find, make=make)


def _disk_format(data: Path | bytes) -> str:
    if isinstance(data, bytes):
        return "raw"
    with data.open("rb") as file:
        return "qcow2" if file.read(len(QCOW)) == QCOW else "raw"
