"""An OVA file: a tar archive of one descriptor and the disks that it names."""

import asyncio
import posixpath
import tarfile
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from nodesmith.cloud.errors import InvalidConfiguration

CHUNK = 1024 * 1024
LARGEST_DESCRIPTOR = 16 * CHUNK


@dataclass(frozen=True)
class Ova:
    """Nothing is unpacked: each disk is sent from where it stands in the archive."""

    path: Path
    descriptor: str
    networks: tuple[str, ...]
    members: Mapping[str, tarfile.TarInfo]

    @classmethod
    def read(cls, path: Path) -> Self:
        """It blocks."""
        try:
            with tarfile.open(path, "r:") as archive:
                members = {posixpath.normpath(each.name): each for each in archive if each.isfile()}
                first = next((each for name, each in members.items() if name.lower().endswith(".ovf")), None)
                if (file := archive.extractfile(first) if first else None) is None:
                    raise InvalidConfiguration("is no OVA: it holds no .ovf file")
                descriptor = file.read(LARGEST_DESCRIPTOR).decode("utf-8-sig")
            envelope = ElementTree.fromstring(descriptor)
        except (tarfile.TarError, ElementTree.ParseError, UnicodeDecodeError, OSError) as error:
            raise InvalidConfiguration(f"cannot be read as an OVA: {error}") from None
        if envelope.find("{*}VirtualSystem") is None:
            raise InvalidConfiguration("must describe exactly one virtual machine")
        for each in envelope.iterfind("{*}References/{*}File"):
            if (name := _attribute(each, "href")) not in members:
                raise InvalidConfiguration(f"lacks {name!r}, which its descriptor names")
            if _attribute(each, "compression") not in ("", "identity"):
                raise InvalidConfiguration(f"holds {name!r} compressed: export it without compression")
        networks = tuple(_attribute(each, "name") for each in envelope.iterfind("{*}NetworkSection/{*}Network"))
        return cls(path, descriptor, networks, members)

    async def content(self, name: str) -> AsyncIterator[bytes]:
        member = self.members[name]
        with self.path.open("rb") as file:
            file.seek(member.offset_data)
            for start in range(0, member.size, CHUNK):
                yield await asyncio.to_thread(file.read, min(CHUNK, member.size - start))


def _attribute(element: ElementTree.Element, name: str) -> str:
    return next((value for key, value in element.attrib.items() if key.rpartition("}")[2] == name), "")
