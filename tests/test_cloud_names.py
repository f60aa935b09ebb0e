"""Shared code knows no cloud by name. Comments, docstrings and help may mention one; names and strings may not."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "nodesmith"
CLOUD_WORDS = {
    *("aws", "amazon", "amazonaws", "ec2", "ebs"),
    "azure",
    *("gcp", "gce", "gke", "google"),
    *("openstack", "nova", "neutron", "cinder"),
    *("vsphere", "vcenter", "vcenters", "vmware", "vcsim"),
    "toy",
}
WORD = re.compile(r"(?i:open_?stack|v_?sphere|v_?centers?|vmware)|[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")
EXEMPT = {
    "api/crds/controlplane.py": "upstream's schema has a field for each cloud's failure domains",
    "cloud/proxy.py": "no cloud's metadata service may be reached through a proxy, whichever plugins are installed",
}


def texts_of(node):
    """Return the names and strings in the node itself, and not those of its children."""
    texts = []
    for _, value in ast.iter_fields(node):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str | bytes):
                texts.append(item if isinstance(item, str) else item.decode(errors="replace"))
    return texts


def is_prose(node):
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.keyword) and node.arg == "help")


def cloud_names(node):
    """Yield the line and the text of each name or string that mentions a cloud."""
    if is_prose(node):
        return
    for text in texts_of(node):
        if CLOUD_WORDS & {word.lower().replace("_", "") for word in WORD.findall(text)}:
            yield node.lineno, text
    for child in ast.iter_child_nodes(node):
        yield from cloud_names(child)


def test_shared_code_names_no_cloud():
    found = {}
    for path in SOURCE.rglob("*.py"):
        file = path.relative_to(SOURCE).as_posix()
        if not file.startswith("providers/") and (names := list(cloud_names(ast.parse(path.read_text())))):
            found[file] = names
    assert {file: names for file, names in found.items() if file not in EXEMPT} == {}, "put it behind the Plugin"
    assert found.keys() == EXEMPT.keys(), "an exemption is no longer needed"


SAMPLES = {
    'platform == "aws"': True,
    "def _placed_on_vsphere(): ...": True,
    "class VSphereRules: ...": True,
    'spec["gcePersistentDisk"]': True,
    'f"{name} on OpenStack"': True,
    're.compile(rb"AZURE_.*")': True,
    "import nodesmith.providers.gcp": True,
    "options.vCenter": True,
    '"""On AWS."""\nx = 1  # on Azure': False,
    'Option(help="For vSphere.")': False,
    'redraws = "innovation"': False,
}


@pytest.mark.parametrize(("code", "names_a_cloud"), SAMPLES.items())
def test_what_counts_as_a_clouds_name(code, names_a_cloud):
    assert any(cloud_names(ast.parse(code))) is names_a_cloud
