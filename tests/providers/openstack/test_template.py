import base64
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.clock import Clock
from nodesmith.cloud.errors import MissingInput
from nodesmith.providers.openstack.spec import OpenStackSpec
from nodesmith.providers.openstack.template import Struct, TemplateError, render
from nodesmith.providers.openstack.userdata import user_data_of
from nodesmith.specs.model import parse_spec
from tests.support.environment import StaticEnvironment, machine_object

SPEC = {
    "cloudsSecret": {"name": "clouds"},
    "cloudName": "openstack",
    "flavor": "m1.large",
    "tags": ["a", "b"],
    "serverMetadata": {"z": "1", "role": "{{ .Token }}"},
    "networks": [{"uuid": "n1"}, {"uuid": "n2"}],
    "userDataSecret": {"name": "data", "namespace": "elsewhere"},
}


async def rendered(data, spec=None, **options):
    env = StaticEnvironment(Clock(), "c1")
    env.secrets["elsewhere", "data"] = {"userData": data, **options}
    spec = SPEC | (spec or {})
    machine = machine_object("m1", "c1", spec, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    return base64.b64decode(await user_data_of(env, machine, parse_spec(OpenStackSpec, spec)))


RENDERINGS = {
    '{"ignition":{"config":{"merge":[]}}}': '{"ignition":{"config":{"merge":[]}}}',
    "{{ .Machine.Name }} {{.Machine.ObjectMeta.Name}} {{ $.Machine.Namespace }}": "m1 m1 openshift-machine-api",
    "[{{ .Token }}] {{ .MachineSpec.Flavor }} [{{ .MachineSpec.KeyName }}]": "[] m1.large []",
    "{{ .MachineSpec.Tags }} {{ .MachineSpec.Trunk }} {{ len .MachineSpec.Tags }}": "[a b] false 2",
    '{{ index .Machine.Labels "machine.openshift.io/cluster-api-cluster" }}': "c1",
    '[{{ index .Machine.Labels "absent" }}] {{ .Machine.Labels.absent }}': "[] <no value>",
    "{{ .MachineSpec.ServerMetadata.role }}": "{{ .Token }}",
    "{{ (index .MachineSpec.Networks 1) | not }}": "false",
    "{{ (index .MachineSpec.Networks 1).UUID }}": "n2",
    "a \r\n {{- /* gone }} */ -}} \n b": "ab",
    '{{ "{{" }}x{{ `}}` }}{{ -3 }}': "{{x}}-3",
    "{{ range .MachineSpec.Networks }}{{ .UUID }},{{ end }}": "n1,n2,",
    "{{ range $k, $v := .MachineSpec.ServerMetadata }}{{ $k }};{{ end }}": "role;z;",
    "{{ range $t := .Machine.Spec.Taints }}{{ $t.Key }}:{{ .Effect }}{{ end }}": "gpu:NoSchedule",
    "{{ range .MachineSpec.Ports }}x{{ else }}none{{ end }}": "none",
    "{{ with .MachineSpec.RootVolume }}{{ .Size }}{{ else }}local{{ end }}": "local",
    '{{ if eq .Machine.Name "m2" }}2{{ else if and true (ne .Token "x") }}1{{ else }}0{{ end }}': "1",
    '{{ $n := or .Token .Machine.Name }}{{ $n | printf "%d%% %q" 5 }}': '5% "m1"',
}


@pytest.mark.parametrize(("template", "text"), RENDERINGS.items())
async def test_rendering(template, text):
    assert await rendered(template) == text.encode()


async def test_fields_have_their_go_names():
    spec = {"rootVolume": {"diskSize": 25, "availabilityZone": "z1", "sourceUUID": "rhcos"}}
    template = "{{ with .MachineSpec.RootVolume }}{{ .Size }} {{ .Zone }} {{ .SourceUUID }}{{ end }}"
    assert await rendered(template, spec) == b"25 z1 rhcos"


@pytest.mark.parametrize(
    "template",
    [
        "{{ hunter2 }}",
        "{{ .Machine.hunter2 }}",
        "{{ .Machine.Name.hunter2 }}",
        "{{ .Machine.__class__ }}",
        "{{ hunter2",
        "{{ if .Token }}hunter2",
        "{{ end }}",
        "{{ }}",
        '{{ template "hunter2" }}',
        '{{ printf "%x" "hunter2" }}',
        "{{ index .MachineSpec.Tags 9 }}",
        "{{ (len .Token }}",
        "{{ .Machine }}",
    ],
)
async def test_a_broken_template_is_placed_and_not_quoted(template):
    with pytest.raises(MissingInput, match=r"elsewhere/data .*\(line 2: .*disableTemplating") as raised:
        await rendered(f"password: hunter2\n{template}")
    assert "hunter2" not in str(raised.value)


WORDS = 'if with range else end := $x .A .B 1 eq len index }}{{ . $ ( ) | , "'


@given(st.lists(st.sampled_from(WORDS.split())))
def test_no_template_crashes(words):
    try:
        text = render("{{" + " ".join(words) + "}}", Struct(A=["x"], B={"k": "v"}))
    except TemplateError as error:
        text = str(error)
    assert isinstance(text, str)


async def test_what_is_no_template_passes_unchanged():
    assert await rendered("{{ v1.local_hostname }}", disableTemplating="") == b"{{ v1.local_hostname }}"
    for data in (gzip.compress(b"#cloud-config", mtime=0), "\ufeff#!/bin/sh\r\necho é\r\n".encode()):
        assert await rendered(data) == data


async def test_what_cannot_be_sent_is_named():
    with pytest.raises(MissingInput, match="postprocessor"):
        await rendered("systemd: {}", postprocessor="ct")
    with pytest.raises(MissingInput, match="65535 bytes"):
        await rendered("x" * 50_000)
