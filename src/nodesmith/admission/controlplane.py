"""The rules for a ControlPlaneMachineSet. Its template is also judged as a Machine, in each failure domain."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from nodesmith.admission.placement import DomainPlacement, placement_of
from nodesmith.admission.selectors import check_metadata, read_selector
from nodesmith.api import keys
from nodesmith.api.controlplane import ACTIVE, MACHINE_TYPE, MASTER_LABELS, NAME, MachineTemplate
from nodesmith.api.core import Json
from nodesmith.api.crds.controlplane import DOMAIN_FIELDS
from nodesmith.api.findings import Severity
from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.plugin import Plugin, plugin_of_spec
from nodesmith.specs.failure_domains import check_union, text_of
from nodesmith.specs.fields import Field
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Context, FailureDomains

TEMPLATE_PATH = ("spec", "template", MACHINE_TYPE)


def template_of(root: Field) -> Field:
    return root["spec"]["template"][MACHINE_TYPE]


def validate_set(root: Field, plugins: Sequence[Plugin], context: Context) -> None:
    """Judge a set by itself. The CRD's own CEL rules are repeated here, for `nodesmith check`."""
    if (name := root["metadata"]["name"]).text != NAME:
        name.refuse(f"must be {NAME}", "a cluster has one ControlPlaneMachineSet")
    if not (template := template_of(root)).given:
        template.require()
        return
    _labels(root["spec"]["selector"], template["metadata"])
    _validate_domains(template["failureDomains"], plugins)
    if template["spec"]["providerID"]:
        template["spec"]["providerID"].warn("is ignored, as each Machine gets its own", "remove it")
    if placement := _placement(root, plugins, context):
        has_domains = placement.domains != [{}]
        placement.rules.control_plane.validate(template["spec"]["providerSpec"]["value"], has_domains)


def validate_set_change(new: Field, old: Field) -> None:
    state = new["spec"]["state"]
    activated = state.text == ACTIVE and old["spec"]["state"].text != ACTIVE
    if new["metadata"]["deletionTimestamp"] and activated:
        state.refuse("a set that is being deleted cannot be activated")


def sample_machines(root: Field, plugins: Sequence[Plugin], context: Context) -> list[Json]:
    """Return a Machine for each domain. A field has the same path in them as below the template."""
    template, placement = template_of(root), _placement(root.apart(), plugins, context)
    cluster = template["metadata"]["labels"][keys.CLUSTER_LABEL].text
    prefix = root["spec"]["machineNamePrefix"].text or f"{cluster}-master"
    name = f"{prefix}-xxxxx-0"
    metadata = {"name": name, "namespace": root["metadata"]["namespace"].text, **(template["metadata"].value or {})}
    header = {"apiVersion": MACHINES.api_version, "kind": MACHINES.kind, "metadata": metadata}
    specs = placement.specs if placement else []
    return [header | {"spec": template["spec"].value | {"providerSpec": {"value": spec}}} for spec in specs]


def validate_against(
    root: Field, masters: Sequence[Json], plugins: Sequence[Plugin], context: Context, severity: Severity
) -> None:
    """Require a new set to describe the control plane as it is, or activating it would move Machines unasked."""
    replicas = root["spec"]["replicas"]
    if root["spec"]["state"].text == ACTIVE and (wanted := replicas.number or 3) != len(masters):
        message = f"is {wanted}, but the control plane has {len(masters)} Machines"
        replicas.report(severity, message, "create the Machines first, or the set as Inactive")
    if (placement := _placement(root.apart(), plugins, context)) is None:
        return
    field, load = template_of(root)["failureDomains"], Counter[int]()
    in_effect = placement
    if not placement.domains[0]:  # without a list, the template's own placement is the one domain
        in_effect = replace(placement, domains=[placement.domain_of(placement.specs[0]), *placement.domains[1:]])
    for machine in masters:
        spec = Field(machine, (), [])["spec"]["providerSpec"]["value"].value or {}
        if (position := in_effect.position_of(spec)) is None:
            name, domain = text_at(machine, "metadata", "name"), text_of(placement.domain_of(spec))
            message = f"lacks {domain}, where Machine {name} is"
            field.report(severity, message, "list it, and remove it later to move the Machine")
        else:
            load[position] += 1
    unused = [text_of(domain) for position, domain in enumerate(placement.domains) if not load[position]]
    if unused and max(load.values(), default=0) > 1:
        message = f"no Machine is in {', '.join(unused)}, while others share a domain"
        field.report(severity, message, "list those in use, and add more later to spread the Machines")


def _placement(root: Field, plugins: Sequence[Plugin], context: Context) -> DomainPlacement | None:
    """Spread the template over its domains, or report why that cannot be done and return None."""
    template = template_of(root)
    domains, spec = template["failureDomains"], template["spec"]["providerSpec"]["value"]
    if not spec:
        spec.require()
        return None
    names: list[Field] = []
    for listed, failure_domains in _lists(domains, plugins):
        if failure_domains.named:
            names += [domain["name"] for domain in listed]
    if not all(names):
        return None  # it breaks the schema, and that is reported first
    try:
        return placement_of(msgspec.convert(template.value, MachineTemplate), plugins, context)
    except InvalidConfiguration as error:
        if plugin_of_spec(spec.value, plugins, context.platform) is None:
            spec.report(Severity.UNWORKABLE, str(error))
        elif names and context.offline and not context.platform_spec:
            domains.warn("are Infrastructure's, so the providerSpec was not checked", "add that object to the files")
        else:
            domains.refuse(str(error))
        return None


def _labels(source: Field, metadata: Field) -> None:
    labels = metadata["labels"]
    check_metadata(metadata, Severity.ERROR)
    labels[keys.CLUSTER_LABEL].require()
    for key, value in MASTER_LABELS.items():
        if labels[key].text != value:
            labels[key].refuse(f"must be {value}")
    if (selector := read_selector(source)) is None:
        return
    if selector.empty:
        source.report(
            Severity.UNWORKABLE, "is empty, and would take the workers too", "copy the template's labels here"
        )
    elif not selector.matches(labels.value or {}):
        labels.refuse("`selector` does not match template `labels`", f"they must satisfy {selector}")


def _validate_domains(domains: Field, plugins: Sequence[Plugin]) -> None:
    check_union(domains, "platform", DOMAIN_FIELDS)
    for listed, failure_domains in _lists(domains, plugins):
        failure_domains.validate(listed)


def _lists(domains: Field, plugins: Sequence[Plugin]) -> Iterator[tuple[Field, FailureDomains]]:
    """Yield each cloud's list of domains that is given, with what they mean. A valid set has at most one."""
    for plugin in plugins:
        listed = domains[plugin.name]
        if listed and (failure_domains := plugin.load_rules().control_plane.failure_domains):
            yield listed, failure_domains
