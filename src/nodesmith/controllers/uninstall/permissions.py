"""Lists what the removal guard and the copy of the credentials ask of the API server."""

from nodesmith.api.machine import MACHINES
from nodesmith.controllers.uninstall.decisions import COPY_NAME
from nodesmith.controllers.uninstall.policies import ADMISSION_POLICIES, BINDINGS, standing_name
from nodesmith.kube.permission import Permission

KEEP = ("get", "create", "patch", "delete")


def guard_permissions(namespace: str) -> list[Permission]:
    name = standing_name(namespace)
    return [
        *(Permission(kind.group, kind.plural, KEEP, name=name) for kind in (ADMISSION_POLICIES, BINDINGS)),
        Permission(MACHINES.group, "machines", ("get",)),  # whoever writes a policy must be able to read its params
    ]


def copy_permissions(namespace: str) -> list[Permission]:
    return [
        Permission("", "secrets", KEEP, namespace, COPY_NAME),
        Permission("", "namespaces", ("get",), namespace),
    ]
