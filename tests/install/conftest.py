import importlib
from urllib.parse import urlsplit

import pytest

from nodesmith.install import platforms
from nodesmith.kube import client
from nodesmith.kube.errors import ApiError
from tests.install.site import Site
from tests.support.backend import marks_of


@pytest.fixture(params=[pytest.param(name, marks=marks_of(name)) for name in platforms.names()])
def platform(request):
    """A module that is about one platform overrides this."""
    return request.param


@pytest.fixture
async def site(platform, clock, tmp_path, monkeypatch, logs):
    """Whatever the test is about, it also fails if a secret was repeated."""
    async with importlib.import_module(f"tests.install.{platform}.backend").start(clock, tmp_path) as backend:
        for name, value in backend.environ.items():
            monkeypatch.setenv(name, value)
        site = Site(platform, backend, clock, tmp_path)
        yield site
        said = str([site.said.lines, site.said.planned, logs, site.written])
        assert not [secret for secret in backend.secret_values() if secret in said]


@pytest.fixture(autouse=True)
def only_clusters_on_loopback_answer(monkeypatch):
    """Destroy asks the kubeconfig's server about volumes. Where no machine boots, that is somebody else's address."""

    def connect(credentials, clock):
        if urlsplit(credentials().server).hostname != "127.0.0.1":
            raise ApiError(0, "cannot reach the API server")
        return client.connect(credentials, clock)

    monkeypatch.setattr("nodesmith.install.marks.connect", connect)
