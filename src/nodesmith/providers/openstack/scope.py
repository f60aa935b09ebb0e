"""The parts that serve one cluster in one project, and the sites that exist."""

import asyncio

from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.threads import Threads
from nodesmith.providers.openstack.account import Account, ScopeChanged
from nodesmith.providers.openstack.fleet import Fleet
from nodesmith.providers.openstack.location import Location
from nodesmith.providers.openstack.lookups import Lookups
from nodesmith.providers.openstack.marks import Marks
from nodesmith.providers.openstack.ports import Ports
from nodesmith.providers.openstack.sdk import THREADS
from nodesmith.providers.openstack.subports import Subports
from nodesmith.providers.openstack.volumes import Volumes


class Scope:
    """Making one costs nothing: each part calls OpenStack only when it is asked something."""

    def __init__(self, env: Environment, account: Account, marks: Marks) -> None:
        self.account = account
        self.marks = marks
        self.lookups = Lookups(env.clock, account)
        self.fleet = Fleet(env, account, marks)
        self.ports = Ports(env, account, marks)
        self.subports = Subports(env, self.ports)
        self.volumes = Volumes(env, account, marks)
        # So that the first servers of a large set do not wait for all its ports, and reads always find a thread.
        self.building = asyncio.Semaphore(THREADS // 2)


class Scopes:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self._threads = Threads("openstack", THREADS)
        self._accounts: dict[tuple[SecretRef, str], Account] = {}
        self._sites: dict[tuple[Account, Marks], Scope] = {}

    async def at(self, location: Location) -> Scope:
        """In the project that the Secret opens now. All that was known of another project is dropped."""
        account = self._account(location)
        try:
            await account.scope()
        except ScopeChanged:
            self._drop(account)
            await (account := self._account(location)).scope()
        if (key := (account, location.marks)) not in self._sites:
            self._sites[key] = Scope(self._env, *key)
        return self._sites[key]

    def _account(self, location: Location) -> Account:
        if (login := (location.secret, location.cloud)) not in self._accounts:
            self._accounts[login] = Account(self._env, self._threads, *login)
        return self._accounts[login]

    def _drop(self, account: Account) -> None:
        account.close()
        self._accounts = {login: each for login, each in self._accounts.items() if each is not account}
        self._sites = {key: site for key, site in self._sites.items() if site.account is not account}

    def close(self) -> None:
        for account in self._accounts.values():
            account.close()
        self._threads.close()
