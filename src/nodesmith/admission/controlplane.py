"""The rules for a ControlPlaneMachineSet. Its template is also judged as a Machine, in each failure domain."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from nodesmith.admission.placement import DomainPlacement, placement_of
from nodesmith.admission.selectors import check_metadata, read_selector
from nodesmith.api import keys
from nodesmith.api.controlplane import ACTIVE, MACHINE_TYPE, MASTER_LABELS, NAME, MachineTemplate
from nodesmith.api.core import Json
from nodesmith.api.crds.controlplane import DOMAIN_FIELDS, REFERENCE_FIELDS
from nodesmith.api.findings import Severity
from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.plugin import Plugin, plugin_of_spec
from nodesmith.specs.failure_domains import domain_of, text_of
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup, text_at
from nodesmith.specs.rules import Context

TEMPLATE_PATH = ("spec", "template", MACHINE_TYPE)
SMALLEST_ETCD_GIB = 10
VSPHERE_TEMPLATE = re.compile(r"[^/]*|/.*/vm/.*")


def template_of(root: Field) -> Field:
    return root["spec"]["template"][MACHINE_TYPE]


def validate_set(root: Field, plugins: Sequence[Plugin], context: Context) -> None:
    """The CRD's own CEL rules are repeated here, for `nodesmith check`."""
    if (name := root["metadata"]["name"]).text != NAME:
        name.refuse(f"must be {NAME}", "a cluster has one ControlPlaneMachineSet")
    if not (template := template_of(root)).given:
        template.require()
        return
    _labels(root["spec"]["selector"], template["metadata"])
    _domains(template["failureDomains"])
    if template["spec"]["providerID"]:
        template["spec"]["providerID"].warn("is ignored, as each Machine gets its own", "remove it")
    if spread := _spread(root, plugins, context):
        _platform_rules(template["spec"]["providerSpec"]["value"], spread)


def validate_set_change(new: Field, old: Field) -> None:
    state = new["spec"]["state"]
    if new["metadata"]["deletionTimestamp"] and state.text == ACTIVE != old["spec"]["state"].text:
        state.refuse("a set that is being deleted cannot be activated")


def sample_machines(root: Field, plugins: Sequence[Plugin], context: Context) -> list[Json]:
    """One for each domain. A field has the same path in them as below the template."""
    template, spread = template_of(root), _spread(root.apart(), plugins, context)
    cluster = template["metadata"]["labels"][keys.CLUSTER_LABEL].text
    name = f"{root['spec']['machineNamePrefix'].text or f'{cluster}-master'}-xxxxx-0"
    metadata = {"name": name, "namespace": root["metadata"]["namespace"].text, **(template["metadata"].value or {})}
    header = {"apiVersion": MACHINES.api_version, "kind": MACHINES.kind, "metadata": metadata}
    specs = spread.specs if spread else []
    return [header | {"spec": template["spec"].value | {"providerSpec": {"value": spec}}} for spec in specs]


def validate_against(
    root: Field, masters: Sequence[Json], plugins: Sequence[Plugin], context: Context, severity: Severity
) -> None:
    """A new set must describe the control plane as it is, or activating it would move Machines unasked."""
    replicas = root["spec"]["replicas"]
    if root["spec"]["state"].text == ACTIVE and (wanted := replicas.number or 3) != len(masters):
        message = f"is {wanted}, but the control plane has {len(masters)} Machines"
        replicas.report(severity, message, "create the Machines first, or the set as Inactive")
    if (spread := _spread(root.apart(), plugins, context)) is None:
        return
    platform, field, load = spread.plugin.name, template_of(root)["failureDomains"], Counter[int]()
    # Without a list, the template's own placement is the one domain.
    in_effect = replace(
        spread, domains=[spread.domains[0] or domain_of(platform, spread.specs[0], context), *spread.domains[1:]]
    )
    for machine in masters:
        spec = Field(machine, (), [])["spec"]["providerSpec"]["value"].value or {}
        if (position := in_effect.position_of(spec)) is None:
            name, domain = text_at(machine, "metadata", "name"), text_of(domain_of(platform, spec, context))
            message = f"lacks {domain}, where Machine {name} is"
            field.report(severity, message, "list it, and remove it later to move the Machine")
        else:
            load[position] += 1
    unused = [text_of(domain) for position, domain in enumerate(spread.domains) if not load[position]]
    if unused and max(load.values(), default=0) > 1:
        message = f"no Machine is in {', '.join(unused)}, while others share a domain"
        field.report(severity, message, "list those in use, and add more later to spread the Machines")


