"""Credentials, tokens, endpoints and refusals. Every URL that is called here is the simulator's."""

import asyncio
import codecs
import json

import pytest
from aiohttp import web

from nodesmith.cloud.errors import InvalidConfiguration, NoCapacity, Throttled, Transient, Unauthorized
from nodesmith.providers.gcp import HOST_BOUND
from nodesmith.providers.gcp.cluster import Service, base_url
from nodesmith.providers.gcp.errors import refusal
from nodesmith.providers.gcp.simulator.identity import POOL_AUDIENCE, SCOPE
from nodesmith.providers.gcp.simulator.server import EXCHANGE_PATH, TOKEN_PATH
from nodesmith.providers.gcp.simulator.wire import Refusal
from nodesmith.sandbox.certificates import write_serving_files
from nodesmith.sandbox.serving import serve, server_context
from tests.providers.gcp.backend import PROJECT
from tests.support.environment import StaticEnvironment


def use(project, info):
    project.set_credentials({"service_account.json": json.dumps(info)})


def federated(backend, **source):
    return {
        "type": "external_account",
        "audience": POOL_AUDIENCE,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": backend.url + EXCHANGE_PATH,
        "credential_source": source,
    }


async def test_one_token_serves_everybody_until_it_nears_expiry(project, backend):
    await asyncio.gather(*(project.machine(f"worker-{number}").plan() for number in range(5)))
    project.clock.advance(3000)
    await project.machine().find()
    assert len(backend.gce.identities.issued) == 1

    project.clock.advance(400)
    await project.machine().find()
    assert len(backend.gce.identities.issued) == 2


@pytest.fixture
async def secure_url(backend, tmp_path, monkeypatch):
    """google-auth impersonates only over TLS."""
    files = write_serving_files(tmp_path)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(files.ca))
    async with serve(backend.handle, server_context(files)) as url:
        yield url


@pytest.mark.parametrize("impersonating", [False, True])
async def test_a_federated_token_is_read_afresh_for_each_login(project, backend, secure_url, tmp_path, impersonating):
    info = federated(backend, file=str(tmp_path / "token"), format={"type": "text"})
    if impersonating:
        account = "machine-api@example.iam.gserviceaccount.com"
        url = f"{secure_url}/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        info["service_account_impersonation_url"] = url
    use(project, info)
    for token in ("first", "second"):
        (tmp_path / "token").write_text(token)
        backend.gce.identities.subject_tokens = {token}
        assert await project.machine().find() is None
        project.clock.advance(3600)
    assert len(backend.gce.identities.issued) == (4 if impersonating else 2)


async def test_the_account_attached_to_our_own_instance_needs_no_key(project, backend, monkeypatch):
    email = f"masters@{PROJECT}.iam.gserviceaccount.com"
    await project.machine("master", serviceAccounts=[{"email": email, "scopes": [SCOPE]}]).create()
    monkeypatch.setenv("GCE_METADATA_HOST", backend.url.removeprefix("http://"))
    use(project, info := {"type": "attached_service_account", "client_email": email})
    with pytest.raises(Unauthorized, match=f"does not have {email} attached"):
        await project.machine().find()

    backend.gce.local_instance = "master"
    assert await project.machine().find() is None
    assert backend.gce.identities.holder(backend.exchanges[-1].headers["Authorization"]) == email
    assert HOST_BOUND.search(json.dumps(info).encode()), "the user's own machine would be asked for a token"

    backend.impostors["/token"] = lambda: web.Response(status=503)
    project.clock.advance(3600)
    with pytest.raises(Transient, match="gave no token"):
        await project.machine().find()


async def test_a_federated_token_from_a_url(project, backend):
    backend.impostors["/subject"] = lambda: web.json_response({"value": "served"})
    backend.gce.identities.subject_tokens.add("served")
    in_json = {"type": "json", "subject_token_field_name": "value"}
    use(project, federated(backend, url=f"{backend.url}/subject", format=in_json))
    assert await project.machine().find() is None


