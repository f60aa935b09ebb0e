"""Builds and calls botocore's clients. They block, so this happens in a pool of threads that is the provider's own."""

import contextlib
import functools
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit
from xml.etree.ElementTree import ParseError

from botocore import xform_name
from botocore.config import Config
from botocore.credentials import CredentialProvider, CredentialResolver, Credentials, ReadOnlyCredentials
from botocore.exceptions import BotoCoreError, ClientError
from botocore.httpsession import URLLib3Session
from botocore.model import ServiceModel
from botocore.parsers import ResponseParserError
from botocore.regions import EndpointResolver
from botocore.session import Session
from botocore.utils import get_environ_proxies

from nodesmith.api.core import Json
from nodesmith.cloud.egress import current_egress
from nodesmith.cloud.errors import Transient, Unauthorized
from nodesmith.cloud.threads import Threads
from nodesmith.providers.aws.credentials import assumed, from_secret
from nodesmith.providers.aws.errors import call_error, login_error
from nodesmith.providers.aws.models import new_loader
from nodesmith.providers.aws.replies import READERS, read_reply

CA_VARIABLES = ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE")  # in botocore's order

THREADS = 32
NO_CREDENTIALS = "NoCredentials"
# The controller retries, and knows when a repeated call is safe.
CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 1},
    connect_timeout=5,
    read_timeout=30,
    max_pool_connections=THREADS,
    user_agent_extra="nodesmith",
)
# By default botocore signs links in an old way, and for a global host that redirects while a bucket is new.
PRESIGNING = Config(signature_version="s3v4", s3={"addressing_style": "virtual"})
# openshift-install takes a service's id as well as its endpoint prefix. An earlier name here outranks a later one.
ENDPOINT_NAMES = {
    "efs": ("efs", "elasticfilesystem"),
    "elb": ("elastic load balancing", "elasticloadbalancing"),
    "elbv2": ("elastic load balancing v2", "elastic load balancing", "elasticloadbalancing"),
    "resourcegroupstaggingapi": ("resource groups tagging api", "tagging"),
    "service-quotas": ("service quotas", "servicequotas"),
    "route53": ("route 53", "route53"),
}
GLOBAL_SERVICES = ("iam", "route53")
ACCOUNT_FIELDS = {"DescribeInstances": "OwnerId", "RunInstances": "OwnerId", "GetCallerIdentity": "Account"}
SDK_ERRORS = (BotoCoreError, ClientError, ResponseParserError)


