"""Defaults and verdicts for whole objects. The webhooks and `nodesmith check` both ask here."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from nodesmith.admission import gitops, template_view
from nodesmith.admission.autoscaling import check_cluster_autoscaler, check_machine_autoscaler
from nodesmith.admission.controlplane import TEMPLATE_PATH, sample_machines, validate_set, validate_set_change
from nodesmith.admission.holds import check_holds, check_startup_taints
from nodesmith.admission.machines import validate_change, validate_own_fields
from nodesmith.admission.owners import drop_old_owners
from nodesmith.admission.specs import report_no_spec, validate_spec, with_defaults
from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.api import keys
from nodesmith.api.autoscaling import CLUSTER_AUTOSCALERS, MACHINE_AUTOSCALERS, ClusterAutoscaler, MachineAutoscaler
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.core import Infrastructure, Json
from nodesmith.api.findings import Finding, Severity, nearest, without_echoes
from nodesmith.clock import Clock
from nodesmith.plugin import Plugin
from nodesmith.specs.fields import Field
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Context

KIND_LIKENESS = 0.9  # other providers' kinds end as ours do


def context_of(infrastructure: Infrastructure | None, cluster_id: str) -> Context:
    """Return the facts of the cluster that the rules go by. Infrastructure outranks the id that was given."""
    infrastructure = infrastructure or Infrastructure()
    status = infrastructure.status
    platform = str(status.platform_status.get("type") or status.platform).lower()
    return Context(
        cluster_id=status.infrastructure_name or cluster_id,
        platform=platform,
        platform_status=status.platform_status.get(platform) or {},
        platform_spec=infrastructure.spec.platform_spec,
        openshift=bool(status.infrastructure_name or platform),
    )


@dataclass(frozen=True)
class Reviewer:
    """Defaults and validates objects for one cluster.

    It takes objects whose values have the types of their CRD's schema, and changes none of them.
    """

    plugins: Sequence[Plugin]
    context: Context
    clock: Clock = field(default_factory=Clock)

    def plugin(self, template: MachineTemplateView) -> Plugin | None:
        return template.plugin(self.plugins, self.context.platform)

    def default(self, body: Json) -> tuple[Json, list[Finding]]:
        """Return a new Machine or MachineSet as it will be stored, with what was found on the way."""
        body = copy.deepcopy(body)
        template = MachineTemplateView.of(body)
        context, spec = self.context, template.provider_spec
        if not (template.is_set or template.cluster_label.given) and context.cluster_id:
            body.setdefault("metadata", {}).setdefault("labels", {})[keys.CLUSTER_LABEL] = context.cluster_id
        if plugin := self.plugin(template):
            # With no cluster, any id serves for the defaults that are named after it.
            context = replace(context, cluster_id=context.cluster_id or template.cluster_label.text or "cluster")
            controlled = template.controlled and not template.is_set
            if (stored := with_defaults(spec, plugin.load_rules(), context, controlled=controlled)) is not None:
                if gitops.is_tracked_set(template) and isinstance(spec.value, dict):
                    stored = gitops.as_written(spec.value, stored)
                template.machine["spec"]["providerSpec"].value["value"] = stored
        elif not (spec.given or context.platform):
            report_no_spec(spec, Severity.ERROR)
        drop_old_owners(template)
        return body, without_echoes(template.findings)

    def validate(self, body: Json, old: Json | None = None) -> list[Finding]:
        """Return an object's faults or, given `old`, those of its update.

        An update answers only for what it breaks, so that no stored fault can hold up a controller or a deletion.
        """
        findings = self._findings(body)
        if old is not None:
            inherited = set(self._findings(old) if findings else ())
            findings = [finding for finding in findings if finding not in inherited]
            if body["kind"] in template_view.KINDS:
                changed = MachineTemplateView.of(body)
                validate_change(changed, MachineTemplateView.of(old))
                findings += changed.findings
            elif body["kind"] == CONTROL_PLANE_SETS.kind:
                validate_set_change(Field(body, (), findings), Field(old, (), []))
        return without_echoes(findings)

    def control_plane_templates(self, root: Field) -> list[MachineTemplateView]:
        """Return a set's Machines as they would be stored, one for each domain. They report against its template."""
        stored = []
        for machine in sample_machines(root, self.plugins, self.context):
            body, found = self.default(machine)
            root.findings.extend(replace(finding, path=(*TEMPLATE_PATH, *finding.path)) for finding in found)
            stored.append(MachineTemplateView(Field(body, TEMPLATE_PATH, root.findings)))
        return stored

    def _findings(self, body: Json) -> list[Finding]:
        if body["kind"] == CONTROL_PLANE_SETS.kind:
            root = Field(body, (), [])
            validate_set(root, self.plugins, self.context)
            for template in self.control_plane_templates(root):
                self._template_findings(template)
            return root.findings
        if body["kind"] in template_view.KINDS:
            return self._template_findings(MachineTemplateView.of(body))
        read = {"metadata": {"name": text_at(body, "metadata", "name") or ""}, "spec": body.get("spec", {})}
        if body["kind"] == MACHINE_AUTOSCALERS.kind:
            return list(check_machine_autoscaler(msgspec.convert(read, MachineAutoscaler)))
        if body["kind"] == CLUSTER_AUTOSCALERS.kind:
            return list(check_cluster_autoscaler(msgspec.convert(read, ClusterAutoscaler)))
        return []

    def _template_findings(self, template: MachineTemplateView) -> list[Finding]:
        validate_own_fields(template, self.context)
        check_holds(template, self.clock.now())
        check_startup_taints(template.machine["spec"]["taints"])
        spec, kinds = template.provider_spec, [plugin.spec_kind for plugin in self.plugins]
        if plugin := self.plugin(template):
            validate_spec(template, plugin, self.context)
        elif self.context.platform not in ("", "none", "external"):
            pass  # another program's to judge
        elif not spec:
            report_no_spec(spec, Severity.UNWORKABLE if self.context.platform else Severity.ERROR)
        else:
            kind = text_at(spec.value, "kind") or ""
            choices, suggestion = ", ".join(kinds), nearest(kind, kinds, KIND_LIKENESS)
            if not (kind or self.context.platform):
                spec["kind"].refuse("is required where no Infrastructure names the cloud", f"write one of {choices}")
            elif self.context.platform or self.context.offline:  # it may be another program's
                spec["kind"].warn(f"{kind!r} is not one of {choices}, so the spec was not checked", suggestion)
            else:
                spec["kind"].refuse(f"{kind!r} is not one of {choices}", suggestion)
        return template.findings
