"""vCenter accounts: signing in with the installer's, and choosing those that a kubeadm cluster gets.

The installer's logins are kept where the provider reads them. On vSphere, no narrower account can be derived from them.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from pydantic import ValidationError

from nodesmith.api import keys
from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, Unauthorized
from nodesmith.cloud.inputs import SecretRef
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.login import COPIED, EITHER_FLAG, HELD, Handover, LoginChoice, SecretData, read_login_file
from nodesmith.install.sweeper import Target
from nodesmith.providers.vsphere import PLUGIN, cloudconf
from nodesmith.providers.vsphere.install.config import HTTPS_PORT, VCENTER_FLAG, Address, VSphereConfig
from nodesmith.providers.vsphere.provider import VSphereProvider
from nodesmith.providers.vsphere.scope import Location, Scope
from nodesmith.providers.vsphere.spec import USUAL_SECRET
from nodesmith.specs.model import SpecModel, describe_problems, lookup, text_at
from nodesmith.standalone import StandaloneEnvironment

USER_VARIABLE, PASSWORD_VARIABLE = "NODESMITH_VCENTER_USER", "NODESMITH_VCENTER_PASSWORD"
SECRET = SecretRef(keys.DEFAULT_NAMESPACE, USUAL_SECRET)
ZONE_CATEGORIES = cloudconf.Categories("openshift-region", "openshift-zone")

NO_ACCOUNT = f"the cluster should not have the installer's vCenter account: {EITHER_FLAG}"


@dataclass(frozen=True)
class Account:
    address: Address
    user: str
    password: str = field(repr=False)


def accounts_in(config: VSphereConfig) -> list[Account]:
    return [Account(vcenter.address, vcenter.user, vcenter.password) for vcenter in config.settings.vcenters]


def accounts_for(target: Target) -> list[Account]:
    """Return an account for every vCenter that the install config or `metadata.json` names.

    A login in the environment outranks the config's, which outranks the one in `metadata.json`.
    """
    listed = lookup(target.details, "VCenters")
    entries = listed if isinstance(listed, list) and listed else [target.details]
    known = accounts_in(target.config) if target.config else []
    for entry in entries:
        named = text_at(entry, "vCenter") or ("" if known else target.need(VCENTER_FLAG))
        for text in filter(None, named.split(",")):
            if (address := Address.parse(text)) is None:
                raise ConfigurationError("vsphere.vCenter must be HOST or HOST:PORT, not a URL")
            known.append(Account(address, text_at(entry, "username") or "", text_at(entry, "password") or ""))
    return [_merged([account for account in known if account.address.host == host]) for host in _hosts(known)]


def sign_in(env: StandaloneEnvironment, accounts: Sequence[Account], *, zonal: bool = False) -> dict[str, Scope]:
    """Give the provider these accounts, and return its scope for each host.

    The scopes are the provider's own, so the machines' launches share their sessions.
    """
    env.private_secrets[SECRET] = secret_of(accounts)
    vcenters = {
        account.address.host: {"server": account.address.host, "port": account.address.port} for account in accounts
    }
    conf: dict[str, object] = {"vcenter": vcenters}
    if zonal:
        conf["labels"] = ZONE_CATEGORIES._asdict()
    env.config_maps[cloudconf.NAMESPACE, cloudconf.NAME] = {cloudconf.KEY: yaml.safe_dump(conf)}
    return {host: scope_of(env, host) for host in vcenters}


def scope_of(env: StandaloneEnvironment, host: str) -> Scope:
    provider = env.provider(PLUGIN)
    assert isinstance(provider, VSphereProvider)
    return provider.scope_at(Location(host, SECRET))


def secret_of(accounts: Sequence[Account]) -> dict[str, bytes]:
    return {
        f"{account.address.host}.{key}": value.encode()
        for account in accounts
        for key, value in (("username", account.user), ("password", account.password))
    }


class _Entry(SpecModel):
    server: str
    user: str
    password: str


class _File(SpecModel):
    vcenters: tuple[_Entry, ...]


class VSphereLogin:
    """Implements `ClusterLogin`."""

    secret = SECRET

    def __init__(self, env: StandaloneEnvironment, config: VSphereConfig, choice: LoginChoice) -> None:
        self._env = env
        self._config = config
        self._choice = choice
        self._installers = accounts_in(config)

    async def check(self) -> str:
        return (await self.obtain({}, dry_run=True)).description

    async def obtain(self, held: SecretData, *, dry_run: bool) -> Handover:
        installer_secret = secret_of(self._installers)
        if self._choice.copy:
            return Handover(installer_secret, COPIED)
        if path := self._choice.file:
            accounts = read_accounts(path, [account.address for account in self._installers])
            await self._try(path, accounts)
            users = ", ".join(f"{account.user} on {account.address}" for account in accounts)
            return Handover(secret_of(accounts), f"the account {users}")
        if not held:
            raise ConfigurationError(NO_ACCOUNT)
        if any(held.get(key) == value for key, value in installer_secret.items() if key.endswith(".username")):
            return Handover(None, COPIED, warning=NO_ACCOUNT)
        return Handover(None, HELD)

    async def _try(self, path: Path, accounts: Sequence[Account]) -> None:
        """Sign in to each vCenter once, since repeated failures would lock the account."""
        async with self._signed_in(accounts) as scopes:
            for host, scope in scopes.items():
                try:
                    theirs = await scope.soap.account()
                    await self._check_visibility(host, scope)
                except (Unauthorized, InvalidConfiguration, MissingInput) as error:
                    raise ConfigurationError(f"{path}: the account for {host}: {error.explanation}") from None
                # vCenter spells the user, so user@domain and DOMAIN\user compare equal.
                if theirs == await scope_of(self._env, host).soap.account():
                    raise ConfigurationError(f"{path} holds the installer's own account for {host}: {EITHER_FLAG}")

    async def _check_visibility(self, host: str, scope: Scope) -> None:
        """Check that the account can see the places where it will make VMs. vCenter hides those it was not given."""
        for domain in self._config.settings.failure_domains:
            if domain.host == host:
                datacenter = await scope.lookups.datacenter(domain.topology.datacenter)
                await scope.lookups.datastore(datacenter, domain.topology.datastore)
                await scope.lookups.pool(datacenter, domain.topology.pool_path)

    @contextlib.asynccontextmanager
    async def _signed_in(self, accounts: Sequence[Account]) -> AsyncIterator[dict[str, Scope]]:
        env = StandaloneEnvironment(self._env.clock, self._env.cluster_id)
        try:
            yield sign_in(env, accounts)
        finally:
            await env.close()


def read_accounts(path: Path, addresses: Sequence[Address]) -> list[Account]:
    """Return the file's account for each of these vCenters. Errors quote nothing that could be a password."""
    try:
        entries = _File.model_validate(read_login_file(path)).vcenters
    except ValidationError as error:
        raise ConfigurationError(f"{path}: {describe_problems(error)}") from None
    accounts = []
    for address in addresses:
        found = [entry for entry in entries if entry.server.strip().lower().partition(":")[0] == address.host]
        if len(found) != 1:
            raise ConfigurationError(f"{path}: vcenters: needs one entry for {address.host}, and has {len(found)}")
        accounts.append(Account(address, found[0].user, found[0].password))
    return accounts


def _hosts(accounts: Sequence[Account]) -> list[str]:
    return list(dict.fromkeys(account.address.host for account in accounts))


def _merged(sources: Sequence[Account]) -> Account:
    """Combine what several sources say of one vCenter into one account."""
    address = next((source.address for source in sources if source.address.port != HTTPS_PORT), sources[0].address)
    best = next((source for source in sources if source.password), sources[0])
    user = os.environ.get(USER_VARIABLE) or best.user
    password = os.environ.get(PASSWORD_VARIABLE) or best.password
    if not (user and password):
        raise ConfigurationError(
            f"there is no login for vCenter {address}: put the install config back, "
            f"or set {USER_VARIABLE} and {PASSWORD_VARIABLE}"
        )
    return Account(address, user, password)
