"""clouds.yaml, logins and paging, through the real SDK against a Keystone and a Nova of a few lines."""

import ssl

import pytest
import trustme
import yaml

from nodesmith.clock import Clock
from nodesmith.cloud.errors import Transient, Unauthorized
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.threads import Threads
from nodesmith.providers.openstack.account import Account, ScopeChanged
from nodesmith.providers.openstack.lookups import Named
from nodesmith.providers.openstack.sdk import Service
from tests.support.environment import StaticEnvironment
from tests.support.proxy import FaultProxy, Kind, Reply

USER = {"username": "demo", "password": "hunter2", "project_name": "demo"}


class Cloud(FaultProxy):
    """It answers every call itself."""

    def __init__(self):
        super().__init__("")
        self.replies = []  # for Nova's next calls
        self.env = StaticEnvironment(Clock(), "c1")
        self.threads = Threads("test", 1)
        self.account = Account(self.env, self.threads, SecretRef("ns", "clouds"), "prod")

    def configure(self, auth=USER, secret=None, **settings):
        cloud = {"auth": {"auth_url": self.url} | auth, **settings}
        self.env.secrets["ns", "clouds"] = {"clouds.yaml": yaml.safe_dump({"clouds": {"prod": cloud}})} | (secret or {})

    async def servers(self):
        return [each.id for each in await self.account.collect(Service.NOVA, "servers/detail", {}, Named)]

    def classify(self, call):
        return call.url.path, Kind.LOGIN if call.url.path == "/v3/auth/tokens" else Kind.READ

    async def answer(self, call):
        if call.kind is Kind.READ:
            return self.replies.pop(0) if self.replies else Reply.of_json(200, {"servers": []})
        endpoints = [
            {"region_id": region, "interface": interface, "url": f"{self.url}/{region}/{interface}/"}
            for region in ("one", "two")
            for interface in ("public", "internal")
        ]
        catalogue = [{"type": "compute", "endpoints": endpoints}]
        token = {"methods": ["password"], "expires_at": "2999-01-01T00:00:00Z", "catalog": catalogue}
        reply = Reply.of_json(201, {"token": token})
        reply.headers["X-Subject-Token"] = f"token-{len(self.logins)}"
        return reply


@pytest.fixture
async def cloud():
    async with Cloud().serving() as cloud:
        cloud.configure()
        yield cloud
        cloud.account.close()
        cloud.threads.close()


async def test_one_login_serves_until_it_is_refused_or_the_secret_changes(cloud):
    await cloud.servers()
    await cloud.servers()
    assert len(cloud.logins) == 1

    cloud.replies = [Reply(401)]
    await cloud.servers()
    assert cloud.calls[-1].headers["X-Auth-Token"] == "token-2"

    cloud.configure(region_name="one", endpoint_type="internalURL")
    await cloud.servers()
    assert (len(cloud.logins), cloud.calls[-1].action) == (3, "/one/internal/v2.1/servers/detail")


async def test_the_region_is_chosen_from_the_catalogue_and_no_call_goes_to_another(cloud):
    cloud.configure(region_name="two")
    await cloud.servers()
    assert cloud.calls[-1].action == "/two/public/v2.1/servers/detail"

    cloud.configure(region_name="one")
    with pytest.raises(ScopeChanged):
        await cloud.servers()
    assert cloud.calls[-1].kind is Kind.LOGIN


async def test_a_file_as_people_write_it(cloud):
    text = f"""\ufeffb: &base {{auth-url: "{cloud.url}/v3/", user_domain_name: Corp, domain_id: d1, project_id: null}}
clouds:
  prod:
    auth_type: V3Password
    auth: {{<<: *base, username: 007, password: 0123, tenant_name: yes}}
"""
    cloud.env.secrets["ns", "clouds"] = {"clouds.yaml": text.replace("\n", "\r\n")}
    await cloud.servers()

    auth = cloud.logins[0].json()["auth"]
    assert auth["identity"]["password"]["user"] == {"name": "007", "password": "0123", "domain": {"name": "Corp"}}
    assert auth["scope"] == {"project": {"name": "yes", "domain": {"id": "d1"}}}


async def test_an_application_credential_needs_no_auth_type_and_takes_no_scope(cloud):
    cloud.configure({"application_credential_id": "a1", "application_credential_secret": "s", "project_name": "p"})
    await cloud.servers()
    identity = {"methods": ["application_credential"], "application_credential": {"id": "a1", "secret": "s"}}
    assert cloud.logins[0].json() == {"auth": {"identity": identity}}


