"""A Machine's user data: its Secret, rendered as a template unless the Secret says not to."""

import base64

from pydantic import BaseModel

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import MissingInput
from nodesmith.cloud.inputs import read_user_data
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.spec import OpenStackSpec
from nodesmith.providers.openstack.template import Struct, TemplateError, render

LONGEST = 65535  # Nova's limit, on the base64


async def user_data_of(env: Environment, machine: Machine, spec: OpenStackSpec) -> str:
    """Return the user data in base64.

    Whatever is wrong can be put right in the Secret, so it holds the Machine up without failing it.
    """
    if not (name := spec.user_data_secret.name):
        return ""
    namespace = spec.user_data_secret.namespace or machine.namespace
    data = await read_user_data(env, machine, name, namespace)
    options = await env.secret(namespace, name) or {}
    where = f"the user data in the Secret {namespace}/{name}"
    if "postprocessor" in options:
        raise MissingInput(f"{where} asks for a postprocessor, and none is supported: store the finished Ignition")
    if "disableTemplating" not in options:
        try:
            text = render(data.decode(errors="surrogateescape"), _variables(machine, spec))
        except TemplateError as error:
            advice = "correct it, or add the key disableTemplating to send it as it is"
            raise MissingInput(f"{where} is not a usable template ({error}): {advice}") from None
        data = text.encode(errors="surrogateescape")
    if len(encoded := base64.b64encode(data)) > LONGEST:
        raise MissingInput(f"{where} is over Nova's limit of {LONGEST} bytes in base64: shorten it")
    return encoded.decode()


def _variables(machine: Machine, spec: OpenStackSpec) -> Struct:
    meta, for_node = machine.metadata, machine.spec.metadata
    identity = {
        "Name": meta.name,
        "Namespace": meta.namespace,
        "UID": meta.uid,
        "Labels": meta.labels,
        "Annotations": meta.annotations,
    }
    node = {"Labels": for_node.labels, "Annotations": for_node.annotations}
    taints = [Struct(Key=taint.key, Value=taint.value, Effect=taint.effect) for taint in machine.spec.taints]
    machine_spec = Struct(ObjectMeta=Struct(**node), Taints=taints, **node)
    return Struct(
        Machine=Struct(ObjectMeta=Struct(**identity), Spec=machine_spec, **identity),
        MachineSpec=_as_go_sees_it(spec),
        Token="",
    )


def _as_go_sees_it(value: object) -> object:
    if isinstance(value, BaseModel):
        fields = {name.replace("_", ""): _as_go_sees_it(field) for name, field in value}
        return Struct(**fields) if value.model_fields_set else Struct.unset(**fields)
    if isinstance(value, tuple):
        return [_as_go_sees_it(entry) for entry in value]
    return "" if value is None else value
