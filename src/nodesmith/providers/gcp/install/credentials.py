"""Finding credentials where `openshift-install` does."""

import codecs
import os
from pathlib import Path

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.cloud.inputs import SecretRef
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.gcp.credentials import KEY, REQUIRED
from nodesmith.providers.gcp.spec import USUAL_SECRET
from nodesmith.standalone import StandaloneEnvironment

SECRET = SecretRef(DEFAULT_NAMESPACE, USUAL_SECRET)
VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
FILES = ("~/.gcp/osServiceAccount.json", "~/.config/gcloud/application_default_credentials.json")


def sign_in(env: StandaloneEnvironment) -> Json:
    """Gives the credentials file, which the provider now finds in its Secret."""
    source, text = _find()
    try:
        document = msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ConfigurationError(f"{source} is not a Google credentials file") from None
    if document.get("type") not in tuple(REQUIRED):
        kinds = " or ".join(REQUIRED)
        raise ConfigurationError(f"the credentials in {source} must be of the type {kinds}: set {VARIABLES[0]} to such")
    env.private_secrets[SECRET] = {KEY: text}
    return document


def _find() -> tuple[str, bytes]:
    for variable in VARIABLES:
        if value := os.environ.get(variable, "").strip():
            source = f"${variable}"  # never its value, which may be a mangled key
            return source, value.encode() if value.startswith("{") else _read(value, source)
    for name in FILES:
        if Path(name).expanduser().exists():
            return name, _read(name, name)
    raise ConfigurationError(f"there are no Google credentials: set {VARIABLES[0]}, or put a key in {FILES[0]}")


def _read(path: str, source: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise ConfigurationError(f"the credentials file of {source} cannot be read: {error.strerror}") from None
