"""A certificate that the replicas issue and renew themselves. They share it through a Secret."""

import asyncio
import base64
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NoReturn
from urllib.parse import urlsplit

import structlog

from nodesmith.admission.webhook.hooks import CONFIGURATIONS, HOOKS, SERVICE, Configuration
from nodesmith.admission.webhook.pki import Pair
from nodesmith.admission.webhook.tls import CERTIFICATE, KEY, ServerTls
from nodesmith.api.core import SECRETS, Secret
from nodesmith.clock import Clock, backoff
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError, Conflict
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Json

log = structlog.get_logger()

SECRET_NAME = "nodesmith-webhook-tls"
AUTHORITY, AUTHORITY_KEY, FORMER_AUTHORITY = "ca.crt", "ca.key", "former-ca.crt"
RECHECK_SECONDS = 3600
# These annotations ask another controller for a caBundle. It would undo ours, again and again.
INJECTORS = {
    "service.beta.openshift.io/inject-cabundle",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
}


def renewed(data: Mapping[str, bytes], hosts: Collection[str], now: datetime) -> dict[str, bytes]:
    """Return the Secret's data as it should be now.

    The authority outlasts many renewals, so the caBundle seldom changes.
    """
    wanted = dict(data)
    authority = Pair.load(data.get(AUTHORITY, b""), data.get(AUTHORITY_KEY, b""))
    if authority is None or authority.is_due(now):
        if authority:
            wanted[FORMER_AUTHORITY] = authority.certificate_pem  # other replicas have yet to switch
        authority = Pair.authority("nodesmith webhooks", now)
        wanted |= {AUTHORITY: authority.certificate_pem, AUTHORITY_KEY: authority.key_pem}
    serving = Pair.load(data.get(CERTIFICATE, b""), data.get(KEY, b""))
    if serving is None or serving.is_due(now) or not serving.serves(hosts, authority):
        serving = authority.issue(hosts, now)
        wanted |= {CERTIFICATE: serving.certificate_pem, KEY: serving.key_pem}
    return wanted


class IssuedCertificate:
    """Keeps the certificate's Secret and the configurations' caBundle up to date.

    Every replica runs one. Their writes are conditional, so whoever loses a race adopts the winner's pair.
    """

    def __init__(self, tls: ServerTls, client: Client, clock: Clock, namespace: str) -> None:
        self.ready = asyncio.Event()
        self._tls = tls
        self._clock = clock
        self._service_host = f"{SERVICE}.{namespace}.svc"
        self._secret = Informer(client, clock, SECRETS, namespace, SECRET_NAME)
        self._configurations = {Informer(client, clock, resource, name=name): name for resource, name in CONFIGURATIONS}
        self._changed = asyncio.Event()
        self._told: set[str] = set()

    async def run(self) -> NoReturn:
        informers: list[Informer[Any]] = [self._secret, *self._configurations]
        async with asyncio.TaskGroup() as tasks:
            for informer in informers:
                informer.on_change(lambda _old, _new: self._changed.set())
                tasks.create_task(informer.run())
            for informer in informers:
                await informer.synced.wait()
            failures = 0
            while True:
                self._changed.clear()
                try:
                    await self._converge()
                    failures = 0
                except ApiError as error:
                    failures += 1
                    log.warning("cannot keep the webhooks' certificate; retrying", error=str(error))
                await self._clock.wait(self._changed, backoff(failures, 1, 60) if failures else RECHECK_SECONDS)

    async def _converge(self) -> None:
        ours = self._own_configurations()
        entries = (entry for configuration in ours.values() for entry in configuration.webhooks if _is_ours(entry))
        if (secret := await self._current_secret({self._service_host, *map(_host, entries)})) is None:
            return
        data = _data(secret)
        self._tls.use(data[CERTIFICATE], data[KEY])
        self.ready.set()
        bundle = base64.b64encode(data[AUTHORITY] + data.get(FORMER_AUTHORITY, b"")).decode()
        for informer, configuration in ours.items():
            await informer.update(configuration, lambda latest: _trusting(latest, bundle))

    async def _current_secret(self, hosts: set[str]) -> Secret | None:
        def change(latest: Secret) -> Json | None:
            wanted = renewed(_data(latest), hosts, self._clock.now())
            encoded = {key: base64.b64encode(value).decode() for key, value in wanted.items()}
            return {"data": encoded} if wanted != _data(latest) else None

        if secret := self._secret.get(SECRET_NAME):
            return await self._secret.update(secret, change)
        try:
            return await self._secret.create({"metadata": {"name": SECRET_NAME}, **(change(Secret()) or {})})
        except Conflict:
            return None  # the watch will bring the other replica's

    def _own_configurations(self) -> dict[Informer[Configuration], Configuration]:
        ours = {}
        for informer, name in self._configurations.items():
            label = f"{informer.resource.kind} {name}"
            if (configuration := informer.get(name)) is None:
                self._tell(f"there is no {label}: run `nodesmith webhooks | kubectl apply -f -`")
            elif injectors := INJECTORS & configuration.metadata.annotations.keys():
                self._tell(f"{label} has {min(injectors)}: remove that, or pass its certificate in --webhook-cert-dir")
            else:
                ours[informer] = configuration
        return ours

    def _tell(self, cause: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            log.warning("some webhooks will not be called", cause=cause)


def _data(secret: Secret) -> dict[str, bytes]:
    return {key: value for key, value in secret.data.items() if value}


def _is_ours(entry: Json) -> bool:
    return any(hook.name == entry["name"] for hook in HOOKS)


def _host(entry: Json) -> str:
    if service := entry["clientConfig"].get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(entry["clientConfig"]["url"]).hostname)


def _trusting(configuration: Configuration, bundle: str) -> Json | None:
    webhooks = tuple(
        entry | {"clientConfig": entry["clientConfig"] | {"caBundle": bundle}} if _is_ours(entry) else entry
        for entry in configuration.webhooks
    )
    return {"webhooks": webhooks} if webhooks != configuration.webhooks else None
