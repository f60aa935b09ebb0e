"""`-f`: puts the files into the copy, as `kubectl apply` would put them into the cluster."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from nodesmith.admission.review import Reviewer
from nodesmith.admission.user_data import misspelt_placeholder
from nodesmith.api import keys
from nodesmith.api.autoscaling import MACHINE_AUTOSCALERS
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.core import CONFIG_MAPS, SECRETS
from nodesmith.api.findings import Severity, without_echoes
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.manifests import Manifest, files_in, read_documents
from nodesmith.api.policy import POLICIES
from nodesmith.api.reasons import CommonReason
from nodesmith.check import is_kustomization, is_no_object
from nodesmith.check.objects import Checked, check_object
from nodesmith.differences import fields_between
from nodesmith.errors import UserError
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.plan.journal import Action, Journal, differences
from nodesmith.insight.plan.replica import Replica
from nodesmith.kube.errors import NotFound
from nodesmith.kube.meta import Json, Object, Resource, merge_patch, merged

APPLICABLE = {
    resource.kind: Resource(resource.api_version, resource.kind, resource.plural, Object)
    for resource in (MACHINES, MACHINE_SETS, HEALTH_CHECKS, MACHINE_AUTOSCALERS, POLICIES, CONTROL_PLANE_SETS)
}


def read_files(paths: Sequence[Path]) -> list[Manifest]:
    """Read the objects to apply. A folder may also hold files that are not meant as objects, as that of `init` does."""
    manifests = []
    for file in files_in(paths):
        for document in read_documents(file):
            # Skipping a kustomization in silence would hide that its patches are read as whole objects.
            is_stray = file not in paths and is_no_object(document.value) and not is_kustomization(document)
            if not is_stray:
                manifests += document.objects()
    return manifests


def namespace_for(manifests: Sequence[Manifest], given: str) -> str:
    """Return the plan's namespace. The files may name it, but as with kubectl, they may not contradict `-n`."""
    chosen = given
    for manifest in manifests:
        if manifest.kind not in APPLICABLE or not manifest.namespace:
            continue
        chosen = chosen or manifest.namespace
        if manifest.namespace != chosen:
            problem = f"is {manifest.namespace!r}, but the plan is for {chosen!r}: plan one namespace at a time"
            raise manifest.error(("metadata", "namespace"), problem)
    return chosen or keys.DEFAULT_NAMESPACE


def three_way(live: Json, written: Json) -> Json:
    """Return the object as `kubectl apply` would leave it.

    What the file has is set. What it had at the last apply, and has no more, is removed. The rest stays.
    """
    last: Json = {}
    with contextlib.suppress(msgspec.DecodeError):
        stored = live["metadata"].get("annotations", {}).get(keys.LAST_APPLIED_ANNOTATION, "{}")
        last = msgspec.json.decode(stored, type=Json)
    # kubectl records a file's labels as they were, but always leaves its own annotation in place.
    annotations = written["metadata"].get("annotations") or {}
    written = written | {"metadata": written["metadata"] | {"annotations": annotations}}
    return merged(merged(live, _removals(last, written)), written)


def _kept_fields(written: Json, applied: Json) -> str:
    """Return the names of the spec's fields that an apply keeps, although the file does not mention them."""
    return fields_between(merged({}, written).get("spec"), applied.get("spec"))


def _removals(last: Json, written: Json) -> Json:
    """Return the merge patch that removes what the file had at the last apply, and has no more."""
    removals: Json = dict.fromkeys(last.keys() - written.keys())
    for key, value in written.items():
        both_are_mappings = isinstance(value, dict) and isinstance(last.get(key), dict)
        if both_are_mappings and (inner := _removals(last[key], value)):
            removals[key] = inner
    return removals


