"""A Machine or a MachineSet, as the description of a Machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.findings import Finding, Severity
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.cloud.errors import NAME_FIELD, CloudError
from nodesmith.plugin import Plugin
from nodesmith.specs.fields import Field
from nodesmith.specs.model import text_at

KINDS = (MACHINES.kind, MACHINE_SETS.kind)
LONGEST_STEM = 58  # of a generated name, which then gets five random characters
SAMPLE_SUFFIX = "xxxxx"


@dataclass(frozen=True)
class MachineTemplateView:
    """Lets the same checks read a Machine and a MachineSet's template.

    Its fields report to `findings`. Nothing here needs the object to be well formed.
    """

    root: Field

    @classmethod
    def of(cls, body: Json) -> "MachineTemplateView":
        return cls(Field(body, (), []))

    @property
    def findings(self) -> list[Finding]:
        return self.root.findings

    @property
    def is_set(self) -> bool:
        return self.root["kind"].text == MACHINE_SETS.kind

    @property
    def machine(self) -> Field:
        return self.root["spec"]["template"] if self.is_set else self.root

    @property
    def provider_spec(self) -> Field:
        return self.machine["spec"]["providerSpec"]["value"]

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.machine["metadata"]["labels"].value or {})

    @property
    def cluster_label(self) -> Field:
        return self.machine["metadata"]["labels"][keys.CLUSTER_LABEL]

    @property
    def namespace(self) -> str:
        return self.root["metadata"]["namespace"].text or keys.DEFAULT_NAMESPACE

    @property
    def controlled(self) -> bool:
        return any(owner["controller"] for owner in self.root["metadata"]["ownerReferences"])

    @property
    def machine_name(self) -> str:
        """The Machine's name or, if that is yet to be generated, one like it."""
        name, prefix = self.root["metadata"]["name"].text, self.root["metadata"]["generateName"].text
        if self.is_set:
            name, prefix = "", f"{name or prefix + SAMPLE_SUFFIX}-"
        return name or prefix[:LONGEST_STEM] + SAMPLE_SUFFIX

    def plugin(self, plugins: Sequence[Plugin], platform: str) -> Plugin | None:
        """Choose the cloud as upstream does: by the cluster's platform, or failing that, by the spec's kind."""
        spec = self.provider_spec.value
        by_kind = (plugin for plugin in plugins if spec and plugin.recognises(spec))
        return next((plugin for plugin in plugins if plugin.name == platform), next(by_kind, None))

    def secret(self, field: str) -> tuple[str, str]:
        """Return the namespace and name that a field of the providerSpec refers to. The name may be empty."""
        spec = self.provider_spec.value
        return text_at(spec, field, "namespace") or self.namespace, text_at(spec, field, "name") or ""

    def stand_in(self, name: str, provider_spec: Json) -> Machine:
        """Return a Machine that has no instance, to ask a provider about."""
        metadata = {"name": name, "namespace": self.namespace, "uid": f"stand-in-{name}", "labels": self.labels}
        body = {"metadata": metadata, "spec": {"providerSpec": {"value": provider_spec}}}
        return MACHINES.decode(msgspec.json.encode(body))

    def report(self, severity: Severity, error: CloudError) -> None:
        """Report a provider's error on the field that it names, or else on the whole providerSpec."""
        if below := error.spec_path:
            self.provider_spec.at(below).report(severity, error.problem, error.hint)
        elif error.field == NAME_FIELD:
            self.root.at(NAME_FIELD).report(severity, error.problem, error.hint)
        else:
            self.provider_spec.report(severity, str(replace(error, hint="")), error.hint)