class EgressSender:
    """Sends each request with the cluster's current proxy and CAs.

    botocore itself fixes a client's proxy and CAs when it makes the client.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._pools: dict[object, URLLib3Session] = {}
        self._choosing = threading.Lock()

    def send(self, ca_file: str | None, request: Any, **_: object) -> Any:
        """Handle the event `before-send`. If it returns None, botocore sends the request itself."""
        egress, config = current_egress(), self._config
        if not egress.is_set:
            return None
        server = egress.proxies.server_for(request.url) if egress.proxies else None
        if egress.proxies:
            proxies = dict.fromkeys(("http", "https"), server.url) if server else {}
        else:
            proxies = get_environ_proxies(request.url)
        from_environment = next(filter(None, map(os.environ.get, CA_VARIABLES)), None)
        trusted = egress.ca_file(ca_file or from_environment)
        key = (trusted, server, *sorted(proxies.items()))
        with self._choosing:
            if key not in self._pools:
                timeout = (config.connect_timeout, config.read_timeout)
                pool = self._pools[key] = URLLib3Session(trusted, proxies, timeout, config.max_pool_connections)
                if server:  # botocore takes only ASCII in a login, and its error quotes any other character
                    pool._proxy_config.proxy_headers_for = lambda _url: server.headers
        return self._pools[key].send(request)

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()


class Sdk:
    """Holds what all connections share: the service models, the threads and the files of certificates."""

    def __init__(self, *, whole_replies: bool = False) -> None:
        """With `whole_replies`, botocore parses every field of the replies from which a fleet takes only a few."""
        self.readers = {} if whole_replies else READERS
        self.loader = new_loader()  # it keeps the service models, which are large
        self.building = threading.RLock()  # sessions and the loader are not thread-safe
        self.threads = Threads("aws", THREADS)
        self.sender = EgressSender(CONFIG)
        self._closed = False
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @functools.cached_property
    def regions(self) -> frozenset[str]:
        """Return the regions that existed when this botocore was released."""
        partitions = self.loader.load_data("partitions")["partitions"]
        return frozenset(name for partition in partitions for name in partition["regions"] if name[-1].isdigit())

    def is_awss_own(self, url: str) -> bool:
        outputs = [partition["outputs"] for partition in self.loader.load_data("partitions")["partitions"]]
        domains = tuple(f".{output[key]}" for output in outputs for key in ("dnsSuffix", "dualStackDnsSuffix"))
        return (urlsplit(url).hostname or "").endswith(domains)

    def signing_region(self, service: str, region: str) -> str:
        """Return the region to sign a call for.

        A global service takes signatures for one region only. Given an endpoint, botocore overlooks that.
        """
        if service not in GLOBAL_SERVICES:
            return region
        usual = EndpointResolver(self.loader.load_data("endpoints")).construct_endpoint(service, region) or {}
        return str(usual.get("credentialScope", {}).get("region", region))

    def ca_file(self, bundle: str) -> str:
        """Return a file with the certificates, since botocore takes them only as a path."""
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="nodesmith-aws-")
        path = Path(self._folder.name, hashlib.sha256(bundle.encode()).hexdigest())
        if not path.exists():
            path.write_text(bundle, encoding="utf-8")
        return str(path)

    def refuse_once_closed(self, **_: object) -> None:
        """Raise if the SDK has been closed.

        A thread may still be building its client when the controllers stop, and must then send nothing.
        """
        if self._closed:
            raise Transient("the controllers have stopped")

    def close(self) -> None:
        self._closed = True
        self.threads.close()
        self.sender.close()
        if self._folder:
            self._folder.cleanup()


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that a connection is made from. The SDK takes what is left out from its environment variables."""

    region: str
    secret_name: str
    secret: Mapping[str, bytes] | None = field(repr=False)
    endpoints: Mapping[str, str]
    ca_bundle: str | None
    role: str = ""  # to assume with those credentials

    def endpoint(self, service: str) -> str | None:
        return next(filter(None, map(self.endpoints.get, ENDPOINT_NAMES.get(service, (service,)))), None)

    def reaches(self, service: str) -> bool:
        """Say whether this service may be called.

        A cluster that names an endpoint for EC2, and none for this service, may not want its keys at AWS's own.
        """
        return bool(self.endpoint(service) or not self.endpoint("ec2"))


@dataclass(frozen=True, kw_only=True)
class Ec2Endpoint:
    """How botocore's client reaches EC2, for a sender that does without the client."""

    url: str
    region: str
    model: ServiceModel
    user_agent: str
    ca_file: str | None
    proxy: str = field(repr=False)  # from the process's variables


