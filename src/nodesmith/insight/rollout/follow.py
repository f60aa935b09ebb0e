"""`rollout status`: reads a policy again and again, until its rollout ends.

It polls, as each verdict needs reads in a known order: separate watches can lag behind each other by any time.
"""

import math
import uuid
from collections.abc import Callable
from dataclasses import replace

from nodesmith.api.core import SECRETS
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.api.policy import IMAGE_CHECK_ANNOTATION, POLICIES, Rollout
from nodesmith.clock import Clock
from nodesmith.controllers.state.sets import stand_in
from nodesmith.controllers.state.user_data import secret_of
from nodesmith.errors import UserError
from nodesmith.insight.leadership import Leadership, read_leadership
from nodesmith.insight.reader import Reader, reading
from nodesmith.insight.rollout.subject import missing, rollout_of
from nodesmith.insight.rollout.verdict import SecretVersion, Seen, State, Verdict, judge, remarks
from nodesmith.kube.client import connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.errors import ApiError, Forbidden, NotFound
from nodesmith.kube.meta import path_segment
from nodesmith.terminal import Target

POLL_SECONDS = 1
LEADER_SECONDS = 10  # between two looks at the Leases
IMAGE_SECONDS = 40  # for which a single look waits for nodesmith to ask the cloud
REFUSAL_SECONDS = 60  # an API server that has just started refuses for a while what it will then allow
DENIALS = (400, 403, 422)  # the default statuses of an admission webhook, of RBAC and of an admission policy


async def follow(
    target: Target, name: str, clock: Clock, say: Callable[[str], None], *, timeout: float = 0, watch: bool = True
) -> None:
    """Say each change of the rollout, and return once it is complete. Any other end raises UserError.

    A `timeout` of 0 is no limit. Without `watch`, only the first look counts.
    """
    async with reading(target, clock) as reader:
        follower = _Follower(reader, name, say)
        try:
            async with clock.timeout(timeout):
                verdict = await follower.run(watch=watch)
        except TimeoutError:
            raise UserError(f"timed out waiting for the rollout of {name}. {follower.standing}") from None
    if verdict.state is State.FAILED:
        raise UserError(verdict.line)
    if verdict.state is not State.COMPLETE:
        raise UserError(f"the rollout of {name} is not complete")


