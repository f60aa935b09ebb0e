import json

import pytest

from nodesmith.install.directory import Directory


@pytest.fixture
def directory(tmp_path):
    metadata = {"clusterName": "demo", "clusterID": "c", "infraID": "demo", "openstack": {"cloud": "openstack"}}
    (directory := Directory(tmp_path)).metadata.write_text(json.dumps(metadata))
    return directory
