"""One object, as the API server and the webhooks would judge its creation."""

import functools
from dataclasses import dataclass

from nodesmith.admission import template_view as blueprints
from nodesmith.admission.review import Reviewer
from nodesmith.admission.selectors import DNS_NAME, check_metadata, read_selector
from nodesmith.admission.typed_text import changed_text
from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.crds import definitions
from nodesmith.api.crds.schema import free_form, string_map
from nodesmith.api.duration import parse_duration
from nodesmith.api.findings import Severity, nearest
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.manifests import Manifest
from nodesmith.check.schema import conformed
from nodesmith.specs.fields import Field

METADATA = {
    "type": "object",
    "properties": {
        **{name: {"type": "string"} for name in ("name", "generateName", "namespace")},
        **{name: string_map("") for name in ("labels", "annotations")},
        "finalizers": {"type": "array", "items": {"type": "string"}},
        "ownerReferences": {"type": "array", "items": free_form("")},
    },
}
KIND_LIKENESS = 0.9


@dataclass(frozen=True)
class Checked:
    manifest: Manifest
    root: Field  # the object as it would be stored, and all that was found in it

    @property
    def kind(self) -> str:
        return self.root["kind"].text

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def namespace(self) -> str:
        return self.manifest.namespace or keys.DEFAULT_NAMESPACE

    @property
    def sound(self) -> bool:
        return all(finding.severity is Severity.WARNING for finding in self.root.findings)


@dataclass(frozen=True)
class _Kind:
    group: str
    api_version: str
    schema: Json


@functools.cache
def _kinds() -> dict[str, _Kind]:
    kinds = {}
    for spec in (definition["spec"] for definition in definitions()):
        version = spec["versions"][0]
        schema = version["schema"]["openAPIV3Schema"]
        schema["properties"]["metadata"] = METADATA
        kinds[spec["names"]["kind"]] = _Kind(spec["group"], f"{spec['group']}/{version['name']}", schema)
    return kinds


def check_object(manifest: Manifest, reviewer: Reviewer, stored: Json | None = None) -> Checked | None:
    """None for a kind that is not ours. Given the `stored` object, it is judged as an update of that."""
    if (kind := _intended_kind(manifest)) is None:
        return None
    written = Field(_as_new(manifest.body), (), [])
    written["kind"].one_of([kind])
    written["apiVersion"].one_of([_kinds()[kind].api_version])
    body = conformed(written, _kinds()[kind].schema)
    assert isinstance(body, dict)
    body["kind"] = kind

    findings = written.findings
    findings += changed_text(manifest, reviewer.plugins, reviewer.context.platform)
    if kind in blueprints.KINDS and stored is None:
        body, found = reviewer.default(body)
        findings += found
    findings += reviewer.validate(body, stored)
    root = Field(body, (), findings)
    _check_identity(root["metadata"])
    if kind == HEALTH_CHECKS.kind:
        _check_health_check(root["spec"])
    return Checked(manifest, root)


def _intended_kind(manifest: Manifest) -> str | None:
    """A near miss counts, or a mistyped object would pass as foreign. Cluster API's namesakes are no near miss."""
    group = manifest.api_version.strip().partition("/")[0]
    candidates = [name for name, kind in _kinds().items() if nearest(group, [kind.group], KIND_LIKENESS)]
    if manifest.kind in _kinds() and (candidates or "/" not in manifest.api_version):
        return manifest.kind
    return next((name for name in candidates if nearest(manifest.kind, [name], KIND_LIKENESS)), None)


def _as_new(body: Json) -> Json:
    body = {key: value for key, value in body.items() if key != "status"}
    if isinstance(metadata := body.get("metadata"), dict):
        body["metadata"] = {key: value for key, value in metadata.items() if key not in keys.SERVER_METADATA}
    return body


def _check_identity(metadata: Field) -> None:
    if not metadata["generateName"]:
        metadata["name"].require()
    if metadata["name"]:
        metadata["name"].matches(DNS_NAME.pattern, "lower-case letters and digits, with - and . between")
    if metadata["namespace"]:
        metadata["namespace"].matches(keys.NAMESPACE_NAME, "at most 63 lower-case letters and digits, with - between")
    check_metadata(metadata, Severity.ERROR)


def _check_health_check(spec: Field) -> None:
    read_selector(spec["selector"])
    # The schema's pattern lets through much that is no duration, such as 1d12h.
    for timeout in (spec["nodeStartupTimeout"], *(condition["timeout"] for condition in spec["unhealthyConditions"])):
        if timeout and ((seconds := parse_duration(timeout.text)) is None or seconds < 0):
            timeout.report(Severity.UNWORKABLE, f"{timeout.text!r} is not a duration, such as 300s or 10m")