class _Follower:
    """Reads what a verdict needs, and says what has changed since the last read."""

    def __init__(self, reader: Reader, name: str, say: Callable[[str], None]) -> None:
        self._reader = reader
        self._clock = reader.clock
        self._name = name
        self._say = say
        self._line = ""  # the last that was said of the rollout
        self._leaderless = ""  # likewise, of why nothing acts
        self._notes_said = 0
        self._leadership = Leadership()
        self._leadership_read = -math.inf
        self._images_asked: float | None = None  # when nodesmith was asked to look for new images

    @property
    def standing(self) -> str:
        """What was last known."""
        return ". ".join(filter(None, (self._line, self._leaderless))) or "The cluster did not answer"

    async def run(self, *, watch: bool) -> Verdict:
        # A failure at the start more likely means a wrong flag or kubeconfig than an outage.
        for resource in (POLICIES, MACHINE_SETS):
            with self._reader.required(resource):
                path = resource.path(self._reader.target.namespace)
                await self._reader.client.request("GET", path, query={"limit": "1"})
        verdict = await self._look()
        while not verdict.final and (watch or self._expects_answer(verdict)):
            verdict = await self._look_until_answered()
        return verdict

    def _expects_answer(self, verdict: Verdict) -> bool:
        asked = self._images_asked
        return verdict.state is State.STALE and asked is not None and self._clock.monotonic() - asked < IMAGE_SECONDS

    async def _look_until_answered(self) -> Verdict:
        refused_since = math.inf
        while True:
            await self._clock.sleep(POLL_SECONDS)
            try:
                return await self._look()
            except ApiError as error:
                now = self._clock.monotonic()
                refused_since = min(refused_since, now) if error.status in (401, 403, 404) else math.inf
                if now - refused_since > REFUSAL_SECONDS:
                    raise
                self._tell(f"Cannot read the cluster, retrying: {error}")

    async def _look(self) -> Verdict:
        seen, rollout = await self._read()
        verdict = judge(seen)
        if verdict.final and rollout.user_data_changes == "Replace":  # a Secret can only overturn an ending
            seen = replace(seen, user_data=await self._user_data(seen.rolled))
            verdict = judge(seen)
        if verdict.final and rollout.image_changes == "Replace" and self._images_asked is None:
            seen = await self._ask_for_image_check(seen)
            verdict = judge(seen)
        if self._clock.monotonic() - self._leadership_read >= LEADER_SECONDS or (verdict.final and self._leaderless):
            self._leadership = await read_leadership(self._reader)
            self._leadership_read = self._clock.monotonic()
        self._report(seen, verdict)
        return verdict

    async def _read(self) -> tuple[Seen, Rollout]:
        reader, target = self._reader, self._reader.target
        policies = await reader.readable(POLICIES, target.namespace)
        policy = next((policy for policy in policies if policy.name == self._name), None)
        if policy is None:
            self._say_notes()  # it may exist, and be unreadable
            raise missing(target, self._name, policies)
        rollout = rollout_of(target, policy)
        return Seen(policy, policies, await reader.readable(MACHINE_SETS, target.namespace)), rollout

    async def _ask_for_image_check(self, seen: Seen) -> Seen:
        """Have nodesmith ask the cloud now, as its last answer may be minutes old. This is the command's only write."""
        target = self._reader.target
        patch = {"metadata": {"annotations": {IMAGE_CHECK_ANNOTATION: str(uuid.uuid4())}}}
        try:
            async with connect(load_credentials(target.kubeconfig, target.context), self._clock) as writer:
                asking = await writer.patch(POLICIES, target.namespace, self._name, patch)
            seen = replace(seen, policy=asking)
        except ApiError as error:
            if error.status not in DENIALS:
                raise
            self._reader.note(
                f"you are not allowed to patch {POLICIES.plural}, so the status may not reflect an image that was "
                f"published in the last 10 minutes: {error}"
            )
        self._images_asked = self._clock.monotonic()
        return seen

    async def _user_data(self, machine_sets: list[MachineSet]) -> dict[str, SecretVersion]:
        """Return the version of each set's user-data Secret, as far as the user may read them."""
        secrets = {each.name: ref for each in machine_sets if (ref := secret_of(stand_in(each)))}
        versions: dict[tuple[str, str], SecretVersion] = {}
        for namespace, name in sorted(set(secrets.values())):
            try:
                secret = await self._reader.client.get(SECRETS, path_segment(namespace), path_segment(name))
                version = secret.metadata.resource_version
            except NotFound:
                version = ""
            except Forbidden:
                self._reader.note(
                    f"you are not allowed to get the Secret {namespace}/{name}, so the status may not reflect its "
                    "latest change"
                )
                continue
            versions[namespace, name] = SecretVersion(name, version)
        return {set_name: versions[ref] for set_name, ref in secrets.items() if ref in versions}

    def _report(self, seen: Seen, verdict: Verdict) -> None:
        self._say_notes()
        # Where there has never been a Lease, a lone process may well be acting. Only a stale status casts doubt on it.
        blocker = self._leadership.blocker if verdict.state is State.STALE else self._leadership.halt
        leaderless = f"The rollout cannot progress: {blocker.message}" if blocker else ""
        if leaderless and leaderless != self._leaderless:
            self._say(leaderless)
        self._leaderless = leaderless
        if verdict.state is State.COMPLETE:
            for remark in remarks(seen):
                self._say(remark)
        if verdict.state is not State.FAILED:
            self._tell(verdict.line)

    def _say_notes(self) -> None:
        for note in self._reader.notes[self._notes_said :]:
            self._say(f"note: {note}")
        self._notes_said = len(self._reader.notes)

    def _tell(self, line: str) -> None:
        if line != self._line:
            self._say(line)
        self._line = line
