"""Checks requests and replies against Google's discovery documents, as shipped in google-api-python-client."""

import functools
import json
import re
import uuid
from importlib.resources import files

from nodesmith.providers.gcp.simulator.wire import parse_mask

APIS = (
    "compute.v1",
    "cloudresourcemanager.v3",
    "sts.v1",
    "iamcredentials.v1",
    "dns.v1",
    "file.v1",
    "iam.v1",
    "storage.v1",
)
TYPES = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list, "object": dict}
OUTPUT_ONLY = re.compile(r"\[?output only", re.IGNORECASE)
# Upstream's controller sets these too: a group without members has no other way to its network.
SETTABLE = {"InstanceGroup.network", "InstanceGroup.subnetwork"}


@functools.cache
def documents():
    folder = files("googleapiclient") / "discovery_cache" / "documents"
    return [json.loads((folder / f"{api}.json").read_bytes()) for api in APIS]


def _methods(resource):
    yield from resource.get("methods", {}).values()
    for child in resource.get("resources", {}).values():
        yield from _methods(child)


def _paths(document, method):
    yield f"/{document['servicePath']}{method.get('flatPath', method['path'])}"
    if "mediaUpload" in method:
        yield method["mediaUpload"]["protocols"]["simple"]["path"]


@functools.cache
def _routes(verb, depth):
    """Literal paths come before those that a parameter could stand for."""
    found = [
        (path, document, method)
        for document in documents()
        for method in _methods(document)
        if method["httpMethod"] == verb
        for path in _paths(document, method)
    ]
    return [
        (re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path)), document, method)
        for path, document, method in sorted(found, key=lambda entry: entry[0].count("{"))
        if path.count("/") == depth
    ]


def violations(verb, path, query, body, status, reply):
    """Everything about one exchange that the documents do not allow."""
    for pattern, document, method in _routes(verb, path.count("/")):
        if match := pattern.fullmatch(path):
            checker = _Checker(document, method)
            problems = [*checker.request(match.groupdict(), query, body), *checker.reply(query, status, reply)]
            return [f"{method['id']}: {problem}" for problem in problems]
    return [f"there is no method {verb} {path}"]


class _Checker:
    def __init__(self, document, method):
        self.schemas, self.method = document["schemas"], method
        self.parameters = document["parameters"] | method.get("parameters", {})

    def request(self, in_path, query, body):
        for name, value in (in_path | query).items():
            parameter = self.parameters.get(name, {})
            if name in query and parameter.get("location") != "query":
                yield f"unknown parameter {name}"
            elif not re.fullmatch(parameter.get("pattern", ".*"), value):
                yield f"{name} may not be {value!r}"
        for name, parameter in self.parameters.items():
            if parameter.get("required") and parameter["location"] == "query" and name not in query:
                yield f"the parameter {name} is required"
        if "requestId" in query and not uuid.UUID(query["requestId"]).int:
            yield "requestId may not be zero"
        if "request" in self.method:
            yield from self.value(body, self.method["request"], "request", sent=True)
        elif body:
            yield "it takes no body"

    def reply(self, query, status, reply):
        response = self.method.get("response", {"type": "object"})
        yield from self.mask(parse_mask(query.get("fields", "")), response)
        if status in (200, 204):
            yield from self.value(reply, response, "reply", sent=False)
        elif "error_description" not in reply and (reply["error"]["code"] != status or not reply["error"]["message"]):
            yield "the error has neither Google's form nor OAuth's"

    def mask(self, tree, schema):
        schema = self.resolved(schema.get("items", schema))
        for name, below in tree.items():
            if name == "*" and "additionalProperties" in schema:
                yield from self.mask(below, schema["additionalProperties"])
            elif name in schema.get("properties", ()):
                yield from self.mask(below, schema["properties"][name])
            else:
                yield f"the mask names {name}, which does not exist"

    def value(self, value, schema, where, sent):
        schema = self.resolved(schema)
        if not isinstance(value, TYPES[schema["type"]]):
            yield f"{where} must be of type {schema['type']}"
        elif "enum" in schema and value not in schema["enum"]:
            yield f"{where} may not be {value!r}"
        elif schema.get("format") in ("int64", "uint64") and not value.isdecimal():
            yield f"{where} must be a number"
        elif isinstance(value, str) and not re.fullmatch(schema.get("pattern", "(?s).*"), value):
            yield f"{where} may not be {value!r}"
        elif isinstance(value, list):
            for item in value:
                yield from self.value(item, schema["items"], f"{where}[]", sent)
        elif isinstance(value, dict):
            for name, item in value.items():
                if (field := schema.get("properties", {}).get(name, schema.get("additionalProperties"))) is None:
                    yield f"{where}.{name} does not exist"
                    continue
                settable = f"{schema.get('id')}.{name}" in SETTABLE
                if sent and not settable and OUTPUT_ONLY.match(field.get("description", "")):
                    yield f"{where}.{name} is output only"
                yield from self.value(item, field, f"{where}.{name}", sent)

    def resolved(self, schema):
        return self.schemas[schema["$ref"]] if "$ref" in schema else schema