class Connection:
    """Holds botocore's session and clients for one set of settings, and makes blocking calls with them."""

    def __init__(self, sdk: Sdk, settings: Settings) -> None:
        self.settings = settings
        self.account = ""  # the id of the account, once a reply has told it
        self.fixed_keys: ReadOnlyCredentials | None = None  # once `keys` has found them, unless they expire
        self.ec2: Ec2Endpoint | None = None  # once `locate_ec2` has found it
        self._sdk = sdk
        self._session: Session | None = None
        self._clients: dict[str, Any] = {}

    def call(self, service: str, action: str, parameters: Json) -> Json:
        """Make one call, which blocks. Raises only CloudError."""
        keys = self.keys()
        try:
            reply: Json = getattr(self._client(service), xform_name(action))(**parameters)
        except (*SDK_ERRORS, ParseError) as error:
            raise call_error(action, error, (keys.access_key, keys.secret_key, keys.token)) from None
        self.note_account(action, reply)
        return reply

    def note_account(self, action: str, reply: Json) -> None:
        if action in ACCOUNT_FIELDS:
            self.account = reply.get(ACCOUNT_FIELDS[action]) or self.account

    def keys(self) -> ReadOnlyCredentials:
        try:
            credentials = self._open().get_credentials()
            keys = credentials.get_frozen_credentials()
        except (*SDK_ERRORS, OSError) as error:
            raise login_error(error) from None
        if type(credentials) is Credentials:  # each subclass refreshes itself
            self.fixed_keys = keys
        return keys

    def locate_ec2(self) -> Ec2Endpoint:
        self.keys()
        with self._sdk.building:
            client, bundle = self._client("ec2"), self.settings.ca_bundle
            try:
                # This follows the rules that a call does. `meta.endpoint_url` comes from an older table.
                url = client.generate_presigned_url("describe_regions").partition("?")[0]
            except SDK_ERRORS as error:
                raise call_error("RunInstances", error, ()) from None
            configured = self._open().get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
            self.ec2 = Ec2Endpoint(
                url=url,
                region=client.meta.region_name,
                model=client.meta.service_model,
                user_agent=client.meta.config.user_agent,
                ca_file=self._sdk.ca_file(bundle) if bundle else configured,
                proxy=get_environ_proxies(url).get(urlsplit(url).scheme, ""),
            )
        return self.ec2

    def is_at_aws(self) -> bool:
        self.keys()
        with self._sdk.building:
            return self._sdk.is_awss_own(self._client("ec2").meta.endpoint_url)

    def presigned_url(self, bucket: str, key: str, seconds: int) -> str:
        self.keys()
        with contextlib.closing(self._create_client("s3", PRESIGNING)) as client:
            return str(client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key}, seconds))

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _open(self) -> Session:
        with self._sdk.building:
            if self._session is None:
                name, secret = self.settings.secret_name, self.settings.secret
                session = self._new_session(None if secret is None else from_secret(name, secret, self._create_client))
                if (credentials := session.get_credentials()) is None:
                    raise Unauthorized(
                        "the process has no AWS credentials: name a Secret in credentialsSecret", code=NO_CREDENTIALS
                    )
                if self.settings.role:
                    session = self._new_session(assumed(self.settings.role, credentials, self._create_client))
                self._session = session
            return self._session

    def _new_session(self, credentials: Credentials | None) -> Session:
        session = Session()
        session.register_component("data_loader", self._sdk.loader)
        session.register("before-send", self._sdk.refuse_once_closed)
        ca_file = self._sdk.ca_file(self.settings.ca_bundle) if self.settings.ca_bundle else None
        session.register("before-send", functools.partial(self._sdk.sender.send, ca_file))
        session.register("before-call.ec2", encode_form)
        session.register("before-parse", functools.partial(_read_reply, self._sdk.readers))
        if credentials is not None:
            session.register_component("credential_provider", CredentialResolver([_Given(credentials)]))
        return session

    def _client(self, service: str) -> Any:
        with self._sdk.building:
            if service not in self._clients:
                self._clients[service] = self._create_client(service)
            return self._clients[service]

    def _create_client(self, service: str, config: Config | None = None, **credentials: str) -> Any:
        settings = self.settings
        with self._sdk.building:
            try:
                return self._open().create_client(
                    service,
                    region_name=self._sdk.signing_region(service, settings.region),
                    endpoint_url=settings.endpoint(service),
                    verify=self._sdk.ca_file(settings.ca_bundle) if settings.ca_bundle else None,
                    config=CONFIG.merge(config) if config else CONFIG,
                    **credentials,
                )
            except (ValueError, OSError) as error:
                raise Transient(f"no client for {service} could be made: {error}") from None


class _Given(CredentialProvider):  # type: ignore[misc]
    """Gives botocore fixed credentials, so that it looks for no others."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    def load(self) -> Credentials:
        return self._credentials


def encode_form(params: Json, **_: object) -> None:
    """Encode a request's parameters once. botocore would do it to sign them, and again to send them."""
    params["body"] = urlencode(params["body"]).encode()


def _read_reply(
    readers: Mapping[str, Callable[[bytes], Json]],
    operation_model: Any,
    response_dict: Json,
    customized_response_dict: Json,
    **_: object,
) -> None:
    """Check a reply before botocore's parser sees it, and parse a bulky one in that parser's place."""
    action, body = operation_model.name, response_dict["body"]
    if response_dict["status_code"] >= 300 or operation_model.service_model.protocol not in ("ec2", "query"):
        return
    customized_response_dict.update(read_reply(action, body, readers.get(action)))
    if action in readers:
        response_dict["body"] = b"<Response/>"
