"""Which instances are a Machine's, and which of them its status follows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.provider import Environment, launch_token
from nodesmith.providers.aws import ownership, tags
from nodesmith.providers.aws.instance import Ec2Instance
from nodesmith.providers.aws.location import PROVIDER_ID
from nodesmith.specs.model import text_at


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a Machine knows of its instance, whichever controller launched it."""

    name: str
    cluster: str  # whose tag is looked for, which the Machine's label may have chosen
    this_cluster: str
    named_id: str | None  # in spec.providerID, which a copy of a Machine inherits
    recorded_id: str | None  # in providerStatus, which only a controller writes
    token: str
    deleting: bool
    vouched: Callable[[str], bool]  # whether the cluster vouches for a providerID

    @classmethod
    def of(cls, machine: Machine, cluster: str, env: Environment) -> Self:
        provider_id = PROVIDER_ID.fullmatch(machine.spec.provider_id)
        return cls(
            name=machine.name,
            cluster=cluster,
            this_cluster=env.cluster_id,
            named_id=provider_id["id"] if provider_id else None,
            recorded_id=text_at(machine.provider_status(), "instanceId"),
            token=launch_token(machine),
            deleting=machine.deleting,
            vouched=partial(env.vouches_for, machine),
        )

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.named_id, self.recorded_id))))

    def is_tagged(self, instance: Ec2Instance) -> bool:
        return ownership.owning_machine(instance.tags, self.cluster) == self.name

    def is_marked(self, instance: Ec2Instance) -> bool:
        """Say whether the instance bears this cluster's mark.

        Two clusters' tags settle nothing: an earlier release added its own to whatever it had adopted.
        """
        return ownership.owners(instance.tags) == {self.this_cluster} or instance.client_token == self.token

    def is_proven(self, instance: Ec2Instance) -> bool:
        """Say whether the instance may be changed."""
        return self.is_marked(instance) or self.vouched(instance.provider_id)

    def among(self, candidates: Iterable[Ec2Instance]) -> list[Ec2Instance]:
        """Of instances with the Machine's tags or ids, return those that it points at.

        The one to follow comes first.
        """
        return sorted(filter(self._covers, candidates), key=self._rank, reverse=True)

    def _covers(self, instance: Ec2Instance) -> bool:
        if instance.id == self.recorded_id or instance.client_token == self.token:
            return True
        if instance.id == self.named_id:
            # One that this cluster owns under another name is another Machine's.
            return instance.tags.get(tags.NAME) == self.name or self.this_cluster not in ownership.owners(instance.tags)
        # A namesake on its way out was an earlier Machine's, unless it is a duplicate that this deletion ended.
        return not instance.gone if self.deleting else instance.alive

    def _rank(self, instance: Ec2Instance) -> tuple[object, ...]:
        recorded = [instance.id == known for known in self.ids]
        running = instance.state == "running"
        return (
            self.is_proven(instance),
            instance.alive,
            not instance.gone,
            recorded,
            running,
            instance.launch_time,
            instance.id,
        )