async def test_an_aws_identity_is_offered_as_a_signed_request(project, backend, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.setenv(name, "dummy")
    verifier = "https://127.0.0.1/?Action=GetCallerIdentity"  # only signed, never called
    use(project, federated(backend, environment_id="aws1", regional_cred_verification_url=verifier))

    with pytest.raises(Unauthorized, match="invalid_grant"):
        await project.machine().find()
    [exchange] = backend.exchanges
    assert "AWS4-HMAC-SHA256" in exchange.body["subjectToken"]


async def test_a_secret_cannot_run_an_executable(project, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "1")
    use(project, federated(backend, executable={"command": f"touch {tmp_path / 'ran'}"}))

    with pytest.raises(Unauthorized, match="executable is not allowed"):
        await project.machine().find()
    assert not (tmp_path / "ran").exists()


async def test_an_unusable_secret_is_explained_and_never_quoted(project, backend, tmp_path):
    key = backend.keys[0]
    documents = {
        "is not a Google credentials file": json.dumps(key)[:-40],
        "its type must be service_account or external_account": json.dumps(key | {"type": "authorized_user"}),
        "lacks client_email": json.dumps(key | {"client_email": None}),
        "private_key or universe_domain is malformed": json.dumps(key | {"private_key": key["private_key"][:400]}),
        "invalid_grant: Invalid JWT Signature": json.dumps(key | {"private_key_id": "revoked"}),
        "credential_source or universe_domain is malformed": json.dumps(federated(backend, neither="file nor url")),
        "absent' was not found": json.dumps(federated(backend, file=str(tmp_path / "absent"))),
    }
    secrets = {said: {"service_account.json": text} for said, text in documents.items()}
    for said, data in (secrets | {"it has no key service_account.json": {"key.json": "{}"}}).items():
        project.set_credentials(data)
        with pytest.raises(Unauthorized, match=f"/gcp-cloud-credentials cannot be used: .*{said}") as error:
            await project.machine().find()
        assert not [secret for secret in backend.secret_values() if secret in str(error.value)]


async def test_a_key_saved_on_windows_gives_the_project_and_the_quota_project(project, backend):
    text = json.dumps(backend.keys[0] | {"quota_project_id": "billed"}, indent=2).replace("\n", "\r\n")
    project.set_credentials({"service_account.json": codecs.BOM_UTF8 + text.encode()})

    assert (await project.machine(projectID=None).create()).provider_id.startswith(f"gce://{PROJECT}/")
    assert backend.exchanges[-1].headers["X-Goog-User-Project"] == "billed"


async def test_credentials_without_a_project_leave_it_to_the_cluster(project, backend):
    use(project, federated(backend, file="unread"))
    machine = project.machine(projectID=None).object
    with pytest.raises(InvalidConfiguration, match="projectID: is required"):
        await project.provider.locate(machine)

    project.env.platforms["gcp"] = {"projectID": "the-clusters"}
    assert (await project.provider.locate(machine))["project"] == "the-clusters"


async def test_in_another_universe_a_key_signs_its_own_token(project, backend, monkeypatch):
    universes = []

    def watched(env, service, universe):
        universes.append(universe)
        return base_url(env, service, universe)

    monkeypatch.setattr("nodesmith.providers.gcp.account.base_url", watched)
    use(project, backend.keys[0] | {"universe_domain": "sovereign.invalid"})

    assert (await project.machine().create()).state == "RUNNING"
    assert set(universes) == {"sovereign.invalid"}
    assert backend.gce.identities.issued == []


ENDPOINTS = {
    "the universe's own": ("", "", "https://compute.sovereign.invalid/compute/v1"),
    "the cluster's": ("", "https://psc.invalid", "https://psc.invalid/compute/v1"),
    "the process's comes first": ("own.invalid:8443", "https://psc.invalid", "https://own.invalid:8443/compute/v1"),
    "with its root": ("https://own.invalid/compute/v1/", "", "https://own.invalid/compute/v1"),
}


@pytest.mark.parametrize(("variable", "listed", "url"), ENDPOINTS.values(), ids=list(ENDPOINTS))
def test_endpoints(monkeypatch, clock, variable, listed, url):
    env = StaticEnvironment(clock, "any")
    monkeypatch.setenv("NODESMITH_GCP_COMPUTE_ENDPOINT", variable)
    if listed:
        env.platforms["gcp"] = {"serviceEndpoints": [{"name": "Compute", "url": listed}]}
    assert base_url(env, Service.COMPUTE, "sovereign.invalid") == url
    assert base_url(env, Service.RESOURCE_MANAGER, "x.invalid") == "https://cloudresourcemanager.x.invalid/v3"


@pytest.mark.parametrize(("status", "cause"), [(429, Throttled), (503, Transient), (200, Transient)])
async def test_a_struggling_token_service_is_not_blamed_on_the_secret(project, backend, status, cause):
    backend.impostors[TOKEN_PATH] = lambda: web.Response(status=status, text="Try later")
    with pytest.raises(cause):
        await project.machine().plan()
    assert len(backend.exchanges) == 1


REFUSALS = [
    (403, "rateLimitExceeded", Throttled),
    (403, "userRateLimitExceeded", Throttled),
    (429, "RESOURCE_EXHAUSTED", Throttled),
    (403, "quotaExceeded", NoCapacity),
    (401, "authError", Unauthorized),
    (403, "accessNotConfigured", Unauthorized),
    (400, "invalid", InvalidConfiguration),
    (413, "fieldSizeTooLarge", InvalidConfiguration),
    (400, "resourceNotReady", Transient),
    (503, "backendError", Transient),
]


@pytest.mark.parametrize(("status", "reason", "cause"), REFUSALS)
def test_refusals_are_named_by_cause(status, reason, cause):
    error = refusal("instances.insert", status, json.dumps(Refusal(status, reason, "Why\n not.").body()).encode())
    assert (type(error), str(error)) == (cause, f"instances.insert: {reason}: Why not.")
