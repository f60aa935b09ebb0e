"""The CustomResourceDefinitions, for clusters that lack OpenShift's. Each kind has a module here."""

import json

from nodesmith.api.crds import (
    clusterautoscaler,
    controlplane,
    healthcheck,
    machine,
    machineautoscaler,
    machineset,
    policy,
)
from nodesmith.kube.meta import Json, Object, Resource

DEFINITIONS = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", Object)


def definitions() -> list[Json]:
    """Return the definitions of all kinds.

    They are new objects that share no part, so a caller may change them, or dump them as YAML without aliases.
    """
    kinds = (machine, machineset, healthcheck, machineautoscaler, clusterautoscaler, controlplane, policy)
    return list(json.loads(json.dumps([kind.DEFINITION for kind in kinds])))