def _spread(root: Field, plugins: Sequence[Plugin], context: Context) -> DomainPlacement | None:
    """None if there is none, which is reported."""
    field = template_of(root)
    domains, spec = field["failureDomains"], field["spec"]["providerSpec"]["value"]
    if not spec:
        spec.require()
        return None
    if not all(entry["name"] for entry in domains["vsphere"]):
        return None  # it breaks the schema, and that is reported first
    try:
        return placement_of(msgspec.convert(field.value, MachineTemplate), plugins, context)
    except InvalidConfiguration as error:
        if plugin_of_spec(spec.value, plugins, context.platform) is None:
            spec.report(Severity.UNWORKABLE, str(error))
        elif context.offline and not context.platform_spec and domains["vsphere"]:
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


def _domains(domains: Field) -> None:
    _union(domains, "platform", DOMAIN_FIELDS)
    for entry in (*domains["aws"], *domains["openstack"]):
        if not entry:
            entry.refuse("is empty", "remove it")
    for entry in domains["aws"]:
        _union(entry["subnet"], "type", REFERENCE_FIELDS)
    for entry in domains["openstack"]:
        if entry["availabilityZone"] and entry["rootVolume"].given:
            entry["rootVolume"]["availabilityZone"].require()


def _union(part: Field, tag: str, fields: dict[str, str]) -> None:
    for value, field in fields.items():
        if part[field].given != (part[tag].text == value):
            part[field].refuse(f"is required when {tag} is {value}, and forbidden otherwise")


def _platform_rules(spec: Field, spread: DomainPlacement) -> None:
    match spread.plugin.name:
        case "azure" if not lookup(spec.value, "internalLoadBalancer"):
            spec["internalLoadBalancer"].refuse("is required for the control plane", "copy it from a Machine")
        case "gcp" if not lookup(spec.value, "targetPools"):
            spec["targetPools"].warn("is not given, which suits only a private cluster", "copy it from a Machine")
        case "openstack":
            for device in Field(lookup(spec.value, "additionalBlockDevices"), (), []):
                size = text_at(device.value, "sizeGiB") or "0"
                if text_at(device.value, "name") == "etcd" and size.isdecimal() and int(size) < SMALLEST_ETCD_GIB:
                    field = spec.at(("additionalBlockDevices", *device.path, "sizeGiB"))
                    field.refuse(f"must be at least {SMALLEST_ETCD_GIB} for etcd")
        case "vsphere":
            _vsphere_rules(spec, listed=spread.domains != [{}])


def _vsphere_rules(spec: Field, *, listed: bool) -> None:
    if not VSPHERE_TEMPLATE.fullmatch(text_at(spec.value, "template") or ""):
        spec["template"].refuse("must be a name, or a whole path such as /DATACENTER/vm/NAME")
    for device in Field(lookup(spec.value, "network", "devices"), ("network", "devices"), []):
        if lookup(device.value, "ipAddrs"):
            spec.at((*device.path, "ipAddrs")).warn("is ignored, as Machines cannot share it", "use addressesFromPools")
        if listed and lookup(device.value, "networkName"):
            spec.at((*device.path, "networkName")).refuse("comes from the failure domain", "remove it")
    for key in ("server", "datacenter", "datastore") if listed else ():
        if lookup(spec.value, "workspace", key):
            spec["workspace"][key].refuse("comes from the failure domain", "remove it")
    for path in (("template",), ("workspace", "folder"), ("workspace", "resourcePool")) if listed else ():
        if lookup(spec.value, *path):
            spec.at(path).warn("is overridden by the failure domain", "remove it")
