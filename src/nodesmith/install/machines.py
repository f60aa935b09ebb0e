"""The bootstrap machine and the masters, launched by the provider's own code.

A machine's launch tokens are one sequence, the same in every run and directory. A token is left behind only once the
provider knows that it gives no instance, so a run that starts too early in the sequence reaches the live one.
"""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.record import RECORD_KEY
from nodesmith.clock import Clock
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, MissingInput, Transient
from nodesmith.cloud.installed import installer_uid
from nodesmith.cloud.provider import Instance, Stage, Waiting
from nodesmith.controllers.machine import decisions, reports, transitions
from nodesmith.controllers.machine.transitions import Fact, Planned, transition
from nodesmith.install.attempts import AttemptLog
from nodesmith.install.builder import InfraResource, Presence, machine_resource
from nodesmith.install.cluster import user_data_secret
from nodesmith.install.config.model import MASTER
from nodesmith.install.manifests import user_data_keys
from nodesmith.plugin import installed_plugins, plugin_for
from nodesmith.standalone import StandaloneEnvironment

MOST_FAILURES = 5  # of one machine in one run
MOST_REPLAYS = 50  # of earlier runs' failures, which only a directory that has no record of them meets

UserData = Callable[[], Awaitable[bytes]]


class InstallEnvironment(StandaloneEnvironment):
    """What the providers know of a cluster that is being installed.

    User data is kept by machine: those of one role share a Secret's name, but not always its content.
    """

    def __init__(self, clock: Clock, cluster_id: str) -> None:
        super().__init__(clock, cluster_id)
        self.user_data: dict[str, UserData] = {}
        self.due: dict[str, float] = {}  # when each machine's provider asked to be called again

    async def secret(self, namespace: str, name: str) -> Mapping[str, bytes] | None:
        """Return a Secret. The masters' is kept out of `secrets`, since those may be copied into the cluster."""
        return user_data_keys(b"{}") if name == user_data_secret(MASTER) else await super().secret(namespace, name)

    def wake(self, machine_name: str) -> None:
        self.due.pop(machine_name, None)

    async def render_user_data(self, machine: Machine, template: bytes) -> bytes:
        return await self.user_data[machine.name]() if machine.name in self.user_data else template


