"""Follows OpenShift's Proxy object and its trusted CAs, for the providers' requests."""

import asyncio
import ssl
from collections.abc import Callable, Iterable
from typing import Any

import structlog

from nodesmith.api.core import CONFIG_MAPS, ConfigMap
from nodesmith.api.openshift import PROXIES, PROXY_NAME, TRUST_CONFIG_MAP, TRUST_KEY, Proxy
from nodesmith.clock import Clock
from nodesmith.cloud.egress import Egress
from nodesmith.cloud.proxy import Proxies, parse_server
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError, Forbidden, NotFound
from nodesmith.kube.informer import Informer

log = structlog.get_logger()

RETRY_EVERY = 2


class EgressWatcher:
    """Keeps an `Egress` set to the cluster's proxy and trusted CAs, and tells `on_change` of each change."""

    def __init__(
        self, client: Client, clock: Clock, namespace: str, egress: Egress, on_change: Iterable[Callable[[], None]]
    ) -> None:
        self._on_change = on_change
        self._clock = clock
        self._egress = egress
        proxies = Informer(client, clock, PROXIES, name=PROXY_NAME)
        bundles = Informer(client, clock, CONFIG_MAPS, namespace, TRUST_CONFIG_MAP)
        proxies.on_change(lambda _, new: self._follow_proxy(new or Proxy()))
        bundles.on_change(lambda _, new: self._follow_bundle(new or ConfigMap()))
        self._informers: list[Informer[Any]] = [proxies, bundles]

    async def start(self, tasks: asyncio.TaskGroup) -> None:
        """Return once both objects have been read, so that no request to a cloud goes around the proxy."""
        for informer in self._informers:
            await self._read_once(informer)
            tasks.create_task(informer.run())

    async def _read_once(self, informer: Informer[Any]) -> None:
        while True:
            try:
                await informer.relist()
            except NotFound:
                pass
            except Forbidden as error:
                log.warning("may not read the cluster's proxy settings: apply `nodesmith manifests`", error=str(error))
            except ApiError as error:
                log.warning("cannot read the cluster's proxy settings; retrying", error=str(error))
                await self._clock.sleep(RETRY_EVERY)
                continue
            return

    def _follow_proxy(self, proxy: Proxy) -> None:
        status = proxy.status
        http, https = parse_server(status.http_proxy), parse_server(status.https_proxy)
        if (status.http_proxy and not http) or (status.https_proxy and not https):
            # The URL may hold a password, and in a malformed one we cannot tell where.
            log.warning("the Proxy's status has a URL that is not http(s)://HOST:PORT; keeping the last settings")
            return
        proxies = Proxies(http=http, https=https, no_proxy=status.no_proxy) if http or https else None
        if proxies != self._egress.proxies:
            self._egress.proxies = proxies
            log.info("following the cluster's Proxy", http=http and http.url, https=https and https.url)
            self._notify()

    def _follow_bundle(self, config_map: ConfigMap) -> None:
        # Comments between the certificates may name an authority in any alphabet, which `cadata` refuses.
        bundle = config_map.data.get(TRUST_KEY, "").encode("ascii", "ignore").decode().strip()
        if bundle == self._egress.ca_bundle:
            return
        if bundle and not _holds_certificates(bundle):
            log.warning("the trusted CA bundle is not PEM; keeping the last one", config_map=TRUST_CONFIG_MAP)
            return
        self._egress.ca_bundle = bundle
        self._notify()

    def _notify(self) -> None:
        for notify in self._on_change:
            notify()


def _holds_certificates(bundle: str) -> bool:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=bundle)
    except (ssl.SSLError, ValueError):
        return False
    return True
