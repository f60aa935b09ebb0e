"""Only the descriptions know which distribution is which."""

import ast
from pathlib import Path

import pytest

import nodesmith
from nodesmith.install.distributions import DISTRIBUTIONS, BootMethod, booting_by
from nodesmith.install.options import DistributionName

PACKAGE = Path(nodesmith.__file__).parent
DESCRIPTIONS = PACKAGE / "install/distributions.py"
SPELLINGS = {*DistributionName, *(distribution.title for distribution in DISTRIBUTIONS.values())}
MEMBERS = {name.name for name in DistributionName}
ATTRIBUTES = {*MEMBERS, *(f"_{member}" for member in MEMBERS), *DistributionName}


def asks_which(node):
    """Return whether the node names a distribution's constant, or compares something with a distribution's name."""
    match node:
        case ast.Attribute(value=ast.Name(id="BalancerType")):  # a value of the install config
            return False
        case ast.Attribute(attr=name) | ast.alias(name=name) | ast.keyword(arg=name):
            return name in ATTRIBUTES
        case ast.Compare() | ast.MatchValue():
            return any(isinstance(inner, ast.Constant) and inner.value in SPELLINGS for inner in ast.walk(node))
    return False


def lines_that_ask(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if asks_which(node)]


def test_the_stages_and_platforms_ask_for_facts():
    paths = [*PACKAGE.glob("install/**/*.py"), *PACKAGE.glob("providers/*/install/**/*.py"), PACKAGE / "cli/install.py"]
    found = {path: lines_that_ask(path.read_text()) for path in paths}
    assert [path for path, lines in found.items() if lines] == [DESCRIPTIONS]


@pytest.mark.parametrize(
    "source",
    [
        "cluster.openshift",
        "name is DistributionName.KUBEADM",
        "distribution.name == 'kubeadm'",
        "distribution.title in ('OpenShift',)",
        "from nodesmith.install.distributions import _OPENSHIFT",
        "rules(openshift=True)",
    ],
)
def test_asking_for_a_name_is_noticed(source):
    assert lines_that_ask(source)


def test_every_name_has_a_description():
    assert list(DISTRIBUTIONS) == list(DistributionName)


@pytest.mark.parametrize("method", BootMethod)
def test_every_kind_of_user_data_is_taken_for_some_distribution(method):
    assert booting_by(method).boot_method is method
