"""Questions about a Machine as the API server gives it."""

from nodesmith.api import keys
from nodesmith.api.controlplane import MASTER_LABELS
from tests.support.cluster import name_of


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def is_master(machine):
    return MASTER_LABELS.items() <= machine["metadata"].get("labels", {}).items()


def set_of(machine):
    return machine["metadata"].get("labels", {}).get(keys.MACHINE_SET_LABEL)


def staying(machines):
    return [each for each in machines if not is_deleting(each)]


def pick(machines, which):
    """Return the "oldest" or the "newest" Machine, or None if there is none."""
    choose = min if which == "oldest" else max
    return choose(machines, key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each)), default=None)
