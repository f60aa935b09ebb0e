"""Reading what an earlier release stored, and putting it back into etcd."""

import base64
import json
import re
from datetime import datetime
from pathlib import Path

import aiohttp
import yaml

from nodesmith.api.core import NODES

FOLDER = Path(__file__).with_name("v1")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


def read(cloud, namespace=None, now=None):
    """Return the objects and the cloud's resources, as if they had been stored in that namespace a moment ago."""
    objects, resources = FOLDER / f"{cloud}.yaml", FOLDER / f"{cloud}-cloud.json"
    header = yaml.safe_load(objects.read_text())
    assert header["format"] == 1
    then = datetime.fromisoformat(header["time"])
    delay = (now or then) - then

    def moved(file):
        text = file.read_text().replace(header["namespace"], namespace or header["namespace"])
        return TIME.sub(lambda time: (datetime.fromisoformat(time[0]) + delay).isoformat(timespec="seconds"), text)

    return yaml.safe_load(moved(objects))["objects"], json.loads(moved(resources)) if resources.exists() else None


async def put_into_etcd(plane, objects):
    """The API server would give each a new UID, and launch tokens and owner references rest on the old one."""
    etcd = next(child.process for child in plane.processes.children if child.name == "etcd")
    url = next(word.partition("=")[2] for word in etcd.args[1:] if word.startswith("--listen-client-urls="))
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        for each in objects:
            entry = {"key": _key(each), "value": json.dumps(each)}
            await http.post(
                f"{url}/v3/kv/put", json={k: base64.b64encode(v.encode()).decode() for k, v in entry.items()}
            )


def _key(body):
    metadata = body["metadata"]
    if body["kind"] == NODES.kind:
        return f"/registry/minions/{metadata['name']}"
    plural = f"{body['kind'].lower()}s".replace("policys", "policies")
    return f"/registry/{body['apiVersion'].partition('/')[0]}/{plural}/{metadata['namespace']}/{metadata['name']}"
