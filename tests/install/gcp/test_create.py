"""What is particular to building on Google Cloud."""

import json

import pytest
import yaml

from nodesmith.install.destroy import Scope
from nodesmith.install.errors import ConfigurationError, InfrastructureError
from nodesmith.providers.gcp.simulator.identity import POOL_AUDIENCE
from nodesmith.providers.gcp.simulator.server import EXCHANGE_PATH, Route
from nodesmith.providers.gcp.simulator.wire import Refusal, Request, name_of
from tests.install.gcp.backend import GLOBAL, PROJECT, REGIONAL
from tests.install.site import infra_id_of
from tests.support.cluster import patched


async def test_s3_a_respelt_custom_type_is_no_drift_and_removing_the_bootstrap_touches_no_master(site):
    backend = site.backend
    config = await backend.config("demo", "openshift")
    config["controlPlane"]["platform"]["gcp"]["type"] = "n1-custom-4-16384"
    await site.create(directory := site.openshift_directory(config))
    infra_id, built = infra_id_of(directory), await backend.resources()
    assert [each.instance_type for each in await backend.instances()] == ["custom-4-16384"] * 4
    assert len(backend.state.every("members")) == 4
    assert not await site.changes_of(site.create(directory))

    backend.exchanges.clear()
    changes = await site.changes_of(site.destroy(directory, Scope.BOOTSTRAP))
    assert changes == dict.fromkeys(("instances.delete", "firewalls.delete", "objects.delete", "buckets.delete"), 1)
    assert not [each for each in backend.exchanges if each.method != "GET" and "master" in str(each)]
    assert await backend.resources() == {
        (kind, path): value for (kind, path), value in built.items() if f"{infra_id}-bootstrap" not in path
    }
    assert not await site.changes_of(site.create(directory))


@pytest.mark.full
async def test_the_policy_ends_as_it_began_although_accounts_lag_and_others_write_it(site):
    backend, iam = site.backend, site.backend.gce.iam
    iam.lag, began, refusals = 3, json.dumps(iam.bindings[PROJECT]), []
    rival = {"role": "roles/viewer", "members": ["user:rival@example.test"]}

    def after_a_rival(request):
        if rival not in iam.bindings[PROJECT]:
            iam.grant(PROJECT, rival["role"], *rival["members"])
        try:
            return iam.set_policy(request)
        except Refusal as refusal:
            refusals.append(refusal.reason)
            raise

    backend.gce._routes.insert(0, Route("projects.setIamPolicy", "POST", "/v3/projects/*:setIamPolicy", after_a_rival))
    # The longest infraID that there can be gives the longest account id.
    directory = site.openshift_directory(await backend.config("twenty-one-characters", "openshift"))
    await site.create(directory)
    assert refusals == ["ABORTED"]
    worker = f"serviceAccount:{infra_id_of(directory)}-w@{PROJECT}.iam.gserviceaccount.com"
    held = [(each["role"], "condition" in each) for each in iam.bindings[PROJECT] if worker in each["members"]]
    assert held == [(f"roles/{role}", False) for role in ("compute.viewer", "storage.admin", "artifactregistry.reader")]

    del backend.gce._routes[0]
    iam.delete_account(Request(worker.partition(":")[2], {}, {}))  # by hand, which leaves its roles
    await site.destroy(directory)
    assert iam.bindings[PROJECT] == [*json.loads(began), rival]


async def test_iams_refusal_to_read_an_account_is_settled_by_a_listing(site):
    gce, config = site.backend.gce, await site.backend.config("demo", "openshift")
    directory = site.openshift_directory(config | {"controlPlane": {"replicas": 1}})
    denial = Refusal(403, "PERMISSION_DENIED", "Permission denied on resource (or it may not exist).")
    gce.refusals |= {"serviceAccounts.get": denial, "serviceAccounts.list": denial}
    with pytest.raises(InfrastructureError) as failure:
        await site.create(directory)
    assert "Unauthorized: serviceAccounts.list" in failure.value.details[0]

    del gce.refusals["serviceAccounts.list"]
    await site.create(directory)
    assert len(gce.iam.accounts) == site.backend.traffic.changes["serviceAccounts.create"] == 2