async def test_nothing_of_the_process_is_read(cloud, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login process password own")
    (tmp_path / "secure.yaml").write_text("clouds: {prod: {auth: {password: own}}}")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OS_CLIENT_SECURE_FILE", str(tmp_path / "secure.yaml"))
    monkeypatch.setenv("OS_PASSWORD", "own")
    monkeypatch.setenv("OS_REGION_NAME", "two")
    missing = str(tmp_path / "missing")
    cloud.configure(cacert=missing, cert=missing, key=missing, profile=f"{cloud.url}/profile")
    await cloud.servers()

    assert [call.action for call in cloud.calls] == ["/v3/auth/tokens", "/one/public/v2.1/servers/detail"]
    assert not any("Authorization" in call.headers or b"own" in call.body for call in cloud.calls)


MISTAKES = {
    "clouds:\n  prod: [hunter2": "not valid YAML at line 2",
    "clouds: !!python/name:os.getcwd hunter2": "not valid YAML",
    "hunter2": "no mapping named clouds",
    "clouds: {test: {}}": "no cloud 'prod'; it has test",
    "clouds: {prod: hunter2}": "clouds.prod: must be an object",
    "clouds: {prod: {auth: {password: [hunter2]}}}": "clouds.prod.auth.auth_url: is required",
    "clouds: {prod: {auth: {auth_url: hunter2}}}": "auth_url must begin with",
    "clouds: {prod: {auth: {auth_url: URL, password: hunter2}}}": "needs a username and password",
    "clouds: {prod: {auth: {auth_url: URL, username: u, password: hunter2}}}": "needs project_name",
    "clouds: {prod: {auth_type: v3kerberos, auth: {auth_url: URL}}}": "clouds.prod.auth_type",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=list(MISTAKES.values()))
async def test_a_mistake_is_named_and_not_quoted(cloud, text, message):
    cloud.env.secrets["ns", "clouds"] = {"clouds.yaml": text.replace("URL", f'"{cloud.url}"')}
    with pytest.raises(Unauthorized, match="in the Secret ns/clouds") as raised:
        await cloud.servers()
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert not cloud.calls


async def test_a_region_or_service_that_the_catalogue_lacks(cloud):
    assert not await cloud.account.offers(Service.CINDER)
    cloud.configure(region_name="three")
    with pytest.raises(Unauthorized, match="no public compute endpoint in the region 'three'"):
        await cloud.servers()


async def test_pages_are_asked_for_by_marker(cloud):
    links = [{"rel": "next", "href": f"{cloud.url}/inner"}]
    pages = [{"servers": [{"id": "a"}], "servers_links": links}, {"servers": [{"id": "b"}]}]
    cloud.replies = [Reply.of_json(200, page) for page in pages]
    assert await cloud.servers() == ["a", "b"]
    assert str(cloud.calls[-1].url) == "/one/public/v2.1/servers/detail?marker=a"


@pytest.mark.parametrize(
    "reply", [Reply(200, b"<html/>"), Reply(200), Reply(404), Reply(302, headers={"Location": "/x"})]
)
async def test_a_proxys_answer_is_no_empty_list(cloud, reply):
    cloud.replies = [reply]
    with pytest.raises(Transient, match="Nova: GET servers"):
        await cloud.servers()
    assert len(cloud.calls) == 2


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
async def test_a_cloud_with_its_own_ca():
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    bundle = "# Société\r\n" + ca.cert_pem.bytes().decode()
    async with Cloud().serving(tls) as cloud:
        cloud.configure()
        with pytest.raises(Transient, match=r"TLS failed.*cacert"):
            await cloud.servers()
        cloud.configure(secret={"cacert": "/etc/ssl/ca.pem"})
        with pytest.raises(Unauthorized, match="no certificate"):
            await cloud.servers()

        for settings in ({"secret": {"cacert": bundle}}, {"verify": False}):
            cloud.configure(**settings)
            assert await cloud.servers() == []
        cloud.configure()
        cloud.env.config_maps["openshift-config", "cloud-provider-config"] = {"ca-bundle.pem": bundle}
        assert await cloud.servers() == []
        cloud.account.close()
        cloud.threads.close()
