"""The toy cloud is a package of its own, which only the tests in this folder can see."""

import tomllib

import pytest

from tests.support.plugins import TOY_CLOUD


@pytest.fixture(autouse=True)
def toy_plugin(add_plugins):
    project = tomllib.loads((TOY_CLOUD / "pyproject.toml").read_text())["project"]
    add_plugins(project["entry-points"]["nodesmith.providers"], TOY_CLOUD)
