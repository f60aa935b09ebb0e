"""The account that a kubeadm cluster gets on vSphere."""

import json

import pytest

from nodesmith.install.errors import ConfigurationError
from nodesmith.install.login import FILE_VARIABLE
from nodesmith.providers.vsphere.install.config import Address
from nodesmith.providers.vsphere.install.login import SECRET, read_accounts
from tests.install.logins import holder_of
from tests.install.vsphere.backend import CLUSTER_USER, TEMPLATE, vsphere
from tests.providers.vsphere.vcenter import USERNAME
from tests.support.cluster import patched

ONE = Address("one.example.com", 8443)
PLAIN = "vcenters:\n- {server: one.example.com, user: nodes, password: 0123}\n"
AS_JSON = json.dumps({"vcenters": [{"server": "One.example.com:8443", "user": "nodes", "password": "0123"}]})
FORMS = {
    "a password of digits": PLAIN.encode(),
    "from Windows": f"\ufeff{PLAIN}".replace("\n", "\r\n").encode(),
    "UTF-16": PLAIN.encode("utf-16"),
    "among empty documents": f"---\n---\n{PLAIN}---\n".encode(),
    "JSON": AS_JSON.encode(),
    "JSON with tabs": json.dumps(json.loads(AS_JSON), indent="\t").encode(),
    "with another vCenter": f"{PLAIN}- {{server: two.example.com, user: a, password: b}}".encode(),
}
FAULTS = {
    "": "vcenters: is required",
    "- a": "must be an object",
    "vcenters: [{server: one.example.com, user: nodes}]": r"vcenters\[0\].password: is required",
    "vcenters: [{server: one.example.com, user: '', password: hunter2}]": r"vcenters\[0\].user: is required",
    "vcenters: [{server: two.example.com, user: a, password: hunter2}]": "one entry for one.example.com, and has 0",
    PLAIN + PLAIN.partition("\n")[2]: "one entry for one.example.com, and has 2",
    "vcenters:\n- password: *hunter2": "is not valid YAML at line 2",
}


@pytest.mark.parametrize("content", FORMS.values(), ids=list(FORMS))
def test_the_file_is_read_as_people_save_it(tmp_path, content):
    (path := tmp_path / "login.yaml").write_bytes(content)
    assert [(each.address, each.user, each.password) for each in read_accounts(path, [ONE])] == [(ONE, "nodes", "0123")]


@pytest.mark.parametrize(("text", "message"), FAULTS.items())
def test_a_faulty_file_is_named_and_not_quoted(tmp_path, text, message):
    (path := tmp_path / "login.yaml").write_text(text)
    with pytest.raises(ConfigurationError, match=f"login.yaml.*{message}") as refusal:
        read_accounts(path, [ONE])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.full
async def test_the_cluster_gets_an_account_that_was_tried_first_and_the_installers_only_on_request(site, monkeypatch):
    backend, host = site.backend, site.backend.ground.server
    config = patched(
        await backend.config("demo", "kubeadm"), vsphere(failureDomains=[backend.domain(template=TEMPLATE)])
    )
    directory, separate = site.directory(config), backend.cluster_login
    monkeypatch.delenv(FILE_VARIABLE)

    def file_of(name, **changes):
        (path := site.root / name).write_text(json.dumps({"vcenters": [backend.cluster_account() | changes]}))
        return {"cluster_credentials": path}

    for options, message in (
        ({}, "--cluster-credentials .* or --copy-credentials"),
        (file_of("wrong", password="mistyped"), f"wrong: the account for {host}: .*password"),
        (file_of("same", user=USERNAME, password=backend.password), "holds the installer's own account"),
        (file_of("both") | {"copy_credentials": True}, "not both"),
    ):
        with pytest.raises(ConfigurationError, match=message):
            await site.create(directory, "kubeadm", **options)
    assert sum(b">mistyped<" in call.body for call in backend.proxy.calls) == 1, "more tries could lock the account"
    await site.create(directory, "kubeadm", cluster_credentials=separate, dry_run=True)
    assert f"give the cluster the account {CLUSTER_USER} on {backend.address}" in site.said.planned
    assert not backend.traffic.changes
    assert not directory.metadata.exists()

    async with holder_of(site, directory, SECRET) as cluster:
        await cluster.hand_over(copy_credentials=True)
        copied = {f"{host}.username": USERNAME, f"{host}.password": backend.password}
        await cluster.hand_over()
        assert await cluster.held() == copied
        assert "should not have the installer's vCenter account" in site.said.lines[-2]

        await cluster.hand_over(cluster_credentials=separate, dry_run=True)
        assert await cluster.held() == copied
        await cluster.hand_over(cluster_credentials=separate)
        await cluster.hand_over()
        own = {f"{host}.username": CLUSTER_USER, f"{host}.password": backend.cluster_account()["password"]}
        assert await cluster.held() == own
