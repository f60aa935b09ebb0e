"""AdmissionReviews over HTTPS."""

import asyncio
import base64
import contextlib
import functools
import ssl
from collections.abc import AsyncIterator, Iterable
from typing import Protocol

import msgspec
import structlog
from aiohttp import web

from nodesmith.admission import gitops, template_view
from nodesmith.admission.review import Reviewer
from nodesmith.admission.specs import NO_VALUE, NoSpec
from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.admission.webhook.hooks import HOOKS, Hook
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.findings import Finding, Severity
from nodesmith.errors import UserError
from nodesmith.kube.meta import Json
from nodesmith.terminal import printable

log = structlog.get_logger()

LARGEST_REVIEW = 7 * 2**20  # two objects of 3 MiB
MOST_FINDINGS = 20
# Programs written for upstream compare this word for word.
NO_VALUE_VERDICT = f"providerSpec.value: Required value: {NO_VALUE}"


class Surroundings(Protocol):
    """What the webhooks need from the process that hosts them."""

    def reviewer(self) -> Reviewer:
        """Return a reviewer for the cluster as it is now."""

    async def advise(self, template: MachineTemplateView) -> None:
        """Add the warnings that take a look at the cluster or the cloud. It returns within seconds."""

    async def weigh_control_plane(self, body: Json, old: Json | None) -> list[Finding]:
        """Hold a ControlPlaneMachineSet against the Machines that there are."""


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    operation: str
    object: Json | None = None
    old_object: Json | None = None


class _Review(msgspec.Struct):
    request: _Request


@contextlib.asynccontextmanager
async def serving(surroundings: Surroundings, host: str, port: int, tls: ssl.SSLContext) -> AsyncIterator[None]:
    app = web.Application(client_max_size=LARGEST_REVIEW)
    app.add_routes(web.post(hook.path, functools.partial(_handle, hook, surroundings)) for hook in HOOKS)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            advice = "change --webhook-port or --webhook-host"
            raise UserError(f"cannot serve the webhooks on port {port} ({error.strerror}): {advice}") from error
        log.info("serving webhooks", port=port)
        yield
    finally:
        await runner.cleanup()


async def _handle(hook: Hook, surroundings: Surroundings, http: web.Request) -> web.Response:
    try:
        request = msgspec.json.decode(await http.read(), type=_Review).request
    except (msgspec.DecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
    if request.object is None:
        response: Json = {"allowed": True}
    elif request.object.get("kind") != hook.resource.kind:
        raise web.HTTPBadRequest(text=f"this path is for the kind {hook.resource.kind}")
    elif hook.mutating and request.operation == "CREATE":
        response = await _default(surroundings.reviewer(), request.object)
    elif hook.mutating:
        response = _keep_replicas(request.object, request.old_object or {})
    else:
        response = await _validate(surroundings, request.object, request.old_object)
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return web.json_response(review | {"response": {"uid": request.uid, **response}})


async def _default(reviewer: Reviewer, body: Json) -> Json:
    """Answer a mutating review.

    The API server applies the schema only after this, so the object may be of any shape.
    """
    # In a thread, so that a huge object does not keep the leader from renewing its Lease.
    stored, findings = await asyncio.to_thread(reviewer.default, body)
    response = _verdict(findings)
    if response["allowed"] and (patch := _patch(MachineTemplateView.of(body), MachineTemplateView.of(stored))):
        response |= _patching(patch)
    return response


def _keep_replicas(body: Json, old: Json) -> Json:
    """Answer the mutating review of a set's update."""
    patch = gitops.keeping_replicas(MachineTemplateView.of(body), MachineTemplateView.of(old))
    return {"allowed": True} | (_patching(patch) if patch else {})


def _patching(patch: list[Json]) -> Json:
    return {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(patch)).decode()}


async def _validate(surroundings: Surroundings, body: Json, old: Json | None) -> Json:
    if old is not None and _judged_part(body) == _judged_part(old):
        return {"allowed": True}
    findings = await asyncio.to_thread(surroundings.reviewer().validate, body, old)
    if body["kind"] in template_view.KINDS and not _errors(findings):
        template = MachineTemplateView.of(body)
        if old is None or MachineTemplateView.of(old).provider_spec.value != template.provider_spec.value:
            await surroundings.advise(template)
            told = {finding.path for finding in findings}
            findings += [finding for finding in template.findings if finding.path not in told]
    elif body["kind"] == CONTROL_PLANE_SETS.kind and not _errors(findings):
        findings += await surroundings.weigh_control_plane(body, old)
    return _verdict(findings)


def _judged_part(body: Json) -> list[object]:
    metadata = body.get("metadata", {})
    return [body.get("spec"), metadata.get("labels"), metadata.get("annotations")]


def _patch(before: MachineTemplateView, after: MachineTemplateView) -> list[Json]:
    parts = (
        (before.provider_spec, after.provider_spec),
        (before.root["metadata"]["labels"], after.root["metadata"]["labels"]),
        (before.root["metadata"]["ownerReferences"], after.root["metadata"]["ownerReferences"]),
    )
    return [
        {"op": "add", "path": "".join(f"/{step}" for step in new.path), "value": new.value}
        for old, new in parts
        if old.value != new.value
    ]


def _errors(findings: Iterable[Finding]) -> list[str]:
    errors = (finding for finding in findings if finding.severity is Severity.ERROR)
    return [NO_VALUE_VERDICT if isinstance(error, NoSpec) else str(error) for error in errors]


def _verdict(findings: list[Finding]) -> Json:
    errors = _errors(findings)[:MOST_FINDINGS]
    warnings = [str(finding) for finding in findings if finding.severity is not Severity.ERROR][:MOST_FINDINGS]
    # The API server drops a warning that holds a control character.
    response: Json = {"allowed": not errors, "warnings": [printable(text) for text in warnings]}
    if errors:
        message = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
        response["status"] = {"code": 403, "reason": "Forbidden", "message": printable(message)}
    return response
