"""Blocking HTTP calls to OpenStack's services.

openstacksdk serves for the login and the catalogue. Requests are raw, because its resource objects are slow.
"""

import contextlib
import functools
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

import msgspec
import requests
from keystoneauth1 import exceptions
from keystoneauth1.session import Session, TCPKeepAliveAdapter
from openstack.config.cloud_region import CloudRegion

from nodesmith.api.core import Json
from nodesmith.cloud.egress import EgressAdapter
from nodesmith.cloud.errors import Transient, Unauthorized
from nodesmith.providers.openstack.credentials import Cloud
from nodesmith.providers.openstack.errors import connection_error, login_error, refusal
from nodesmith.providers.openstack.permissions import role_for
from nodesmith.tls import client_context

THREADS = 16
TIMEOUT = 60
NO_ENDPOINT = "NoEndpoint"
NOVA_MICROVERSION = "2.60"
ATTACHMENTS_MICROVERSION = "3.27"  # the first in which Cinder serves attachments
SWIFT_ENTRIES, SWIFT_METADATA = "entries", "metadata"  # the keys under which Swift's replies are returned
CONTAINER_HEADER = "x-container-meta-"

Query = Mapping[str, str | Sequence[str]]


class Service(Enum):
    NOVA = "compute", "v2.1"
    NEUTRON = "network", "v2.0"
    GLANCE = "image", "v2"
    CINDER = "block-storage", "v3"
    OCTAVIA = "load-balancer", "v2"
    MANILA = "shared-file-system", "v2"
    SWIFT = "object-store", "v1"
    KEYSTONE = "identity", "v3"

    def __init__(self, catalogue_type: str, version: str) -> None:
        self.catalogue_type = catalogue_type
        self.version = version


@dataclass(frozen=True)
class Request:
    method: str
    service: Service
    path: str
    query: Query = field(default_factory=dict)
    body: Json | None = field(default=None, repr=False)
    content: Path | bytes | None = field(default=None, repr=False)  # to upload, in place of a body
    of_spec: bool = False  # whether its refusal can be the spec's fault

    @property
    def action(self) -> str:
        return f"{self.service.name.title()}: {self.method} {self.path.partition('/')[0]}".rstrip()


@dataclass(frozen=True)
class Identity:
    """Who has logged in."""

    user_id: str
    roles: Mapping[str, str]  # names by id, with those that others imply
    restricted: bool  # Keystone lets this login neither make nor delete application credentials


