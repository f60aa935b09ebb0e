"""Which accounts a kubeadm cluster gets on vSphere, where no narrower one can be derived from the installer's."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, Unauthorized
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.login import COPIED, EITHER_FLAG, HELD, Handover, LoginChoice, SecretData, read_login_file
from nodesmith.providers.vsphere.install import access
from nodesmith.providers.vsphere.install.access import Account
from nodesmith.providers.vsphere.install.sections import Address, VSphereConfig
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.specs.model import SpecModel, describe_problems
from nodesmith.standalone import StandaloneEnvironment

NO_ACCOUNT = f"the cluster should not have the installer's vCenter account: {EITHER_FLAG}"


class _Entry(SpecModel):
    server: str
    user: str
    password: str


class _File(SpecModel):
    vcenters: tuple[_Entry, ...]


class VSphereLogin:
    """Implements `ClusterLogin`."""

    secret = access.SECRET

    def __init__(self, env: StandaloneEnvironment, config: VSphereConfig, choice: LoginChoice) -> None:
        self._env = env
        self._config = config
        self._choice = choice
        self._installers = access.accounts_in(config)

    async def check(self) -> str:
        return (await self.obtain({}, dry_run=True)).description

    async def obtain(self, held: SecretData, *, dry_run: bool) -> Handover:
        own = access.secret_of(self._installers)
        if self._choice.copy:
            return Handover(own, COPIED)
        if path := self._choice.file:
            accounts = read_accounts(path, [each.address for each in self._installers])
            await self._try(path, accounts)
            users = ", ".join(f"{each.user} on {each.address}" for each in accounts)
            return Handover(access.secret_of(accounts), f"the account {users}")
        if not held:
            raise ConfigurationError(NO_ACCOUNT)
        if any(held.get(key) == value for key, value in own.items() if key.endswith(".username")):
            return Handover(None, COPIED, warning=NO_ACCOUNT)
        return Handover(None, HELD)

    async def _try(self, path: Path, accounts: Sequence[Account]) -> None:
        """Sign in to each vCenter once, since repeated failures would lock the account."""
        async with self._signed_in(accounts) as sites:
            for host, site in sites.items():
                try:
                    theirs = await site.soap.account()
                    await self._look_around(host, site)
                except (Unauthorized, InvalidConfiguration, MissingInput) as error:
                    raise ConfigurationError(f"{path}: the account for {host}: {error.explanation}") from None
                # vCenter spells the user, so user@domain and DOMAIN\user compare equal.
                if theirs == await access.site_of(self._env, host).soap.account():
                    raise ConfigurationError(f"{path} holds the installer's own account for {host}: {EITHER_FLAG}")

    async def _look_around(self, host: str, site: Scope) -> None:
        """See that the account has been given the places where it will make VMs. vCenter hides all others."""
        for domain in self._config.settings.failure_domains:
            if domain.host == host:
                datacenter = await site.lookups.datacenter(domain.topology.datacenter)
                await site.lookups.datastore(datacenter, domain.topology.datastore)
                await site.lookups.pool(datacenter, domain.topology.pool_path)

    @contextlib.asynccontextmanager
    async def _signed_in(self, accounts: Sequence[Account]) -> AsyncIterator[dict[str, Scope]]:
        env = StandaloneEnvironment(self._env.clock, self._env.cluster_id)
        try:
            yield access.sign_in(env, accounts)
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
        found = [each for each in entries if each.server.strip().lower().partition(":")[0] == address.host]
        if len(found) != 1:
            raise ConfigurationError(f"{path}: vcenters: needs one entry for {address.host}, and has {len(found)}")
        accounts.append(Account(address, found[0].user, found[0].password))
    return accounts
