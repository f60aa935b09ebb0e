"""Notes in each Machine's record which user data its instance got, so that a policy can tell when that has changed."""

import base64
import secrets

import structlog
from msgspec.structs import replace

from nodesmith.api.core import SECRETS, Secret
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.reasons import MachineEvent
from nodesmith.api.record import Record
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, MissingInput
from nodesmith.cloud.provider import Waiting
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.user_data import KEY_BYTES, KEY_FIELD, KEY_SECRET, DigestKey, user_data_of
from nodesmith.kube.errors import ApiError, Forbidden

log = structlog.get_logger()

TRY_KEY_AGAIN = 60
UNNOTICED = "changes to user data go unnoticed"


class UserDataNotes:
    """Supplies the digests. The writes that a launch makes anyway store them, and no launch waits for one."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self._key = DigestKey.held_in(env.secrets.get(KEY_SECRET))
        self._key_tries = Cache[None, None](cluster.clock, TRY_KEY_AGAIN)
        self._warned = False
        # All of these are by the Machine's name.
        self._unsent: set[str] = set()  # no request of its plan has carried user data yet
        self._read: dict[str, str] = {}  # the digest of what its provider read last
        self._lacking: dict[str, str] = {}  # the name of the Secret for which its instance has no digest
        self._unvisited: set[str] = set()  # it had an instance but no digest when this key came into use
        self._expect_visits()
        env.on_user_data_read.append(self._note_read)
        env.on_machine_gone(self._forget)
        env.secrets.on_change(self._secret_changed)

    async def for_plan(self, machine: Machine) -> str:
        """Return the digest to store with a new plan."""
        self._unsent.add(machine.name)
        return await self._digest(machine)

    def before_launch(self, machine: Machine) -> None:
        self._read.pop(machine.name, None)

    def after_launch(self, machine: Machine, record: Record, answer: Waiting | CloudError) -> Record:
        """Return the record with the digest of what the provider has read, which may be newer than the plan's.

        The cloud takes a repeated request for the first one, so the digest stays once any may have arrived. If none
        did, the Machine is replaced once without need, which is better than being left on old user data unnoticed.
        """
        digest = self._read.pop(machine.name, None)
        if digest is None or machine.name not in self._unsent:
            return record
        may_have_sent = answer.may_have_acted if isinstance(answer, CloudError) else not answer.preparing
        if may_have_sent:
            self._unsent.discard(machine.name)
        return replace(record, user_data=digest)

    async def for_instance(self, machine: Machine, record: Record) -> Record:
        """Return the record of a Machine that has an instance. With no digest, it is taken to have today's user data.

        It was adopted, or launched by an earlier release, or the key of its digest is lost.
        """
        self._unsent.discard(machine.name)
        if self._key and self._key.made(record.user_data):
            return record
        if digest := await self._digest(machine):
            self._lacking.pop(machine.name, None)
            return replace(record, user_data=digest)
        if user_data := user_data_of(machine, self._env.platform):
            self._lacking[machine.name] = user_data.secret.name
        return record

    def visited(self, name: str) -> None:
        """Note that a reconcile of the Machine has ended, and so has stored a digest if there is one to be had."""
        self._unvisited.discard(name)
        if not self._unvisited:
            self._env.set_user_data_noted(noted=True)

    def _expect_visits(self) -> None:
        """Have the policies wait until the Machines have digests, or a change in the meantime would be missed."""
        self._unvisited = {machine.name for machine in self._cluster.machines if self._is_owed_digest(machine)}
        self._env.set_user_data_noted(noted=not self._unvisited)

    def _is_owed_digest(self, machine: Machine) -> bool:
        record = machine.record()
        if not machine.provisioned or machine.failed or (record and self._key and self._key.made(record.user_data)):
            return False
        return user_data_of(machine, self._env.platform) is not None

    def _forget(self, name: str) -> None:
        self._unsent.discard(name)
        self._read.pop(name, None)
        self._lacking.pop(name, None)

    def _secret_changed(self, old: Secret | None, new: Secret | None) -> None:
        changed = new or old
        assert changed is not None
        if changed.name != KEY_SECRET:
            woken = {name for name, secret in self._lacking.items() if secret == changed.name}
        elif (key := DigestKey.held_in(new)) != self._key:
            self._key = key
            self._key_tries.clear()
            self._expect_visits()
            woken = self._unvisited
        else:
            return
        for name in woken:
            self._env.wake(name)

    async def _note_read(self, machine: Machine) -> None:
        if machine.name in self._unsent:
            self._read[machine.name] = await self._digest(machine)

    async def _digest(self, machine: Machine) -> str:
        """Return the digest of the Machine's user data as it is now, or nothing if it or the key is not to be had."""
        if (user_data := user_data_of(machine, self._env.platform)) is None:
            return ""
        try:
            secret = (await self._env.secret_store(*user_data.secret)).get(user_data.secret.name)
        except MissingInput:
            return ""
        if secret and self._key is None:
            await self._key_tries.get(None, lambda: self._make_key(machine))
        return self._key.digest(user_data, secret) if self._key else ""

    async def _make_key(self, machine: Machine) -> None:
        where = f"the Secret {self._cluster.namespace}/{KEY_SECRET}"
        if self._env.secrets.get(KEY_SECRET):
            self._warn(
                machine, MachineEvent.FAILED_UPDATE, f"{where} has no {KEY_FIELD} of {KEY_BYTES} bytes: delete it"
            )
            return
        try:
            await self._create_key()
        except Forbidden as error:
            if not error.in_terminating_namespace:
                self._warn(machine, MachineEvent.PERMISSION_MISSING, f"grant nodesmith create and patch on {where}")
        except ApiError as error:
            log.warning("cannot create the key of user data's digests; retrying", name=KEY_SECRET, status=error.status)

    async def _create_key(self) -> None:
        key = base64.b64encode(secrets.token_bytes(KEY_BYTES)).decode()
        # Being immutable, a key that the watch has yet to show cannot be overwritten.
        body = {"metadata": {"name": KEY_SECRET}, "immutable": True, "data": {KEY_FIELD: key}}
        try:
            self._env.secrets.absorb(await self._cluster.client.apply(SECRETS, self._cluster.namespace, body))
        except Forbidden:  # a Role that does not name this Secret may still allow creating any
            await self._env.secrets.create(body)

    def _warn(self, machine: Machine, reason: MachineEvent, advice: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning(UNNOTICED, advice=advice)
            self._cluster.events.warning(MACHINES, machine, reason, f"{UNNOTICED}: {advice}")
