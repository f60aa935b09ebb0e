"""Builders of the pieces of OpenAPI schema from which the definitions are made."""

from collections.abc import Sequence
from typing import Any

from nodesmith.kube.meta import Json, Resource


def string(description: str, **rules: object) -> Json:
    return {"type": "string", "description": description, **rules}


def time(description: str) -> Json:
    return string(description, format="date-time")


def integer(description: str, *, bits: int = 32, **rules: object) -> Json:
    return {"type": "integer", "format": f"int{bits}", "description": description, **rules}


def boolean(description: str) -> Json:
    return {"type": "boolean", "description": description}


def string_map(description: str) -> Json:
    return {"type": "object", "description": description, "additionalProperties": {"type": "string"}}


def free_form(description: str) -> Json:
    return {"type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": True}


def record(description: str, fields: Json, *, required: Sequence[str] = (), atomic: bool = False) -> Json:
    schema: Json = {"type": "object", "description": description, "properties": fields}
    if required:
        schema["required"] = sorted(required)
    if atomic:
        schema["x-kubernetes-map-type"] = "atomic"
    return schema


def array(description: str, items: Json, *, key: str | None = None) -> Json:
    """Describe a list. With a `key`, items are unique by that field, and server-side apply merges them one by one."""
    schema: Json = {"type": "array", "description": description, "items": items}
    if key is None:
        return schema | {"x-kubernetes-list-type": "atomic"}
    return schema | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


def checked(schema: Json, rule: str, message: str) -> Json:
    """Add a rule in the Common Expression Language to a schema."""
    return schema | {"x-kubernetes-validations": [{"rule": rule, "message": message}]}


def column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "jsonPath": path, "type": kind} | ({"priority": 1} if wide else {})


AGE = column("Age", ".metadata.creationTimestamp", "date")


def definition(
    resource: Resource[Any],
    description: str,
    *,
    spec: Json,
    status: Json,
    columns: list[Json],
    subresources: Json,
    short_names: Sequence[str] = (),
    scope: str = "Namespaced",
) -> Json:
    """Return the CustomResourceDefinition of a kind with one version."""
    fields = {
        "apiVersion": string("The group and version of this schema."),
        "kind": string("The kind of this object."),
        "metadata": {"type": "object"},
        "spec": spec,
        "status": status,
    }
    version = {
        "name": resource.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        **({"additionalPrinterColumns": columns} if columns else {}),
        "subresources": subresources,
        "schema": {"openAPIV3Schema": record(description, fields)},
    }
    kind = resource.kind
    names: Json = {"kind": kind, "listKind": f"{kind}List", "plural": resource.plural, "singular": kind.lower()}
    if short_names:
        names["shortNames"] = list(short_names)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": resource.qualified_name},
        "spec": {"group": resource.group, "names": names, "scope": scope, "versions": [version]},
    }
