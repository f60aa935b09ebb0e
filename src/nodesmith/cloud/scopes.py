"""Sharing a provider's clients and caches among its Machines.

An account is a client for one login, with its connections and rate limits. A scope is all that a provider keeps for
one place in an account, such as a zone's inventory and look-ups. Machines in the same place share one scope, which is
why a thousand of them cost a few cloud calls.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Generic, TypeVar

Login = TypeVar("Login", bound=Hashable)
Account = TypeVar("Account", bound=Hashable)
Scope = TypeVar("Scope")


class ScopeCache(Generic[Login, Account, Scope]):
    """Keeps one account for each login, and one scope for each place in an account. Both are made on first use.

    It closes nothing: the provider does that, since only it knows what its accounts share.
    """

    def __init__(self, open_account: Callable[[Login], Account]) -> None:
        self._open_account = open_account
        self._accounts: dict[Login, Account] = {}
        self._scopes: dict[tuple[Account, Hashable], Scope] = {}

    @property
    def accounts(self) -> Mapping[Login, Account]:
        """A copy of the accounts so far, which is safe to walk across an `await`."""
        return dict(self._accounts)

    def account(self, login: Login) -> Account:
        if login not in self._accounts:
            self._accounts[login] = self._open_account(login)
        return self._accounts[login]

    def scope(self, account: Account, place: Hashable, make: Callable[[], Scope]) -> Scope:
        key = account, place
        if key not in self._scopes:
            self._scopes[key] = make()
        return self._scopes[key]

    def forget(self, account: Account) -> None:
        """Drop an account with all its scopes. One that has since taken over its login stays."""
        self._accounts = {login: kept for login, kept in self._accounts.items() if kept is not account}
        self._scopes = {key: scope for key, scope in self._scopes.items() if key[0] is not account}
