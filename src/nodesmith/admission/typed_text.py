"""Text in a file that YAML takes for a number or a boolean, and so changes: 007, 1.30, 1e3, yes.

kubectl has changed it before a webhook sees the object, so this shows only in the file.
"""

from collections.abc import Iterator, Sequence

from nodesmith.api.controlplane import CONTROL_PLANE_SETS, MACHINE_TYPE
from nodesmith.api.findings import FieldPath, Finding, Severity
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.manifests import Document, Manifest
from nodesmith.plugin import Plugin, plugin_of_spec
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup

TEMPLATES = {
    MACHINES.kind: (),
    MACHINE_SETS.kind: ("spec", "template"),
    CONTROL_PLANE_SETS.kind: ("spec", "template", MACHINE_TYPE),
}
AMOUNTS = ("maxprice",)  # they are stored as text, and mean the same however they are spelt


def changed_text(manifest: Manifest, plugins: Sequence[Plugin], platform: str = "") -> list[Finding]:
    """Return the changed keys and providerSpec values. Anywhere else, the API server refuses a number for text."""
    if manifest.kind not in TEMPLATES or not manifest.api_version.startswith(f"{MACHINES.group}/"):
        return []
    found = list(changed_keys(manifest))
    path = (*TEMPLATES[manifest.kind], "spec", "providerSpec", "value")
    spec = lookup(manifest.body, *path)
    if not isinstance(spec, dict) or (plugin := plugin_of_spec(spec, plugins, platform)) is None:
        return found
    stored = plugin.load_rules().encoding.stored(Field(spec, (), []))
    for below, place in manifest.place.at(*path).walk():
        text = _at(stored, below) if place.typed else None
        if text and isinstance(text, str) and text != place.typed and str(below[-1]).lower() not in AMOUNTS:
            found.append(Finding(Severity.UNWORKABLE, (*path, *below), f"{place.typed} is read as {text}", "quote it"))
    return found


def changed_keys(source: Manifest | Document) -> Iterator[Finding]:
    for path, place in source.place.walk():
        if place.typed_key:
            yield Finding(Severity.UNWORKABLE, path, f"the key {place.typed_key} is read as {path[-1]}", "quote it")


def _at(value: object, path: FieldPath) -> object:
    for step in path:
        if isinstance(step, str):
            value = lookup(value, step)
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else None
    return value
