"""What a running cluster adds to its project: Services' security groups, Swift containers and Manila shares."""

from urllib.parse import unquote

import pytest
from multidict import CIMultiDict

from nodesmith.install.errors import InfrastructureError
from tests.install.openstack.test_refusals import Emptying, run
from tests.install.site import Site, persistent_volume, snapshot_content
from tests.providers.openstack.policy import PLAIN_MEMBER, operation_of
from tests.support.proxy import Reply

PAGE = 2  # both services cut a listing short without saying so
CSI = "manila.csi.openstack.org/cluster"
BY_DRIVER = "snapshotted-by=manila.csi.openstack.org"


class WithSwiftAndManila(Emptying):
    def __init__(self):
        super().__init__(installer=True)
        self.endpoints |= {"object-store": "/v1/AUTH_p", "sharev2": "/v2"}
        self.containers = {}  # the metadata and the objects' names of each
        self.manila = {"shares": [], "snapshots": []}
        self.down = set()

    async def answer(self, call):
        service = operation_of(call).partition(" ")[0]
        if service not in ("Swift", "Manila"):
            return await super().answer(call)
        if service in self.down:
            return Reply(503, b"<html><h1>Service Unavailable</h1></html>")
        return self.policy.judge(call) or (self._swift(call) if service == "Swift" else self._manila(call))

    def _swift(self, call):
        name, _, member = unquote(call.url.raw_path).removeprefix("/v1/AUTH_p/").partition("/")
        if name and name not in self.containers:
            return Reply(404, b"<html><h1>Not Found</h1></html>")
        metadata, names = self.containers[name] if name else ({}, self.containers)
        if call.method == "GET":
            after = [each for each in sorted(names) if each > call.url.query.get("marker", "")]
            return Reply.of_json(200, [{"name": each} for each in after[:PAGE]])
        if call.method == "HEAD":
            return Reply(204, headers=CIMultiDict({f"X-Container-Meta-{key}": text for key, text in metadata.items()}))
        if member:
            names.remove(member)
        elif names:
            return Reply(409, b"<html><h1>Conflict</h1></html>")
        else:
            del self.containers[name]
        return Reply(204)

    def _manila(self, call):
        kind, wanted = call.url.parts[2:]
        if call.method == "GET":
            return Reply.of_json(200, {kind: self.manila[kind][int(call.url.query["offset"]) :][:PAGE]})
        if any(each["share_id"] == wanted for each in self.manila["snapshots"]):
            return Reply.of_json(403, {"forbidden": {"code": 403, "message": "Share still has dependent snapshots."}})
        self.manila[kind] = [each for each in self.manila[kind] if each["id"] != wanted]
        return Reply(202)

    def in_manila(self):
        return {each["id"] for items in self.manila.values() for each in items}


@pytest.fixture
async def cloud(tmp_path, monkeypatch):
    async with WithSwiftAndManila().serving() as cloud:
        (clouds := tmp_path / "clouds.yaml").write_bytes(cloud.secret()["clouds.yaml"])
        monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(clouds))
        yield cloud


def share(name, cluster="demo", **more):
    return {"id": name, "name": name, "status": "available", "metadata": {CSI: cluster}} | more


def snapshot(name, of, description=BY_DRIVER):
    return {"id": name, "name": name, "status": "available", "share_id": of, "description": description}


async def test_only_the_security_groups_of_this_clusters_services_go(cloud, directory, clock):
    described = "Security Group for shop/web Service LoadBalancer in cluster "
    cloud.collections["security_groups"] = [
        {"id": "ours", "name": "lb-sg-1-shop-web", "description": f"{described}demo"},
        {"id": "neighbours", "name": "lb-sg-2-shop-web", "description": f"{described}demo-next"},
        {"id": "copied", "name": "mine", "description": f"{described}demo"},
        {"id": "undescribed", "name": "lb-sg-3-shop-web", "description": None},
    ]
    await run(directory, clock)
    assert cloud.left() == {"neighbours", "copied", "undescribed"}


async def test_the_registrys_container_is_emptied_and_deleted_and_no_other(cloud, directory, clock):
    objects = {"files/a.json", "files/b c?", "files/ü%2F", "../demo-notes/todo", "z"}
    others = {
        "demo-notes": ({}, {"todo"}),
        "marked-by-hand": ({"Openshiftclusterid": "demo"}, {"backup"}),
        "next": ({"Openshiftclusterid": "demo-next", "Name": "next"}, set()),
    }
    cloud.containers = others | {"registry": ({"Openshiftclusterid": "demo", "Name": "registry"}, objects)}
    await run(directory, clock)
    assert cloud.containers == others
    assert (others["demo-notes"][1], others["marked-by-hand"][1]) == ({"todo"}, {"backup"})
    assert [call.url.name for call in cloud.calls].count("demo-notes") == 1


async def test_a_login_that_swift_refuses_is_warned_and_succeeds(cloud, directory, clock, logs):
    cloud.policy.role = PLAIN_MEMBER | {"load-balancer_member"}
    cloud.collections["networks"] = [{"id": "made", "tags": ["openshiftClusterID=demo"]}]
    await run(directory, clock)
    assert (cloud.left(), directory.metadata.exists()) == (set(), False)
    assert [entry["cause"] for entry in logs if entry["log_level"] == "warning"] == ["Swift: GET: HTTP 403"]


async def test_shares_and_their_snapshots_go_only_if_the_cluster_says_delete(cloud, directory, clock):
    cloud.manila["shares"] = [
        share("neighbours", "demo-next"),
        *map(share, ("unlisted", "backed-up", "source", "scratch")),
        share("retained", snapshot_id="origin"),
    ]
    cloud.manila["snapshots"] = [
        snapshot("of-neighbours", "neighbours"),
        snapshot("by-hand", "backed-up", description=None),
        snapshot("origin", "source"),
        snapshot("hourly", "scratch"),
    ]
    policies = dict.fromkeys(("neighbours", "backed-up", "source", "scratch"), "Delete") | {"retained": "Retain"}
    objects = [persistent_volume(f"pv-{name}", policy, {"volumeHandle": name}) for name, policy in policies.items()]
    objects += [snapshot_content(f"of-{name}", "Delete", name) for name in ("origin", "hourly")]
    before = cloud.in_manila()
    async with Site.answering(None, directory, *objects):
        await run(directory, clock)
    assert before - cloud.in_manila() == {"scratch", "hourly"}


async def test_shares_that_may_not_be_listed_fail_the_destroy(cloud, directory, clock):
    cloud.policy.denied.add("Manila GET shares/detail")
    with pytest.raises(InfrastructureError) as failure:
        await run(directory, clock)
    assert failure.value.details[0].startswith("any shares of the cluster: Unauthorized")


@pytest.mark.parametrize(("service", "kind"), [("Swift", "containers"), ("Manila", "shares")])
async def test_a_service_that_is_down_fails_the_destroy_but_keeps_nothing_else(cloud, directory, clock, service, kind):
    cloud.collections["networks"] = [{"id": "made", "tags": ["openshiftClusterID=demo"]}]
    cloud.containers = {"registry": ({"Openshiftclusterid": "demo", "Name": "registry"}, set())}
    cloud.down = {service}
    with pytest.raises(InfrastructureError) as failure:
        await run(directory, clock)
    assert (cloud.left(), directory.metadata.exists()) == (set(), True)
    assert failure.value.details[0].startswith(f"any {kind} of the cluster: Transient")

    cloud.down = set()
    await run(directory, clock)
    assert (cloud.containers, directory.metadata.exists()) == ({}, False)
