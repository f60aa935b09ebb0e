"""The files that a folder of manifests may also hold, and that are not whole objects."""

from collections.abc import Iterator
from pathlib import Path

from nodesmith.api.manifests import Document
from nodesmith.specs.model import has_key, lookup, text_at

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
PATCH_LISTS = ("patches", "patchesStrategicMerge", "patchesJson6902")


def is_kustomization(document: Document) -> bool:
    """It needs no `kind`."""
    return Path(document.file).name in KUSTOMIZATIONS


def patch_files(kustomization: Document) -> Iterator[Path]:
    """An entry is a path, or has one. One that holds the patch itself gives a path at which nothing is."""
    for key in PATCH_LISTS:
        entries = lookup(kustomization.value, key)
        for entry in entries if isinstance(entries, list) else ():
            yield Path(kustomization.file).parent / (text_at(entry) or text_at(entry, "path") or "-")


def is_no_object(value: object) -> bool:
    """Such as a chart's values. An object that has lost its head, and a bare list of objects, are mistakes instead."""
    if isinstance(value, list):
        return all(map(is_no_object, value))
    return not (isinstance(value, dict) and any(has_key(value, key) for key in ("apiVersion", "kind", "spec")))