class Launch:
    """Does for one machine what the Machine controller would, with the record in memory.

    The record moves by the controller's own `transition`. What is decided here is when a run gives up, and what to do
    about the instances of earlier runs.
    """

    def __init__(self, env: InstallEnvironment, body: Json, platform: str, log: AttemptLog) -> None:
        self._env = env
        self._log = log
        self.name: str = body["metadata"]["name"]
        self._body = body | {"metadata": body["metadata"] | {"uid": installer_uid(self.name)}}
        self._record = transitions.unlaunched(log.reached(self.name))
        self._status: Json = {}
        self._plugin = plugin_for(self._machine, installed_plugins(), platform)
        self._provider = env.provider(self._plugin)
        self._started = self._maintained = False
        self._instance: Instance | None = None  # as the last read showed it
        self._tried = self._accepted = False  # whether this run sent the current token, and the cloud took it up
        self._has_begun = False  # whether the cloud took up any launch of this run
        self._passed = ""  # the providerID of the last ended instance that an earlier run left
        self._clearing = False  # an earlier run's failed instance is to be removed
        self._terminating = False  # and the provider has been told to
        self._failures = self._replays = 0
        self._verdict: CloudError | None = None  # why this run has given up

    def resource(self, needs: Sequence[str], *, maintain: bool = True) -> InfraResource:
        """Return the machine as a resource to build. A dry run must not `maintain`, which may change it."""
        self._maintained = not maintain
        return InfraResource(
            name=machine_resource(self.name), find=self._find, make=self._make, needs=needs, exists_alone=True
        )

    async def exists(self) -> bool:
        instance = await self._provider.find(self._machine)
        return instance is not None and instance.stage is not Stage.GONE

    async def is_to_be_replaced(self) -> bool:
        """Say whether it exists only as the instance of a failed launch, which this run will remove."""
        instance = await self._provider.find(self._machine)
        has_failed = instance is not None and instance.stage is Stage.LAUNCHING and instance.in_error
        return has_failed and self._log.is_unstarted(self.name)

    @property
    def _machine(self) -> Machine:
        status = {"providerStatus": self._status | {RECORD_KEY: self._record}}
        return MACHINES.decode(msgspec.json.encode(self._body | {"status": status}))

    async def _find(self) -> Presence:
        if self._clearing:
            return self._unfinished
        instance = self._instance = await self._provider.find(self._machine)
        if instance is None:
            return self._unfinished if self._record.plan is not None else Presence.ABSENT
        if not instance.marked:
            raise InvalidConfiguration(_unmarked(instance))
        if instance.stage is Stage.GONE:
            return await self._pass_over(instance)
        if instance.being_deleted:
            return Presence.BUSY
        if instance.stage is Stage.STARTED and not self._started:
            self._started = True
            self._log.note_start(self.name)
            self._env.wake(self.name)
        if instance.stage is Stage.STARTING:
            return Presence.BUSY
        return Presence.READY if self._started and self._maintained else self._unfinished

    async def _pass_over(self, ended: Instance) -> Presence:
        """Go on past an instance that has ended. Raises InvalidConfiguration unless an earlier run left it."""
        if self._tried or self._started or self._replays >= MOST_REPLAYS:
            raise InvalidConfiguration(f"the instance has ended ({ended.cause or ended.state})")
        self._replays += 1
        if ended.provider_id == self._passed:  # it is found by its name, which the next one needs
            self._condemn(ended, ended.cause or ended.state)
            return self._unfinished
        # It is an earlier run's. The cloud would go on answering that token with it.
        self._passed = ended.provider_id
        self._next_attempt()
        return await self._find()

    @property
    def _unfinished(self) -> Presence:
        """UNFINISHED once the provider is due another call. A launch may have many steps, and is safe to repeat."""
        is_due = self._env.clock.monotonic() >= self._env.due.get(self.name, -math.inf)
        return Presence.UNFINISHED if is_due else Presence.BUSY

    async def _make(self) -> None:
        self._env.due[self.name] = -math.inf
        if self._started:
            self._maintained = self._note(await self._provider.maintain(self._machine)) is None
            return
        if self._verdict:
            raise self._verdict
        if self._clearing:
            await self._clear()
            return
        if self._record.plan is None:
            plan, location = await self._provider.plan(self._machine), await self._provider.locate(self._machine)
            planned = Planned(provider=self._plugin.name, location=location, plan=plan)
            self._record, _ = transition(self._record, planned)
        await self._launch()

    async def _launch(self) -> None:
        self._log.note_attempt(self.name, self._record.attempt)
        if self._instance is None:
            self._log.note_launch(self.name)
        self._tried = True
        try:
            self._note(await self._provider.launch(self._machine))
        except CloudError as error:
            if error.ends_attempt and self._goes_on_after(error):
                raise Transient(str(error), code=error.code) from error
            raise
        self._accepted = self._has_begun = True

    def _goes_on_after(self, error: CloudError) -> bool:
        """Prepare the next attempt, and return whether this run is to make it."""
        leftover = None if self._has_begun or self._failures else self._instance
        if leftover and leftover.stage is Stage.LAUNCHING and isinstance(error, InvalidConfiguration):
            # The provider keeps it to show its fault, which the user has seen and may have put right.
            self._condemn(leftover, str(error))
            self._failures = 1
            return True
        if isinstance(error, InvalidConfiguration | MissingInput):
            self._failures += 1
        elif not isinstance(error, Transient):  # which only says that the token is spent
            if self._accepted:
                self._failures += 1
            else:  # a failure that is there at the first call is the cloud repeating its answer to an earlier run
                self._replays += 1
        self._next_attempt()
        self._log.note_attempt(self.name, self._record.attempt)
        if self._failures >= MOST_FAILURES or self._replays >= MOST_REPLAYS:
            self._verdict = error
        return self._verdict is None

    def _condemn(self, instance: Instance, cause: str) -> None:
        """Have a failed instance removed, if the log shows that it never started.

        A master that fails after years reads as one that never started, so the cloud's word is not enough.
        """
        if not self._log.is_unstarted(self.name):
            raise InvalidConfiguration(
                f"{instance.provider_id} has failed ({cause}), and is left alone since it may hold data: "
                "repair it, or delete it"
            )
        self._clearing = True

    async def _clear(self) -> None:
        """Take the next step of removing a failed instance, as a deletion of its Machine would."""
        leaving = decisions.as_deleted(self._machine, self._env.clock.now())
        instance = await self._provider.find(leaving)
        if instance and not instance.marked:
            raise InvalidConfiguration(_unmarked(instance))
        if instance and instance.stage in (Stage.STARTING, Stage.STARTED) and not self._terminating:
            self._clearing = False  # it has been repaired meanwhile
            return
        self._terminating = True
        if self._note(await self._provider.terminate(leaving, instance)) is None:
            self._clearing, self._terminating, self._status = False, False, {}
            self._next_attempt()

    def _next_attempt(self) -> None:
        self._record, _ = transition(self._record, Fact.TOKEN_SPENT)
        self._tried = self._accepted = False

    def _note(self, waiting: Waiting | None) -> Waiting | None:
        """Keep what the provider has answered, as the controller would store it, and return the answer."""
        if waiting:
            if self.name in self._env.due:  # or it was woken during the call
                self._env.due[self.name] = self._env.clock.monotonic() + waiting.recheck
            self._status |= waiting.status
            self._record = reports.with_progress(self._record, waiting)
        return waiting


def _unmarked(instance: Instance) -> str:
    return f"{instance.provider_id} has this name, and lacks this cluster's mark: remove it"
