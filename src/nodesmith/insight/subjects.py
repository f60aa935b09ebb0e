"""Finding the object that a name on the command line means."""

from typing import Any

from nodesmith.api.findings import nearest
from nodesmith.errors import UserError
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Object

SHORT_NAMES = {"ms": "machineset", "no": "node", "mhc": "machinehealthcheck", "cpms": "controlplanemachineset"}


def _stores(survey: ClusterSnapshot) -> list[Informer[Any]]:
    return [survey.machines, survey.machine_sets, survey.nodes, survey.policies, survey.checks, survey.control_planes]


def resolve(survey: ClusterSnapshot, text: str) -> tuple[str, Object]:
    """NAME or KIND/NAME, as `kubectl get -o name` prints it. Gives the kind and the object."""
    written, _, name = text.strip().lower().rpartition("/")
    kind = SHORT_NAMES.get(written, written.partition(".")[0])
    stores = [each for each in _stores(survey) if kind in ("", each.resource.kind.lower(), each.resource.plural)]
    if not stores:
        kinds = ", ".join(each.resource.kind.lower() for each in _stores(survey))
        raise UserError(f"{written!r} is none of {kinds}")
    for store in stores:
        if found := store.get(name):
            return store.resource.kind, found
    # Tables shorten a Node's name to its first label.
    short = [node for node in survey.nodes if node.name.partition(".")[0] == name]
    if len(short) == 1 and survey.nodes in stores:
        return survey.nodes.resource.kind, short[0]
    what = stores[0].resource.kind if kind else "Machine, set, Node, policy or health check"
    hint = nearest(name, (each.name for store in stores for each in store)) or "; ".join(survey.reader.notes)
    raise UserError(f"there is no {what} {name!r} in {survey.namespace}: {hint or 'see `nodesmith status`'}")


def names(survey: ClusterSnapshot, *, qualified: bool) -> list[str]:
    found = ((store.resource.kind.lower(), each.name) for store in _stores(survey) for each in store)
    return sorted({f"{kind}/{name}" if qualified else name for kind, name in found})
