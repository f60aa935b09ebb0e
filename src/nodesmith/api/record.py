"""What nodesmith remembers about a Machine's instance, in `status.providerStatus.nodesmith`.

This is stored data: a later release must read every record that this one writes.
"""

from datetime import datetime
from enum import StrEnum

from nodesmith.kube.meta import Json, Struct

RECORD_KEY = "nodesmith"


class Existence(StrEnum):
    """What is known about whether the Machine has an instance."""

    UNKNOWN = "Unknown"  # deleted before the cloud was ever asked
    UNLAUNCHED = "Unlaunched"  # no instance was ever made
    IN_DOUBT = "InDoubt"  # a launch may have been sent, and no read has shown its instance yet
    SEEN = "Seen"
    GONE = "Gone"
    FOREIGN = "Foreign"  # the instance that the Machine points at is another Machine's, or not this cluster's


class Substitute(Struct, frozen=True):
    """What a MachinePolicy launches in place of what the spec says."""

    instance_type: str = ""  # empty: the spec's own
    on_demand: bool = False


class Shortage(StrEnum):
    """Says that the cloud had no capacity for the planned launch, and what follows."""

    REFUSED = "Refused"  # the next plan is for the policy's next option
    CLEARING = "Clearing"  # the same, once the instance that never started is removed


class Proof(Struct, frozen=True):
    """An instance that was shown to be a cluster's own. In any other cluster it proves nothing."""

    cluster: str
    instance: str  # its providerID
    other_cluster: str = ""  # the cluster whose mark it bore by mistake


class Record(Struct, frozen=True):
    """All that nodesmith needs to find a Machine's instance again, and never to launch a second."""

    existence: Existence
    provider: str = ""
    # Where the instance is or would be, so that no edit of the spec can hide it.
    location: dict[str, str] = {}
    # What the launch resolved. It is stored before anything is sent, and is fixed while a launch is in doubt.
    plan: Json | None = None
    # Counts the launches that certainly made no instance. With the UID, it gives the idempotency token.
    attempt: int = 0
    # The provider's notes on work under way, such as the id of a long-running operation.
    progress: dict[str, str] = {}
    # When a read first showed the instance, which is when its boot is timed from.
    seen_at: datetime | None = None
    # How the plan departs from the spec, and whether the cloud had no capacity for it. Both need a MachinePolicy.
    fallback: Substitute | None = None
    shortage: Shortage | None = None
    # The account in which the instance was seen or launched, and the credentials that opened it.
    account: str = ""
    credentials: str = ""
    # Kept because the evidence may go before the instance does, as a Node can.
    proof: Proof | None = None
    # The providerID of an instance that was left alone for lack of evidence. Its Node may yet join.
    unproven: str = ""
    # A keyed digest of the user data that the launch sent. Of any other instance, of the Secret when it was first seen.
    user_data: str = ""
