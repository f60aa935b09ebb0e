"""Who may call: service-account keys, workload identity federation, and the tokens that they earn."""

import contextlib
import functools
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from google.auth import crypt, jwt

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.gcp.simulator.wire import Refusal

LIFETIME = 3600
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
TOKEN_AUDIENCE = "https://oauth2.googleapis.com/token"
POOL_AUDIENCE = "//iam.googleapis.com/projects/1234567890/locations/global/workloadIdentityPools/pool/providers/cluster"


class GrantRefusal(Refusal):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(400, reason, message)

    def body(self) -> Json:
        return {"error": self.reason, "error_description": str(self)}


@functools.cache
def _key_pair() -> tuple[str, bytes]:
    """Return the one RSA key pair. Making a pair is slow, so all keys share it and differ by their ids."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


class Identities:
    """Issues keys and tokens, and checks those that callers present."""

    def __init__(self, clock: Clock) -> None:
        self.subject_tokens: set[str] = set()  # those that the workload identity pool accepts
        self.issued: list[str] = []
        self._clock = clock
        self._public_keys: dict[str, bytes] = {}
        self._expiries: dict[str, float] = {}
        self._confined: dict[str, str] = {}  # by service account: the only project in which it has a role
        self._holders: dict[str, str] = {}  # by token: its service account

    def new_key(self, project: str, token_url: str) -> Json:
        """Return a new key file for a service account."""
        key_id = secrets.token_hex(20)
        private_key, self._public_keys[key_id] = _key_pair()
        return {
            "type": "service_account",
            "project_id": project,
            "private_key_id": key_id,
            "private_key": private_key,
            "client_email": f"machine-api@{project}.iam.gserviceaccount.com",
            "token_uri": token_url,
        }

    def confine(self, key: Json) -> None:
        """Give the key's service account a role in its own project alone. Others have one in every project."""
        self._confined[key["client_email"]] = key["project_id"]

    def may_use(self, email: str, project: str) -> bool:
        return self._confined.get(email, project) == project

    def holder(self, authorization: str) -> str:
        """Return the email of the service account that a token was issued to, if it was to one."""
        return self._holders.get(authorization.removeprefix("Bearer "), "")

    def revoke_all(self) -> None:
        self._public_keys.clear()
        self._expiries.clear()
        self.subject_tokens.clear()

    def authenticate(self, authorization: str) -> None:
        """Refuse a caller whose token is not valid.

        A valid token was issued here, or is a JWT that a key signed for itself, as is usual in other universes.
        """
        token = authorization.removeprefix("Bearer ")
        if self._expiries.get(token, 0) <= self._clock.monotonic() and self._claims(token).get("scope") != SCOPE:
            expected = "Expected OAuth 2 access token, login cookie or other valid authentication credential."
            raise Refusal(401, "authError", f"Request had invalid authentication credentials. {expected}")

    def has_signed(self, message: bytes, signature: bytes) -> bool:
        """Say whether a current key made the signature."""
        return bool(crypt.verify_signature(message, signature, self._public_keys.values()))  # type: ignore[no-untyped-call]

    def grant(self, form: Mapping[str, str]) -> Json:
        if form.get("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            raise GrantRefusal("unsupported_grant_type", "Invalid grant_type")
        if not (claims := self._claims(form.get("assertion", ""), TOKEN_AUDIENCE)):
            raise GrantRefusal("invalid_grant", "Invalid JWT Signature.")
        if claims.get("scope") != SCOPE:
            raise GrantRefusal("invalid_scope", "Invalid OAuth scope or ID token audience provided.")
        return self.token_for(claims.get("iss", ""))

    def token_for(self, email: str) -> Json:
        token = self.issue()
        self._holders[token] = email
        return {"access_token": token, "expires_in": LIFETIME, "token_type": "Bearer"}

    def exchange(self, form: Mapping[str, str]) -> Json:
        if form.get("audience") != POOL_AUDIENCE:
            raise GrantRefusal(
                "invalid_target", 'The target service indicated by the "audience" parameters is invalid.'
            )
        if form.get("subject_token", "").strip() not in self.subject_tokens:
            raise GrantRefusal("invalid_grant", "Unable to verify the ID Token signature.")
        kind = "urn:ietf:params:oauth:token-type:access_token"
        return {
            "access_token": self.issue(),
            "issued_token_type": kind,
            "token_type": "Bearer",
            "expires_in": LIFETIME,
        }

    def impersonate(self) -> Json:
        expiry = datetime.now(UTC) + timedelta(seconds=LIFETIME)  # which clients compare with the system's clock
        return {"accessToken": self.issue(), "expireTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}

    def issue(self) -> str:
        self.issued.append(token := f"simulated.{secrets.token_urlsafe()}")
        self._expiries[token] = self._clock.monotonic() + LIFETIME
        return token

    def _claims(self, token: str, audience: str | None = None) -> Json:
        """Return a JWT's claims, or none unless a current key signed it."""
        with contextlib.suppress(ValueError):
            return dict(jwt.decode(token, self._public_keys, audience=audience))  # type: ignore[no-untyped-call]
        return {}
