"""Parameters that run a test on several clouds."""

import pytest

from nodesmith.plugin import installed_plugins
from tests.support.backend import marks_of

CLOUDS = [plugin.name for plugin in installed_plugins()]


def every_cloud(quick=None):
    """With `quick`, the clouds that it does not name are left to the full suite."""
    return [
        pytest.param(name, marks=[*marks_of(name), *([] if quick is None or name in quick else [pytest.mark.full])])
        for name in CLOUDS
    ]


def variants(first, *others):
    """The real OpenStack is slow, so CI gives it only the first variant of a test."""
    return [first, *(pytest.param(each, marks=pytest.mark.long_on("openstack")) for each in others)]


@pytest.fixture(params=every_cloud(quick=["aws"]))
def cloud(request):
    return request.param
