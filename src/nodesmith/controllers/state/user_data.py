"""Tells which user data a Machine got, by a digest that only readers of Secrets can compute.

The digest is an HMAC, so nobody else can confirm a guess of the content. It begins with the id of its key. A digest
under another key says nothing, and so the loss of the key is never taken for a change.
"""

import hmac
from dataclasses import dataclass, field

import msgspec

from nodesmith.api.core import Secret
from nodesmith.api.machine import Machine
from nodesmith.api.record import Existence
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inputs import USER_DATA_KEY, SecretRef
from nodesmith.plugin import BrokenPlugin, installed_plugins, plugin_for
from nodesmith.specs.model import text_at

KEY_SECRET = "nodesmith-user-data-key"
KEY_FIELD = "key"
KEY_BYTES = 32  # and no fewer, since a key that can be guessed hides nothing


@dataclass(frozen=True)
class UserData:
    """Where a spec's user data is, and what in that Secret bears on it."""

    secret: SecretRef
    switches: tuple[str, ...] = ()  # the keys whose mere presence changes what is sent


def user_data_of(machine: Machine, platform: str = "") -> UserData | None:
    """Return where the Machine's provider would read its user data, or None if it would read none."""
    try:
        rules = plugin_for(machine, installed_plugins(), platform).load_rules()
    except (CloudError, BrokenPlugin):
        return None
    spec = machine.provider_spec()
    if not (name := text_at(spec, "userDataSecret", "name") or rules.usual_user_data):
        return None
    namespace = text_at(spec, "userDataSecret", "namespace") if rules.user_data_in_any_namespace else None
    return UserData(SecretRef(namespace or machine.namespace, name), rules.user_data_switches)


def secret_of(machine: Machine, platform: str = "") -> SecretRef | None:
    """Return the Secret that holds the Machine's user data. The Machine may be a stand-in for a set's template."""
    user_data = user_data_of(machine, platform)
    return user_data.secret if user_data else None


@dataclass(frozen=True)
class DigestKey:
    """Makes digests, and recognises its own."""

    prefix: str
    _key: bytes = field(repr=False)

    @classmethod
    def held_in(cls, secret: Secret | None) -> "DigestKey | None":
        """Return the key that the Secret holds, or None if it holds none that will do."""
        key = (secret.data.get(KEY_FIELD) if secret else None) or b""
        return cls(f"{_mac(key, b'id')[:8]}-", key) if len(key) >= KEY_BYTES else None

    def digest(self, user_data: UserData, secret: Secret | None) -> str:
        """Return the digest of the Secret's user data, with its placeholders unfilled. It is empty if there is none."""
        if secret is None or USER_DATA_KEY not in secret.data:
            return ""
        # With the name in it, a digest does not even show that two Secrets are alike.
        context = [user_data.secret, [switch for switch in user_data.switches if switch in secret.data]]
        content = msgspec.json.encode(context) + (secret.data[USER_DATA_KEY] or b"")
        return self.prefix + _mac(self._key, content)[:16]

    def made(self, digest: str) -> bool:
        return digest.startswith(self.prefix)

    def got_other(self, machine: Machine, digest: str) -> bool:
        """Say whether the Machine's launch is over, and had other user data than the digest stands for."""
        record = machine.record()
        if record is None or not self.made(record.user_data) or record.user_data == digest:
            return False
        return record.existence is Existence.SEEN or machine.failed


def _mac(key: bytes, content: bytes) -> str:
    return hmac.digest(key, content, "sha256").hex()