class Connection:
    """Sends requests with one login, which it renews when the token nears its end or is refused.

    Methods block, and raise only CloudError.
    """

    def __init__(self, cloud: Cloud, ca_bundle: bytes) -> None:
        self.cloud = cloud
        self._auth = cloud.auth.plugin()
        self._http = requests.Session()
        self._http.auth = lambda request: request  # or requests would look in ~/.netrc
        adapter = _Adapter(ca_bundle if cloud.verify else b"")
        for scheme in ("https://", "http://"):
            self._http.mount(scheme, adapter)
        # A redirect could carry the token, or the password, to another host.
        self._session = Session(
            self._auth, self._http, verify=cloud.verify, timeout=TIMEOUT, user_agent="nodesmith", redirect=False
        )

    def send(self, request: Request) -> Json:
        content = request.content
        headers = {"Accept": "application/json", **_version_header(request)}
        if content is not None:
            headers["Content-Type"] = "application/octet-stream"
        try:
            with content.open("rb") if isinstance(content, Path) else contextlib.nullcontext(content) as data:
                response = self._session.request(
                    f"{self.endpoint(request.service)}/{request.path}",
                    request.method,
                    params=request.query,
                    json=request.body,
                    data=data,
                    headers=headers,
                    allow_reauth=not isinstance(content, Path),  # a second try would send an exhausted file
                    raise_exc=False,
                    log=False,
                )
            if response.status_code < 300 and request.service is Service.SWIFT:
                return _swift_reply(request, response)
            if response.status_code < 300:
                # Nova answers an action or a deletion with no body.
                return msgspec.json.decode(response.content or b"{}", type=Json)
        except exceptions.HttpError as error:
            raise login_error(error) from None
        except (exceptions.ClientException, msgspec.DecodeError) as error:
            raise connection_error(request.action, error) from None
        # Nova quotes the request that it refuses.
        user_data = (request.body or {}).get("server", {}).get("user_data")
        raise refusal(
            request.action,
            response.status_code,
            response.content,
            response.headers,
            of_spec=request.of_spec,
            secrets=(*self.cloud.auth.secrets(), user_data),
            role=role_for(request.service.name.title(), request.method, request.path),
        )

    def endpoint(self, service: Service) -> str:
        self.project_id()
        if service is Service.KEYSTONE:  # the login has just reached Keystone at auth_url
            return str(self._auth.auth_url)
        if not (url := self._region.get_endpoint_from_catalog(service.catalogue_type)):
            where = f" in the region {self.cloud.region_name!r}" if self.cloud.region_name else ""
            problem = f"has no {self.cloud.endpoint_interface} {service.catalogue_type} endpoint{where}"
            raise Unauthorized(f"Keystone's catalogue {problem}", code=NO_ENDPOINT)
        root: str = url.rstrip("/")
        return root if re.search(r"[^/]/v\d[\d.]*(/|$)", root) else f"{root}/{service.version}"

    def project_id(self) -> str:
        try:
            return self._auth.get_access(self._session).project_id or ""
        except exceptions.HttpError as error:
            raise login_error(error) from None
        except exceptions.MissingAuthMethods:
            raise Unauthorized("Keystone asks for a second factor: use an application credential") from None
        except exceptions.ClientException as error:
            raise connection_error("Keystone", error) from None
        except (KeyError, ValueError):
            raise Transient("Keystone: the reply is not a token: check auth_url") from None

    def scope(self) -> str:
        """Return the project that the login opens, and the region of its servers if the catalogue names one."""
        project = self.project_id()
        endpoints = self._auth.get_access(self._session).service_catalog.get_endpoint_data_list(
            Service.NOVA.catalogue_type, self.cloud.endpoint_interface, self.cloud.region_name
        )
        region = endpoints[0].region_name if endpoints else self.cloud.region_name
        return f"{project}/{region}" if region else project

    def identity(self) -> Identity:
        self.project_id()
        access: Any = self._auth.get_access(self._session)
        # keystoneauth has no property for whether an application credential is restricted.
        credential = access._data["token"].get("application_credential") or {}
        roles = dict(zip(access.role_ids, access.role_names, strict=True))
        return Identity(access.user_id, roles, bool(access.trust_scoped or credential.get("restricted")))

    def new_token(self) -> str:
        """Return a token with all of its lifetime ahead."""
        self._auth.invalidate()
        self.project_id()
        return self._auth.get_token(self._session) or ""

    def close(self) -> None:
        self._http.close()

    @functools.cached_property
    def _region(self) -> Any:
        config = {"region_name": self.cloud.region_name, "interface": self.cloud.endpoint_interface}
        return CloudRegion(session=self._session, config=config)


def _swift_reply(request: Request, response: requests.Response) -> Json:
    """Return Swift's reply as a mapping. Its listings are bare lists, and a container's metadata is in the headers."""
    if request.method == "GET":
        return {SWIFT_ENTRIES: msgspec.json.decode(response.content or b"[]", type=list)}
    # Swift sends UTF-8, and requests reads headers as Latin-1.
    metadata = {
        key.lower().removeprefix(CONTAINER_HEADER): value.encode("latin-1").decode(errors="replace")
        for key, value in response.headers.items()
        if key.lower().startswith(CONTAINER_HEADER)
    }
    return {SWIFT_METADATA: metadata}


def _version_header(request: Request) -> dict[str, str]:
    if request.service is Service.NOVA:
        return {"OpenStack-API-Version": f"compute {NOVA_MICROVERSION}"}
    if request.service is Service.CINDER and request.path.startswith("attachments"):
        return {"OpenStack-API-Version": f"volume {ATTACHMENTS_MICROVERSION}"}
    return {}


class _Adapter(EgressAdapter, TCPKeepAliveAdapter):
    """Trusts a CA bundle beside the usual ones.

    requests itself takes a bundle only as a path, and then trusts it in place of the usual ones.
    """

    def __init__(self, ca_bundle: bytes) -> None:
        super().__init__(pool_maxsize=THREADS)
        self._trust: dict[str, ssl.SSLContext] = {}
        if ca_bundle.strip():
            self._trust["ssl_context"] = context = client_context()
            try:
                context.load_verify_locations(cadata=ca_bundle.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise Unauthorized("the cloud's CA bundle (cacert) holds no certificate in PEM form") from None

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, **self._trust}
