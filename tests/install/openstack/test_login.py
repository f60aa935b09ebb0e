"""The login that a kubeadm cluster gets on OpenStack."""

from asyncio import to_thread

import pytest
import yaml

from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.openstack.credentials import Auth
from nodesmith.providers.openstack.install.credentials import SECRET
from nodesmith.providers.openstack.install.login import is_same_login
from tests.install.logins import holder_of
from tests.providers.openstack.backend import MARKS
from tests.support.proxy import Reply

ISSUING = "POST users/application_credentials"
PASSWORD = {"username": "me", "password": "a"}
KEY = {"application_credential_id": "1", "application_credential_secret": "a"}
LOGINS = {
    "a password that was changed since": (PASSWORD, PASSWORD | {"password": "b"}, True),
    "another user": (PASSWORD, {"username": "nodes", "password": "a"}, False),
    "one password, by name and by id": (PASSWORD, {"user_id": "1", "password": "a"}, True),
    "an earlier token": ({"token": "a"}, {"token": "b"}, True),
    "one application credential": (KEY, KEY, True),
    "another application credential": (KEY, KEY | {"application_credential_secret": "b"}, False),
    "an application credential of the same user": (PASSWORD, KEY | {"username": "me"}, False),
}


@pytest.fixture(params=[pytest.param("openstack", marks=MARKS)])
def platform(request):
    return request.param


@pytest.mark.parametrize(("one", "other", "same"), LOGINS.values(), ids=list(LOGINS))
def test_which_logins_count_as_the_installers(one, other, same):
    first, second = (Auth(auth_url="http://127.0.0.1:1", project_id="p", **each) for each in (one, other))
    assert (is_same_login(first, second), is_same_login(second, first)) == (same, same)


def keys_of(credential):
    return {f"application_credential_{part}": credential[part] for part in ("id", "secret")}


async def auth_in(cluster):
    return yaml.safe_load((await cluster.held())["clouds.yaml"])["clouds"]["openstack"]["auth"]


async def test_the_cluster_has_one_narrow_credential_through_kills_reruns_and_edits(site):
    backend, project = site.backend, site.backend.project
    (administrator,) = project.admin.list("identity", "roles", name="admin")
    project.admin.call("PUT", "identity", f"projects/{project.id}/users/{project.user_id}/roles/{administrator['id']}")
    directory = site.directory(await backend.config("demo", "kubeadm"))

    async def the_only_credential():
        (credential,) = await to_thread(project.application_credentials)
        auth = await auth_in(cluster)
        assert auth.keys() == {"auth_url", *KEY}
        assert auth["application_credential_id"] == credential["id"]
        backend.issued.append(auth["application_credential_secret"])
        return credential

    async with holder_of(site, directory, SECRET) as cluster:
        assert not await site.changes_of(cluster.hand_over(dry_run=True))
        assert site.said.planned[-1].endswith("-nodesmith (restricted; roles: member, reader)")
        for changes, last in ((1, "POST"), (2, "POST"), (1, "DELETE"), (1, "POST")):
            assert (await site.killed_after(changes, cluster.hand_over())).startswith(last)
        await cluster.hand_over()
        first = await the_only_credential()
        assert (sorted(role["name"] for role in first["roles"]), first["unrestricted"]) == (["member", "reader"], False)
        assert not await site.changes_of(cluster.hand_over())

        await to_thread(project.delete, "identity", f"users/{project.user_id}/application_credentials/{first['id']}")
        await cluster.hand_over()
        assert await the_only_credential() != first

        await cluster.hand_over(copy_credentials=True)  # as an earlier release left it
        assert (await auth_in(cluster))["password"] == project.password
        backend.proxy.refusals[ISSUING] = Reply.of_json(403, {"error": {"message": "You are not authorized."}})
        await cluster.hand_over()
        assert "cannot make an application credential" in site.said.lines[-2]
        assert (await auth_in(cluster))["password"] == project.password
        backend.proxy.refusals.clear()
        await cluster.hand_over()
        await the_only_credential()

        users = await to_thread(project.add_application_credential)
        await cluster.edit(edited := {"clouds.yaml": backend.clouds_yaml(keys_of(users))})
        assert not await site.changes_of(cluster.hand_over())
        assert await cluster.held() == edited

    infra_id = first["name"].removesuffix("-nodesmith")
    backend.clouds_file.write_text(edited["clouds.yaml"].replace("openstack:", "mine:"))
    await site.destroy(directory, infra_id=infra_id)
    assert any("a restricted login may not revoke it" in line for line in site.said.lines)
    backend.name_cloud("mine")
    await site.destroy(directory, infra_id=infra_id)
    assert [each["id"] for each in await to_thread(project.application_credentials)] == [users["id"]]


@pytest.mark.long_on("openstack")
async def test_an_installer_with_a_restricted_credential_must_say_which_login_the_cluster_gets(site):
    backend, project = site.backend, site.backend.project
    directory = site.directory(await backend.config("demo", "kubeadm"))
    own, separate = (keys_of(project.add_application_credential()) for _ in range(2))
    backend.issued += [each["application_credential_secret"] for each in (own, separate)]
    backend.clouds_file.write_text(backend.clouds_yaml(own).replace("openstack:", "mine:"))
    elsewhere = {"username": "demo", "password": "testbed", "project_name": "demo"}

    def file_of(auth):
        (path := site.root / "cluster-clouds.yaml").write_text(backend.clouds_yaml(auth))
        return path

    for auth, message in (
        (None, "restricted application credential.* --cluster-credentials .* or --copy-credentials"),
        (own, "holds the installer's own login"),
        (separate | {"application_credential_secret": "mistyped"}, "cluster-clouds.yaml: Keystone: HTTP 401"),
        (elsewhere, f"and the cluster is in {project.id}/RegionOne"),
        ({"token": "dummy", "project_id": project.id}, "would expire"),
    ):
        with pytest.raises(ConfigurationError, match=message):
            await site.create(directory, "kubeadm", cluster_credentials=auth and file_of(auth))
    assert not directory.metadata.exists()

    async with holder_of(site, directory, SECRET) as cluster:
        for options, keys in (
            ({"copy_credentials": True}, own),
            ({"cluster_credentials": file_of(separate)}, separate),
        ):
            await cluster.hand_over(**options)
            await cluster.hand_over()
            assert keys.items() < (await auth_in(cluster)).items()
    assert not backend.traffic.changes
