"""Makes a third party's plugin visible for one test, without installing anything."""

import os
from pathlib import Path

import pytest

from nodesmith.plugin import discover

TOY_CLOUD = Path(__file__).parents[2] / "examples" / "toy-cloud"


@pytest.fixture
def add_plugins(tmp_path_factory, monkeypatch):
    """Give a function that takes entry points by name, and the folder of their modules. Subprocesses see them too."""

    def add(entry_points, source):
        site = tmp_path_factory.mktemp("site")
        info = site / "third_party-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: third-party\nVersion: 1\n")
        lines = [f"{name} = {reference}" for name, reference in entry_points.items()]
        (info / "entry_points.txt").write_text("\n".join(["[nodesmith.providers]", *lines]))
        for folder in (site, source):
            monkeypatch.syspath_prepend(folder)
            monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        discover.cache_clear()

    yield add
    discover.cache_clear()