class Applier:
    """Applies manifests to the copy, through the same defaults and checks as the webhooks."""

    def __init__(
        self, replica: Replica, namespace: str, reviewer: Reviewer, journal: Journal, note: Callable[[str], None]
    ) -> None:
        self._replica = replica
        self._namespace = namespace
        self._reviewer = reviewer
        self._journal = journal
        self._note = note
        self.failures: list[Blocker] = []  # what would be admitted, and cannot work

    async def apply(self, manifest: Manifest) -> None:
        """Create or update the object. Raises UserError for what the API server or the webhooks would refuse."""
        resource = APPLICABLE.get(manifest.kind)
        if resource is None or resource.api_version != manifest.api_version:
            self._leave_out(manifest)
            return
        if not manifest.name:
            raise manifest.missing("metadata", "name")
        try:
            live = self._replica.stored(resource, self._namespace, manifest.name)
        except NotFound:
            problem = f"the cluster does not serve {resource.qualified_name}, or you are not allowed to list them"
            raise manifest.error(("kind",), problem) from None
        metadata = {
            key: value for key, value in manifest.mapping("metadata").items() if key not in keys.SERVER_METADATA
        }
        written = manifest.body | {"metadata": metadata | {"namespace": self._namespace}}
        if live is None:
            body = self._admitted(manifest, written, None)
            created = await self._replica.create(resource, self._namespace, body)
            self._journal.add(Action.APPLY, resource.kind, created, "is new")
        else:
            await self._update(resource, manifest, written, live)

    def _leave_out(self, manifest: Manifest) -> None:
        if checked := check_object(manifest, self._reviewer):  # such as a misspelled kind
            self._judge(checked)
        if finding := misspelt_placeholder(manifest):
            self._fail(manifest, f"{manifest.where(*finding.path)}: {finding}")
        if manifest.kind not in (SECRETS.kind, CONFIG_MAPS.kind):
            self._note(f"{manifest.where()}: the plan does not cover {manifest.kind} {manifest.name}")

    async def _update(self, resource: Resource[Object], manifest: Manifest, written: Json, live: Json) -> None:
        manifest.mapping("metadata", "annotations")  # raises unless they are a mapping
        if manifest.mapping("metadata").get("resourceVersion") not in (None, live["metadata"]["resourceVersion"]):
            self._note(
                f"{manifest.where('metadata', 'resourceVersion')}: kubectl may refuse this stale resourceVersion"
            )
        applied = three_way(live, written)
        # An export is the whole object, so whoever took a field out of one meant to remove it.
        if "uid" in manifest.mapping("metadata") and (left := _kept_fields(written, applied)):
            self._note(
                f"{manifest.where('spec')}: the plan keeps {left}, as `kubectl apply` would, although this export of "
                "the object lacks it. To plan a removal, set the field to null"
            )
        body = self._admitted(manifest, applied, live)
        kept = {key: value for key, value in live["metadata"].items() if key in keys.SERVER_METADATA}
        body |= {"metadata": body["metadata"] | kept}
        updated = await self._replica.patch(resource, self._namespace, manifest.name, merge_patch(live, body))
        if details := differences(live, body):
            self._journal.add(Action.APPLY, resource.kind, updated, *details)

    def _admitted(self, manifest: Manifest, body: Json, live: Json | None) -> Json:
        """Return the body with the webhooks' defaults, if they would admit it."""
        checked = check_object(replace(manifest, body=body), self._reviewer, live)
        assert checked is not None
        self._judge(checked)
        return dict(checked.root.value)

    def _judge(self, checked: Checked) -> None:
        for finding in without_echoes(checked.root.findings):
            text = f"{checked.manifest.where(*finding.path)}: {finding}"
            if finding.severity is Severity.ERROR:
                raise UserError(text)
            if finding.severity is Severity.UNWORKABLE:
                self._fail(checked.manifest, text)
            else:
                self._note(text)

    def _fail(self, manifest: Manifest, message: str) -> None:
        reason = CommonReason.INVALID_SPEC
        self.failures.append(Blocker(kind=manifest.kind, name=manifest.name, reason=reason, message=message))
