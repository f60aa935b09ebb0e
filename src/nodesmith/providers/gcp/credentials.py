"""Turning a credentials Secret into access tokens.

The Secret holds a service account's key, describes a workload identity, or names the account that is attached to the
instance on which this process runs. google-auth's own loader is not used: it would run an executable that the Secret
names.
"""

import codecs
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import quote

import msgspec
import requests
from google.auth import aws, identity_pool
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from google.oauth2 import service_account

from nodesmith.api.core import Json
from nodesmith.cloud.egress import egress_session
from nodesmith.cloud.errors import Throttled, Transient, Unauthorized, redacted
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.provider import Environment

KEY = "service_account.json"
SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
PUBLIC_UNIVERSE = "googleapis.com"
TIMEOUT = 20
REQUIRED = {
    "service_account": ("client_email", "private_key", "token_uri"),
    "external_account": ("audience", "subject_token_type", "token_url", "credential_source"),
}


ATTACHED_TYPE = "attached_service_account"
# google-auth obeys the same variable, but reads it only as it is imported, and retries by sleeping.
METADATA_HOST_VARIABLE, USUAL_METADATA_HOST = "GCE_METADATA_HOST", "169.254.169.254"
METADATA_TIMEOUT = 10


class _Outline(msgspec.Struct):
    """The fields of a credentials file that we read ourselves."""

    type: str
    client_email: str | None = None
    project_id: str | None = None
    quota_project_id: str | None = None
    universe_domain: str | None = None
    credential_source: Json | None = None


@dataclass(frozen=True, kw_only=True)
class Identity:
    """The credentials file that a Secret holds at one moment, with which we can log in."""

    secret: SecretRef
    project: str
    quota_project: str
    universe: str
    attached_as: str  # the email of the attached service account, if the file names one
    document: bytes = field(repr=False)

    @classmethod
    async def read(cls, env: Environment, secret: SecretRef) -> Self:
        data = await read_credentials(env, *secret)
        if KEY not in data:
            raise _unusable(secret, f"it has no key {KEY}")
        document = data[KEY].removeprefix(codecs.BOM_UTF8)
        try:
            outline = msgspec.json.decode(document, type=_Outline)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _unusable(secret, f"{KEY} is not a Google credentials file ({error})") from None
        if outline.type not in (*REQUIRED, ATTACHED_TYPE):
            raise _unusable(secret, f"its type must be {' or '.join(REQUIRED)}, or {ATTACHED_TYPE}")
        if "executable" in (outline.credential_source or ()):
            raise _unusable(secret, "credential_source.executable is not allowed: give a file or a url")
        return cls(
            secret=secret,
            project=outline.project_id or "",
            quota_project=outline.quota_project_id or "",
            universe=outline.universe_domain or PUBLIC_UNIVERSE,
            attached_as=(outline.client_email or "") if outline.type == ATTACHED_TYPE else "",
            document=document,
        )

    def log_in(self) -> tuple[str, float]:
        """Return a new access token and its lifetime in seconds, or raise CloudError. The call blocks."""
        info = msgspec.json.decode(self.document, type=Json)
        if info["type"] == ATTACHED_TYPE:
            return _attached_token(info.get("client_email") or "")
        credentials = self._credentials(info)
        try:
            with egress_session() as session:
                credentials.refresh(_Transport(session))
        except TransportError:
            raise Transient("Google's token service cannot be reached") from None
        except (GoogleAuthError, OSError) as error:
            hidden = (info.get("private_key_id"), info.get("client_secret"))
            words = redacted(str(error.args[0] if isinstance(error, GoogleAuthError) else error), hidden)
            raise _unusable(self.secret, f"no token was granted: {words}") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Transient("the reply to a token request is not a token") from None
        # google-auth dates the expiry by the system's clock.
        return credentials.token, (credentials.expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()

    def _credentials(self, info: Json) -> Any:
        if missing := [name for name in REQUIRED[info["type"]] if not info.get(name)]:
            raise _unusable(self.secret, f"{KEY} lacks {', '.join(missing)}")
        load: Any
        if info["type"] == "service_account":
            load, suspect = service_account.Credentials.from_service_account_info, "private_key or universe_domain"
        else:
            kind = aws if "environment_id" in info["credential_source"] else identity_pool
            load, suspect = kind.Credentials.from_info, "credential_source or universe_domain"
        try:
            return load(info, scopes=SCOPES)
        except (GoogleAuthError, ValueError, TypeError, AttributeError):
            # The library's message may quote the key.
            raise _unusable(self.secret, f"its {suspect} is malformed") from None


class _Transport(Request):
    """A transport for google-auth that tells an overloaded token service from a refusal.

    It leaves the retrying to the controller.
    """

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        send: Any = super().__call__
        response = send(*arguments, **options | {"timeout": TIMEOUT})
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise Throttled("Google's token service is limiting our requests")
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise Transient(f"Google's token service answered HTTP {response.status}")
        return response


class _AttachedToken(msgspec.Struct):
    access_token: str
    expires_in: float


def _unusable(secret: SecretRef, problem: str) -> Unauthorized:
    return Unauthorized(f"the credentials Secret {secret.namespace}/{secret.name} cannot be used: {problem}")


def _attached_token(email: str) -> tuple[str, float]:
    """Ask the metadata server for an attached service account's access token and its lifetime in seconds.

    The call blocks. Without an email, any attached account serves.
    """
    host = os.environ.get(METADATA_HOST_VARIABLE, "").strip() or USUAL_METADATA_HOST
    url = f"http://{host}/computeMetadata/v1/instance/service-accounts/{quote(email or 'default', safe='@')}/token"
    try:
        with requests.Session() as session:
            session.trust_env = False  # a proxy would answer for its own machine
            reply = session.get(
                url, headers={"Metadata-Flavor": "Google"}, timeout=METADATA_TIMEOUT, allow_redirects=False
            )
    except requests.RequestException:
        raise Transient("the instance's metadata server cannot be reached") from None
    if reply.status_code == HTTPStatus.NOT_FOUND:
        raise Unauthorized(f"the instance that nodesmith runs on does not have {email or 'a service account'} attached")
    if reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        raise Throttled("the instance's metadata server is limiting our requests")
    try:
        token = msgspec.json.decode(reply.content, type=_AttachedToken)
    except msgspec.DecodeError:
        raise Transient(f"the instance's metadata server gave no token (HTTP {reply.status_code})") from None
    return token.access_token, token.expires_in
