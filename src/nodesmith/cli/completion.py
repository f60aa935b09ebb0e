"""What a shell offers for a half-typed word. A cluster that cannot be read offers nothing, and says nothing."""

import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from typer import Context

from nodesmith.errors import UserError

if TYPE_CHECKING:
    from nodesmith.insight.reader import Reader

PATIENCE = 5  # seconds
ONE_WORD = re.compile(r"[\w./:@+-]+")  # bash splits what it is given, and globs it


def context_names(ctx: Context, incomplete: str) -> list[str]:
    import os

    import yaml
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigMerger

    paths = ctx.params.get("kubeconfig") or os.environ.get("KUBECONFIG") or "~/.kube/config"
    with contextlib.suppress(ConfigException, OSError, yaml.YAMLError, TypeError, KeyError, AttributeError):
        return _offered([context["name"] for context in KubeConfigMerger(paths).config["contexts"]], incomplete)
    return []


def object_names(ctx: Context, incomplete: str) -> list[str]:
    from nodesmith.insight.snapshot import ClusterSnapshot, subject_names

    async def names(reader: "Reader") -> list[str]:
        snapshot = ClusterSnapshot(reader)
        await snapshot.load()
        return subject_names(snapshot, qualified="/" in incomplete)

    return _offered(_from_cluster(ctx, names), incomplete)


def rollout_names(ctx: Context, incomplete: str) -> list[str]:
    """Offer the policies that have a rollout."""
    from nodesmith.api.policy import POLICIES

    kind, slash, _ = incomplete.rpartition("/")

    async def names(reader: "Reader") -> list[str]:
        policies = await reader.readable(POLICIES, reader.target.namespace)
        return [f"{kind}{slash}{policy.name}" for policy in policies if policy.spec.rollout]

    return _offered(_from_cluster(ctx, names), incomplete)


def _from_cluster(ctx: Context, names: Callable[["Reader"], Awaitable[list[str]]]) -> list[str]:
    import asyncio

    from nodesmith.api.keys import DEFAULT_NAMESPACE
    from nodesmith.cli.logs import log_errors_only
    from nodesmith.clock import Clock
    from nodesmith.insight.reader import reading
    from nodesmith.terminal import Target

    given = {key: ctx.params.get(key) or "" for key in ("namespace", "context", "kubeconfig")}
    target = Target(given["namespace"] or DEFAULT_NAMESPACE, given["context"], given["kubeconfig"])

    async def read() -> list[str]:
        async with asyncio.timeout(PATIENCE), reading(target, Clock()) as reader:
            return await names(reader)

    log_errors_only()
    with contextlib.suppress(UserError, TimeoutError):
        return asyncio.run(read())
    return []


def _offered(subject_names: list[str], incomplete: str) -> list[str]:
    return [name for name in subject_names if name.startswith(incomplete) and ONE_WORD.fullmatch(name)]
