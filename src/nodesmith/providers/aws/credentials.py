"""Turns a Secret into botocore's credentials.

The SDK's own reader of shared-config files is not used: it would run a `credential_process`, and fall back on the
process's identity.
"""

import configparser
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    AssumeRoleWithWebIdentityCredentialFetcher,
    Credentials,
    DeferredRefreshableCredentials,
    ReadOnlyCredentials,
)

from nodesmith.cloud.errors import Unauthorized

Profile = Mapping[str, str]
ClientFactory = Callable[..., Any]

FILE_KEY = "credentials"
KEY_ID, SECRET_KEY = "aws_access_key_id", "aws_secret_access_key"
FORBIDDEN = ("credential_process", "credential_source")
SESSION_NAME = "nodesmith"


def from_secret(name: str, data: Mapping[str, bytes], create_client: ClientFactory) -> Credentials:
    """Return the credentials that a Secret describes. Roles are assumed on first use, and again before they expire."""
    try:
        if FILE_KEY in data:
            return _from_profile("default", _profiles(data[FILE_KEY]), create_client)
        return _static({key: value.decode(errors="replace").strip() for key, value in data.items()})
    except Unauthorized as problem:
        raise Unauthorized(f"the credentials Secret {name} cannot be used: {problem}") from None


def as_secret(keys: ReadOnlyCredentials) -> dict[str, bytes]:
    values = {KEY_ID: keys.access_key, SECRET_KEY: keys.secret_key, "aws_session_token": keys.token}
    return {key: value.encode() for key, value in values.items() if value}


def assumed(role: str, source: Credentials, create_client: ClientFactory) -> Credentials:
    """Return the credentials of a role, which `source` assumes on first use."""
    fetcher = AssumeRoleCredentialFetcher(create_client, source, role, {"RoleSessionName": SESSION_NAME})
    return DeferredRefreshableCredentials(fetcher.fetch_credentials, method="assume-role")


def _profiles(text: bytes) -> dict[str, Profile]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        # Files pasted into YAML are often indented, which would turn their lines into continuations.
        parser.read_file(line.strip() for line in text.decode("utf-8-sig").splitlines())
    except (configparser.Error, UnicodeDecodeError):
        # The parser's message quotes the line, which may hold a key.
        raise Unauthorized(f"its key {FILE_KEY} is not an AWS shared-config file") from None
    return {section.removeprefix("profile ").strip(): parser[section] for section in parser.sections()}


def _from_profile(name: str, profiles: Mapping[str, Profile], create_client: ClientFactory) -> Credentials:
    if (profile := profiles.get(name)) is None:
        raise Unauthorized(f"the profile {name} is missing, or is its own source")
    if forbidden := next((key for key in FORBIDDEN if key in profile), None):
        raise Unauthorized(f"{forbidden} is not allowed: give keys, or a web_identity_token_file")
    if "role_arn" not in profile:
        return _static(profile)

    role, options = profile["role_arn"], {"RoleSessionName": profile.get("role_session_name", SESSION_NAME)}
    if token_file := profile.get("web_identity_token_file"):
        fetcher = AssumeRoleWithWebIdentityCredentialFetcher(create_client, Path(token_file).read_text, role, options)
    else:
        if (source_name := profile.get("source_profile", name)) == name:
            source = _static(profile)
        else:
            others = {other: profiles[other] for other in profiles if other != name}
            source = _from_profile(source_name, others, create_client)
        if "external_id" in profile:
            options["ExternalId"] = profile["external_id"]
        fetcher = AssumeRoleCredentialFetcher(create_client, source, role, options)
    return DeferredRefreshableCredentials(fetcher.fetch_credentials, method="assume-role")


def _static(profile: Profile) -> Credentials:
    key_id, secret_key = profile.get(KEY_ID, ""), profile.get(SECRET_KEY, "")
    if not (key_id and secret_key):
        raise Unauthorized(f"it needs {KEY_ID} and {SECRET_KEY}, or a {FILE_KEY} file that has them or a web identity")
    token = profile.get("aws_session_token", "")
    # The HTTP client would refuse these too, but its error would quote them.
    text = key_id + secret_key + token
    if not (text.isascii() and text.isprintable()):
        raise Unauthorized("a key holds a line break or a character that is not ASCII")
    return Credentials(key_id, secret_key, token or None)
