"""Serves the admission webhooks. Standbys do too, so this shares nothing with the leader's controllers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import structlog

from nodesmith.admission.review import Reviewer, context_of
from nodesmith.admission.specs import check_type
from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.admission.webhook.issuer import IssuedCertificate
from nodesmith.admission.webhook.server import serving
from nodesmith.admission.webhook.tls import MountedCertificate, ServerTls
from nodesmith.api.core import DNSES, INFRASTRUCTURES
from nodesmith.api.findings import Finding
from nodesmith.clock import Clock
from nodesmith.cloud.egress import Egress
from nodesmith.cloud.errors import CloudError
from nodesmith.controllers.controlplane.preview import weigh
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.settings import Settings
from nodesmith.kube.client import Client
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Json
from nodesmith.operator.egress import EgressWatcher
from nodesmith.plugin import installed_plugins
from nodesmith.specs.rules import ON_ARM

log = structlog.get_logger()

CATALOGUE_PATIENCE = 3  # seconds, of the 5 that the API server waits
MOST_QUESTIONS = 16  # that wait for a catalogue at once


class Webhooks:
    """Gives the webhook server what it needs of the cluster. Implements `admission.webhook.server.Surroundings`."""

    def __init__(self, client: Client, clock: Clock, settings: Settings, has_infrastructure: bool) -> None:
        self._client = client
        self._clock = clock
        self._settings = settings
        self._plugins = installed_plugins()
        self._tasks = asyncio.TaskGroup()
        self._infrastructure = Informer(client, clock, INFRASTRUCTURES, name="cluster")
        self._dns = Informer(client, clock, DNSES, name="cluster")
        cluster = ClusterState(client, clock, settings.namespace)
        self._env = ClusterEnvironment(cluster, self._tasks, self._infrastructure, settings.cluster_id)
        self._has_infrastructure = has_infrastructure
        self._questions = 0

    async def serve_during(self, work: Callable[[], Awaitable[None]]) -> None:
        """Open the port, and only then begin the work: the first Machines that it makes are admitted like the rest."""
        settings, tls, egress = self._settings, ServerTls(), Egress()
        informers: list[Informer[Any]] = [self._env.secrets]
        try:
            async with egress.applied(), self._tasks:
                if self._has_infrastructure:
                    informers.append(self._infrastructure)
                    self._env.spawn(self._dns.run())  # an optional kind, and so never waited for
                    await EgressWatcher(self._client, self._clock, settings.namespace, egress, ()).start(self._tasks)
                for informer in informers:
                    self._env.spawn(informer.run())
                if settings.webhook_cert_dir:
                    self._env.spawn(MountedCertificate(tls, self._clock, settings.webhook_cert_dir).run())
                else:
                    issued = IssuedCertificate(tls, self._client, self._clock, settings.namespace)
                    self._env.spawn(issued.run())
                    await issued.ready.wait()
                for informer in informers:
                    await informer.synced.wait()
                async with serving(self, settings.webhook_host, settings.webhook_port, tls.context):
                    await work()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None  # a UserError must reach the command as itself
        finally:
            await self._env.close()

    def reviewer(self) -> Reviewer:
        dns = self._dns.get("cluster")
        context = replace(
            context_of(self._infrastructure.get("cluster"), self._settings.cluster_id),
            arm=ON_ARM,
            private=dns is not None and dns.spec.public_zone is None,
        )
        return Reviewer(self._plugins, context)

    async def weigh_control_plane(self, body: Json, old: Json | None) -> list[Finding]:
        if body["metadata"].get("namespace") != self._settings.namespace:
            return []
        return await weigh(self._client, self.reviewer(), self._clock.now(), body, old)

    async def advise(self, view: MachineTemplateView) -> None:
        plugin = self.reviewer().plugin(view)
        if not (plugin and view.provider_spec) or view.namespace != self._settings.namespace:
            return
        rules = plugin.load_rules()
        namespace, name = view.secret(rules.credentials_field)
        if name and namespace == view.namespace and self._env.secrets.get(name) is None:
            missing = f"the Secret {namespace}/{name} does not exist"
            view.provider_spec[rules.credentials_field].warn(missing, "create it")
            return
        # Nobody reads the warnings that a controller gets, and its set's were given already.
        if rules.type_field and not view.controlled and self._questions < MOST_QUESTIONS:
            answered = asyncio.Event()
            # It outlives a slow request, so that the catalogue is there for the next.
            self._env.spawn(self._ask_catalogue(view, rules.type_field, answered))
            await self._clock.wait(answered, CATALOGUE_PATIENCE)

    async def _ask_catalogue(self, view: MachineTemplateView, field: str, answered: asyncio.Event) -> None:
        self._questions += 1
        try:
            with contextlib.suppress(CloudError):  # a catalogue out of reach says nothing of the type
                machine = view.stand_in(view.machine_name, view.provider_spec.value)
                _, provider = await self._env.provider_for(machine)
                await check_type(view, field, provider, machine)
        except Exception:
            log.exception("cannot check a type", machine=view.machine_name)
        finally:
            self._questions -= 1
            answered.set()
