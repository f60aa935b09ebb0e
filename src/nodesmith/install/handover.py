"""Putting the cluster's login into its Secret. The login goes from memory to the cluster, and into no file."""

import base64
from typing import Any

from nodesmith.api.core import Json
from nodesmith.install import manifests
from nodesmith.install.api import NewCluster
from nodesmith.install.assembly import patiently
from nodesmith.install.builder import Builder
from nodesmith.install.errors import BootstrapError, ConfigurationError
from nodesmith.install.login import ClusterLogin, LoginChoice, SecretData
from nodesmith.install.options import CreateOptions
from nodesmith.install.progress import Progress

MINUTES = 10


async def check_login(builder: Builder[Any, Any], options: CreateOptions, progress: Progress) -> None:
    """Refuse, before anything is built, an install that could not give the cluster a login."""
    if login := _login(builder, options):
        description = await patiently(builder.env.clock, login.check)
        if options.dry_run:
            progress.plan(f"give the cluster {description}")


async def hand_over(
    builder: Builder[Any, Any], options: CreateOptions, cluster: NewCluster, progress: Progress
) -> None:
    """Bring the Secret into line with the options. The cluster is the only record of which login it uses."""
    login = _login(builder, options)
    if login is None:
        return
    await patiently(cluster.clock, builder.sign_in)
    held = await _read(cluster, login)
    handover = await patiently(cluster.clock, lambda: login.obtain(held, dry_run=options.dry_run))
    if handover.warning:
        progress.warn(handover.warning)
    if handover.data is None or handover.data.items() <= held.items():
        progress.say(f"the cluster keeps {handover.description}")
    elif options.dry_run:
        progress.plan(f"give the cluster {handover.description}")
    else:
        await _write(cluster, login, handover.data)
        replaced = ", in place of the login that it had" if held else ""
        progress.say(f"gave the cluster {handover.description}{replaced}")


def _login(builder: Builder[Any, Any], options: CreateOptions) -> ClusterLogin | None:
    """Return the source of the cluster's login. If it needs none, refuse the flags that name one."""
    distribution = builder.cluster.distribution
    login = builder.cluster_login(LoginChoice.of(options)) if distribution.needs_cloud_access else None
    if login is None and (options.cluster_credentials or options.copy_credentials):
        flag = "--copy-credentials" if options.copy_credentials else "--cluster-credentials"
        where = f"on {builder.platform_type}" if distribution.needs_cloud_access else f"with {distribution.title}"
        raise ConfigurationError(f"{flag} would have no effect {where}: leave it out")
    return login


async def _read(cluster: NewCluster, login: ClusterLogin) -> SecretData:
    namespace, name = login.secret
    found: Json = {}

    async def obstacle() -> None:
        found.update(await cluster.read(f"/api/v1/namespaces/{namespace}/secrets/{name}"))

    await cluster.until(f"the Secret {name} to be read", MINUTES, obstacle, BootstrapError)
    return {key: base64.b64decode(value) for key, value in (found.get("data") or {}).items()}


async def _write(cluster: NewCluster, login: ClusterLogin, data: SecretData) -> None:
    namespace, name = login.secret

    async def obstacle() -> None:
        await cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        await cluster.apply(manifests.secret(name, data, namespace))

    await cluster.until(f"the Secret {name} to be written", MINUTES, obstacle, BootstrapError)
