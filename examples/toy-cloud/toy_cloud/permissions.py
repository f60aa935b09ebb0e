"""Every call that nodesmith makes to the toy cloud. Each needs the permission of its own name."""

from collections.abc import Sequence

from nodesmith.cloud.permissions import DESTROY, INSTALL, MACHINES, Need, PermissionTable

CALLS = {
    MACHINES: ("GetAccount", "GetCatalogue", "ListServers", "GetServers", "CreateServer", "DeleteServer"),
    INSTALL: ("ListNetworks", "CreateNetwork"),
    DESTROY: ("ListNetworks", "DeleteNetwork"),
}


def _needs() -> list[Need]:
    needs = []
    for feature, calls in CALLS.items():
        needs += [Need(call, call, feature) for call in calls]
    return needs


def _render(needs: Sequence[Need], _installer: bool) -> str:
    return "\n".join(sorted({need.permission for need in needs}))


TABLE = PermissionTable(needs=_needs(), render=_render, how_to_apply="The toy cloud has no roles, so do nothing.")
