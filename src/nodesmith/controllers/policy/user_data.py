"""Follows the user-data Secret of each set under a rollout."""

from collections.abc import Callable

from nodesmith.api.core import Secret
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.cloud.errors import MissingInput
from nodesmith.cloud.inputs import USER_DATA_KEY, SecretRef
from nodesmith.controllers.policy.inputs import Input
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.sets import stand_in
from nodesmith.controllers.state.user_data import KEY_SECRET, DigestKey, UserData, secret_of, user_data_of
from nodesmith.kube.queue import Outcome, Retry, WorkQueue
from nodesmith.kube.store import Store


class UserDataSource:
    """Compares a set's Secret with the digests that the Machine controller has noted. It writes nothing."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._namespace = cluster.namespace
        self._env = env
        self.on_change: list[Callable[[str], None]] = []
        self._followed: dict[str, SecretRef] = {}  # by the set's UID
        self._elsewhere: dict[SecretRef, Store[Secret] | None] = {}  # in other namespaces; None if it cannot be read
        self._queue = WorkQueue("user-data", self._watch_elsewhere, cluster.clock, workers=2)
        env.secrets.on_change(self._secret_changed)
        env.on_user_data_noted.append(self._notify)
        cluster.machine_sets.on_change(self._set_changed)

    def current(self, machine_set: MachineSet, /) -> Input:
        if (user_data := user_data_of(stand_in(machine_set), self._env.platform)) is None:
            self._followed.pop(machine_set.uid, None)
            return Input()
        ref = self._followed[machine_set.uid] = user_data.secret
        if ref.namespace != self._namespace and ref not in self._elsewhere:
            self._queue.add(machine_set.uid)
            return Input(pending=True)
        store = self._env.secrets if ref.namespace == self._namespace else self._elsewhere[ref]
        if secret := store.get(ref.name) if store else None:
            return self._input(user_data, secret)
        return Input(unknown=f"the Secret {ref.namespace}/{ref.name} {'is missing' if store else 'cannot be read'}")

    async def run(self) -> None:
        await self._queue.run()

    def _input(self, user_data: UserData, secret: Secret) -> Input:
        observed, pending = secret.metadata.resource_version, not self._env.user_data_noted
        key = DigestKey.held_in(self._env.secrets.get(KEY_SECRET))
        if key is None:
            return Input(observed=observed, pending=pending, unknown=f"there is no key in the Secret {KEY_SECRET}")
        if not (digest := key.digest(user_data, secret)):
            return Input(observed=observed, pending=pending, unknown=f"the Secret {secret.name} has no {USER_DATA_KEY}")

        def differs(machine: Machine) -> bool:
            # A Machine that names another Secret differs from the template, and that has its own setting.
            return key.got_other(machine, digest) and secret_of(machine, self._env.platform) == user_data.secret

        return Input(digest, differs, observed, pending)

    async def _watch_elsewhere(self, set_uid: str) -> Outcome:
        ref = self._followed.get(set_uid)
        if ref is None or ref.namespace == self._namespace or self._elsewhere.get(ref):
            return None
        try:
            store = await self._env.secret_store(*ref)
        except MissingInput:  # the set's launches report that
            if ref not in self._elsewhere:
                self._elsewhere[ref] = None
                self._notify(ref)
            return Retry()
        if not self._elsewhere.get(ref):
            self._elsewhere[ref] = store
            store.on_change(self._secret_changed)
            self._notify(ref)
        return None

    def _secret_changed(self, old: Secret | None, new: Secret | None) -> None:
        # Even a new label counts, since the policy's status says which resource version it describes.
        if secret := new or old:
            self._notify(None if secret.name == KEY_SECRET else SecretRef(secret.namespace, secret.name))

    def _set_changed(self, old: MachineSet | None, new: MachineSet | None) -> None:
        if old and new is None:
            self._followed.pop(old.uid, None)

    def _notify(self, only: SecretRef | None = None) -> None:
        """Tell of the sets that use this Secret, or of all."""
        for set_uid in [uid for uid, ref in self._followed.items() if only in (None, ref)]:
            for notify in self.on_change:
                notify(set_uid)
