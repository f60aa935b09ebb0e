"""Fetching a boot image into the user's cache: verified, and decompressed."""

import asyncio
import gzip
import hashlib
import lzma
import tempfile
import zlib
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

import aiohttp

from nodesmith.cache import cache_dir
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.install.cluster import Cluster
from nodesmith.tunnels import TunnelConnector

SCHEMES = ("http", "https", "file")
CHUNK = 4 * 2**20
TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=120)
GZIP, XZ = b"\x1f\x8b", b"\xfd7zXZ\0"


@dataclass(frozen=True)
class Artifact:
    """Where a boot image is, and the checksums that are known of it."""

    url: str
    sha256: str = ""  # of the file as it is served
    uncompressed_sha256: str = ""
    either_sha256: str = ""  # may be of the one or of the other

    @classmethod
    def named(cls, url: str) -> Self:
        """Read a URL from a config, which may end in `?sha256=`.

        Upstream means the checksum of the decompressed file by that, but people give either.
        """
        return cls(url, either_sha256=parse_qs(urlsplit(url).query).get("sha256", [""])[0].lower())

    @classmethod
    def in_stream(cls, cluster: Cluster[Any, Any], architecture: str, platform: str, form: str) -> Self | None:
        url, sha256, uncompressed = (
            cluster.from_stream(architecture, "artifacts", platform, "formats", form, "disk", key)
            for key in ("location", "sha256", "uncompressed-sha256")
        )
        return cls(url, sha256.lower(), uncompressed.lower()) if url else None

    @property
    def local_path(self) -> Path | None:
        parts = urlsplit(self.url)
        return Path(unquote(parts.path)) if parts.scheme == "file" else None

    def __str__(self) -> str:
        """Return the URL without a password or a signature."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def cache_folder() -> Path:
    return cache_dir() / "images"


async def fetched(artifact: Artifact) -> Path:
    """Return the image's path in the cache. One with a checksum is fetched only once. Raises only CloudError."""
    checksums = artifact.sha256 + artifact.uncompressed_sha256 + artifact.either_sha256
    path = cache_folder() / hashlib.sha256((checksums or artifact.url).encode()).hexdigest()
    try:
        if not (checksums and path.exists()):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as work:
                served = artifact.local_path or await _download(artifact, Path(work, "served"))
                unpacked = Path(work, "unpacked")
                await _unpack(artifact, served, unpacked)
                unpacked.replace(path)
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError):
        raise InvalidConfiguration(f"{artifact} cannot be decompressed") from None
    except OSError as error:
        raise InvalidConfiguration(f"{artifact} cannot be copied to {path.parent}: {error.strerror}") from None
    return path


async def _download(artifact: Artifact, path: Path) -> Path:
    try:
        async with (
            aiohttp.ClientSession(
                connector=TunnelConnector(), timeout=TIMEOUT, trust_env=True, auto_decompress=False
            ) as session,
            session.get(artifact.url, headers={"Accept-Encoding": "identity"}) as response,
        ):
            if response.status != 200:
                problem = f"{artifact}: HTTP {response.status}"
                is_passing = response.status >= 500 or response.status in (408, 429)
                raise Transient(problem) if is_passing else InvalidConfiguration(problem)
            with path.open("wb") as file:
                async for chunk in response.content.iter_chunked(CHUNK):
                    file.write(chunk)
    except aiohttp.ClientSSLError:
        raise InvalidConfiguration(f"{artifact}: TLS failed: name the server's CA in SSL_CERT_FILE") from None
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise InvalidConfiguration(f"{artifact} is not an http, https or file URL") from None
    except (aiohttp.ClientError, TimeoutError):
        raise Transient(f"{artifact}: the connection failed") from None
    return path


async def _unpack(artifact: Artifact, served: Path, path: Path) -> None:
    with served.open("rb") as file:
        as_served = (await asyncio.to_thread(hashlib.file_digest, file, "sha256")).hexdigest()
        _verify(artifact, artifact.sha256, as_served)
        file.seek(0)
        head, digest = file.peek(len(XZ)), hashlib.sha256()
        source: BufferedIOBase = file
        if head.startswith((GZIP, XZ)):
            source = gzip.GzipFile(fileobj=file) if head.startswith(GZIP) else lzma.LZMAFile(file)  # noqa: SIM115
        with source, path.open("wb") as target:
            while chunk := await asyncio.to_thread(source.read, CHUNK):
                digest.update(chunk)
                target.write(chunk)
    _verify(artifact, artifact.uncompressed_sha256, digest.hexdigest())
    if artifact.either_sha256 != as_served:
        _verify(artifact, artifact.either_sha256, digest.hexdigest())


def _verify(artifact: Artifact, wanted: str, found: str) -> None:
    if wanted and wanted != found:
        raise InvalidConfiguration(f"{artifact} has the SHA-256 {found}, and not {wanted}")