async def test_all_that_is_supplied_is_checked_first(site):
    backend = site.backend
    config = await backend.config_on_existing_network("demo", "kubeadm")
    binding = {"networks": [{"networkUrl": backend.state.every("networks")[0]["selfLink"]}]}
    zone = {"name": "older", "dnsName": "demo.example.test.", "description": "", "visibility": "private"}
    backend.gce.dns.add_zone(PROJECT, zone | {"privateVisibilityConfig": binding})
    record = {"name": "api.taken.example.test.", "type": "CNAME", "rrdatas": ["elsewhere.test."]}
    backend.gce.dns.add_record(backend.public_zone, record)
    settings = {
        "computeSubnet": "missing",
        "userTags": [{"parentID": 1, "key": "no", "value": "such"}],
        "defaultMachinePlatform": {"serviceAccount": f"nobody@{PROJECT}.iam.gserviceaccount.com"},
    }
    patch = {
        "platform": {"gcp": settings},
        "networking": {"machineNetwork": [{"cidr": "10.1.0.0/16"}]},
        "controlPlane": {"platform": {"gcp": {"type": "t2a-standard-4"}}},
    }
    with pytest.raises(ConfigurationError) as refusal:
        await site.create(site.directory(patched(config, patch)), "kubeadm")
    assert {detail.split(": ")[1] for detail in refusal.value.details} == {
        "controlPlane.platform.gcp.type",
        "metadata.name",
        "platform.gcp.computeSubnet",
        "platform.gcp.controlPlaneSubnet",
        "platform.gcp.defaultMachinePlatform.serviceAccount",
        "platform.gcp.userTags[0]",
    }

    usual = await backend.config("demo", "openshift")
    for patch, message in (
        ({"metadata": {"name": "taken"}}, "has api.taken.example.test already"),
        ({"controlPlane": {"platform": {"gcp": {"type": "custom-4-8192"}}}}, "a master needs 4 and 15360"),
        ({"platform": {"gcp": {"projectID": "no-such-project"}}}, "platform.gcp.projectID: "),
        ({"controlPlane": None, "compute": None, "platform": {"gcp": {"region": "us-moon1"}}}, "platform.gcp.region: "),
    ):
        with pytest.raises(ConfigurationError) as refusal:
            await site.create(site.openshift_directory(patched(usual, patch)))
        assert message in str([refusal.value, refusal.value.details])
    with pytest.raises(ConfigurationError, match="at most 28 characters"):
        await site.create(site.openshift_directory(usual, "demo-" + "b" * 24))
    assert not backend.traffic.changes


async def test_a_failed_operation_gives_its_cause_and_the_same_command_goes_on_without_a_key(
    site, monkeypatch, tmp_path
):
    backend = site.backend
    (token := tmp_path / "token").write_text("subject")
    backend.gce.identities.subject_tokens.add("subject")
    federated = {
        "type": "external_account",
        "audience": POOL_AUDIENCE,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": backend.url + EXCHANGE_PATH,
        "credential_source": {"file": str(token)},
    }
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", json.dumps(federated))
    backend.state.doomed["insert"].append(Refusal(403, "QUOTA_EXCEEDED", "Quota exceeded. Limit: 5.0 globally."))
    directory = site.openshift_directory(await backend.config("demo", "openshift"))
    with pytest.raises(InfrastructureError) as failure:
        await site.create(directory)
    assert ["NoCapacity" in detail and "Limit: 5.0" in detail for detail in failure.value.details] == [True]

    await site.create(directory)
    infra_id, find = infra_id_of(directory), backend.state.find
    bootstrap = min(await backend.instances(), key=lambda each: each.machine_name)
    source = json.loads(bootstrap.user_data)["ignition"]["config"]["replace"]["source"]
    assert source == f"gs://{infra_id}-bootstrap-ignition/bootstrap.ign"
    inner, outer = (
        find(f"{REGIONAL}/forwardingRules/{infra_id}-api-internal"),
        find(f"{GLOBAL}/forwardingRules/{infra_id}-apiserver"),
    )
    assert inner["ports"] == ["6443", "22623"]
    assert {
        (name_of(zone), name): record["rrdatas"]
        for zone, records in backend.gce.dns.records.items()
        for (name, kind), record in records.items()
        if kind == "A"
    } == {
        (f"{infra_id}-private-zone", "api.demo.example.test."): [inner["IPAddress"]],
        (f"{infra_id}-private-zone", "api-int.demo.example.test."): [inner["IPAddress"]],
        ("public", "api.demo.example.test."): [outer["IPAddress"]],
    }
    public = {
        (allowed["ports"][0], *rule["targetTags"])
        for rule in backend.state.every("firewalls")
        for allowed in rule["allowed"]
        if "0.0.0.0/0" in rule.get("sourceRanges", ()) or not rule.keys() & {"sourceRanges", "sourceTags"}
    }
    assert public == {("6443", f"{infra_id}-control-plane"), ("22", f"{infra_id}-bootstrap")}


async def test_kubeadm_nodes_reach_each_other_by_every_protocol_and_have_a_way_out(site):
    state, config = site.backend.state, await site.backend.config("demo", "kubeadm")
    await site.create(site.directory(patched(config, {"controlPlane": {"replicas": 1}})), "kubeadm")
    [worker_set, *_] = sorted(site.root.glob("*/openshift/*worker-machineset*"))
    worker = yaml.safe_load(worker_set.read_text())["spec"]["template"]["spec"]["providerSpec"]["value"]
    [master], [router] = state.every("instances"), state.every("routers")
    [rule] = [each for each in state.every("firewalls") if each["allowed"] == [{"IPProtocol": "all"}]]
    for tags in (master["tags"]["items"], worker["tags"]):
        assert set(tags) & set(rule["sourceTags"]) & set(rule["targetTags"])
    assert router["network"] == master["networkInterfaces"][0]["network"]
    assert [each["sourceSubnetworkIpRangesToNat"] for each in router["nats"]] == ["ALL_SUBNETWORKS_ALL_IP_RANGES"]
