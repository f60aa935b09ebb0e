"""A server certificate that can be changed while the server runs, and one that follows mounted files."""

import ssl
import tempfile
from pathlib import Path
from typing import NoReturn

import structlog

from nodesmith.clock import Clock
from nodesmith.errors import UserError

log = structlog.get_logger()

CERTIFICATE, KEY = "tls.crt", "tls.key"
REREAD_SECONDS = 10


class ServerTls:
    """A TLS context whose certificate can be replaced. Each new connection gets the latest pair."""

    def __init__(self) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose  # called even when the client names no server
        self._current = self.context
        self._loaded = b""

    def use(self, certificate: bytes, key: bytes) -> None:
        """Serve this pair from now on.

        Raises OSError, and keeps the last pair, if it is not a certificate and its key.
        """
        if (pair := certificate + b"\n" + key) == self._loaded:
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # the ssl module reads keys only from files
            file.write(pair)
            context.load_cert_chain(file.name, password="")  # or an encrypted key would prompt for one
        self._current, self._loaded = context, pair
        log.info("loaded the webhooks' certificate")

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: ssl.SSLContext) -> None:
        connection.context = self._current


class MountedCertificate:
    """Rereads the certificate from a mounted folder. Raises UserError if the folder holds no pair at the start."""

    def __init__(self, tls: ServerTls, clock: Clock, folder: Path) -> None:
        self._tls = tls
        self._clock = clock
        self._folder = folder
        if problem := self._load():
            raise UserError(f"{problem}: mount them, or leave out --webhook-cert-dir to have them issued")

    async def run(self) -> NoReturn:
        last_problem = None
        while True:
            await self._clock.sleep(REREAD_SECONDS)
            if (problem := self._load()) and problem != last_problem:
                log.warning("keeping the webhooks' last certificate", error=problem)
            last_problem = problem

    def _load(self) -> str | None:
        try:
            self._tls.use((self._folder / CERTIFICATE).read_bytes(), (self._folder / KEY).read_bytes())
        except OSError as error:
            cause = "they are not a certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
            return f"cannot use {CERTIFICATE} and {KEY} in {self._folder} ({cause})"
        return None
