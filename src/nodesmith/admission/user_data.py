"""A user-data Secret among the files, whose placeholders a launch would refuse."""

import base64

from nodesmith.api.core import SECRETS
from nodesmith.api.findings import Finding, error
from nodesmith.api.manifests import Manifest
from nodesmith.cloud.errors import MissingInput
from nodesmith.cloud.inputs import USER_DATA_KEY
from nodesmith.specs.fields import Field
from nodesmith.userdata import placeholders


def misspelt_placeholder(manifest: Manifest) -> Finding | None:
    """Return a finding if a user-data Secret has an unknown placeholder.

    The finding quotes the placeholder, and nothing else of the Secret.
    """
    if (manifest.api_version, manifest.kind) != (SECRETS.api_version, SECRETS.kind):
        return None
    secret = Field(manifest.body, (), [])
    plain, encoded = secret["stringData"][USER_DATA_KEY], secret["data"][USER_DATA_KEY]
    try:
        placeholders.used_in(plain.text.encode() if plain.given else base64.b64decode(encoded.text))
    except MissingInput as problem:
        return error((plain if plain.given else encoded).path, str(problem))
    except ValueError:
        pass  # the API server refuses what is not base64
    return None
