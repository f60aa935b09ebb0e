"""Reading and validating one entry of a clouds.yaml.

The SDK's own loader is not used: it lets a file name local paths, remote profiles and any login plugin, and it
consults the process's variables. Whoever can write a Secret must get none of that.
"""

import re
from typing import Any, Self

import yaml
from keystoneauth1.identity import v3
from pydantic import ConfigDict, ValidationError, model_validator

from nodesmith.cloud.errors import Unauthorized
from nodesmith.cloud.yaml_text import TextLoader
from nodesmith.specs.model import Choice, SpecModel, describe_problems

CLOUDS_KEY = "clouds.yaml"


class AuthType(Choice):
    PASSWORD = "password"
    V3_PASSWORD = "v3password"
    APPLICATION_CREDENTIAL = "v3applicationcredential"
    TOKEN = "token"
    V3_TOKEN = "v3token"


class _Section(SpecModel):
    model_config = ConfigDict(alias_generator=None)

    @model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {str(key).lower().replace("-", "_"): value for key, value in data.items() if value not in (None, "")}


class Auth(_Section):
    auth_url: str
    username: str | None = None
    user_id: str | None = None
    password: str | None = None
    token: str | None = None
    application_credential_id: str | None = None
    application_credential_name: str | None = None
    application_credential_secret: str | None = None
    project_id: str | None = None
    project_name: str | None = None
    tenant_id: str | None = None
    tenant_name: str | None = None
    trust_id: str | None = None
    user_domain_id: str | None = None
    user_domain_name: str | None = None
    project_domain_id: str | None = None
    project_domain_name: str | None = None
    domain_id: str | None = None
    domain_name: str | None = None
    default_domain: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not re.match(r"https?://[^/]", self.auth_url, re.IGNORECASE):
            raise ValueError("auth_url must begin with https:// or http://")
        if self.application_credential_secret:
            if not (self.application_credential_id or (self.application_credential_name and self._has_user)):
                raise ValueError("needs application_credential_id, or application_credential_name and a user")
        elif not (self.token or (self.password and self._has_user)):
            raise ValueError("needs a username and password, an application credential or a token")
        elif not (self.project_id or self.project_name or self.tenant_id or self.tenant_name or self.trust_id):
            raise ValueError("needs project_name or project_id")
        return self

    @property
    def _has_user(self) -> bool:
        return bool(self.username or self.user_id)

    def secrets(self) -> tuple[str | None, ...]:
        return self.password, self.token, self.application_credential_secret

    def plugin(self) -> v3.Auth:
        """Return Keystone's authentication plugin.

        As in upstream, what is given decides the method, whatever auth_type says.
        """
        url = re.sub(r"(/v[23](\.0)?)?$", "/v3", self.auth_url.rstrip("/"), count=1)
        user: dict[str, Any] = {"username": self.username, "user_id": self.user_id}
        user |= self._domain("user", self.user_domain_id, self.user_domain_name)
        if self.application_credential_secret:
            return v3.ApplicationCredential(
                url,
                application_credential_secret=self.application_credential_secret,
                application_credential_id=self.application_credential_id,
                application_credential_name=self.application_credential_name,
                **user,
            )
        if self.password and self._has_user:
            return v3.Password(url, password=self.password, **user, **self._scope())
        return v3.Token(url, token=self.token or "", **self._scope())

    def _scope(self) -> dict[str, Any]:
        if self.trust_id:
            return {"trust_id": self.trust_id}
        project = {
            "project_id": self.project_id or self.tenant_id,
            "project_name": self.project_name or self.tenant_name,
        }
        return project | self._domain("project", self.project_domain_id, self.project_domain_name)

    def _domain(self, of: str, own_id: str | None, own_name: str | None) -> dict[str, str | None]:
        choices = (own_id, own_name), (self.domain_id, self.domain_name), (self.default_domain or "default", None)
        domain_id, name = next(filter(any, choices))
        return {f"{of}_domain_id": domain_id, f"{of}_domain_name": name}


class Cloud(_Section):
    auth: Auth
    auth_type: AuthType | None = None
    region_name: str | None = None
    interface: str | None = None
    endpoint_type: str | None = None
    verify: bool = True

    @property
    def endpoint_interface(self) -> str:
        return (self.endpoint_type or self.interface or "public").lower().removesuffix("url")


def read_cloud(secret_name: str, document: bytes | None, name: str) -> Cloud:
    """Read one cloud of a clouds.yaml.

    Raises Unauthorized, in words that quote nothing of the document but its keys.
    """
    if document is None:
        raise Unauthorized(f"the Secret {secret_name} has no key {CLOUDS_KEY}: add it")
    where = f"{CLOUDS_KEY} in the Secret {secret_name}"
    try:
        parsed = yaml.load(document, TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise Unauthorized(f"{where} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
    clouds = parsed.get("clouds") if isinstance(parsed, dict) else None
    if not isinstance(clouds, dict):
        raise Unauthorized(f"{where} has no mapping named clouds")
    if name not in clouds:
        raise Unauthorized(f"{where} has no cloud {name!r}; it has {', '.join(map(str, clouds)) or 'none'}")
    try:
        return Cloud.model_validate(clouds[name])
    except ValidationError as error:
        raise Unauthorized(f"{where}: {describe_problems(error, f'clouds.{name}')}") from None
