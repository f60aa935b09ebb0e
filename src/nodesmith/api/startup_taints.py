"""Startup taints: those that a Node begins with, and that an agent removes once the Node can take pods."""

from collections.abc import Collection
from enum import StrEnum

from nodesmith.api.core import Node

WELL_KNOWN_KEYS = ("node.cloudprovider.kubernetes.io/uninitialized",)
WELL_KNOWN_PREFIXES = ("startup-taint.cluster-autoscaler.kubernetes.io/",)
WELL_KNOWN_SUFFIXES = ("/agent-not-ready",)


class StartupReason(StrEnum):
    """Why a Machine's `NodeStarted` is False although its Node has been Ready."""

    STARTUP_TAINT = "StartupTaint"


def is_startup_taint(key: str, named: Collection[str] = ()) -> bool:
    """Tell whether a taint's key is a well-known startup taint's, or among those that a policy has `named`."""
    well_known = key in WELL_KNOWN_KEYS or key.startswith(WELL_KNOWN_PREFIXES) or key.endswith(WELL_KNOWN_SUFFIXES)
    return well_known or key in named


def startup_taints_on(node: Node, named: Collection[str] = ()) -> list[str]:
    """Return the keys of the startup taints that the Node still has."""
    return [taint.key for taint in node.spec.taints if is_startup_taint(taint.key, named)]
