"""The launcher does without botocore's client, so these tests hold it to what that client does."""

import asyncio
import contextlib
import os
import ssl
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
import trustme
from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.fence import Term, fenced_by
from nodesmith.providers.aws.launcher import Launcher
from nodesmith.providers.aws.sdk import Connection, Sdk, Settings
from tests.providers.aws.backend import serve
from tests.providers.aws.wire import xml
from tests.support.clock import StillClock

SECRET = {"aws_access_key_id": b"DUMMY", "aws_secret_access_key": b"dummy", "aws_session_token": b"temporary"}
PARAMETERS = {
    "ClientToken": "token",
    "MinCount": 1,
    "MaxCount": 1,
    "UserData": b"\x1f\x8b\xff compressed",
    "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "a&b=c", "Value": "é + 100%"}]}],
    "NetworkInterfaces": [{"DeviceIndex": 0, "Groups": ["sg-1", "sg-2"], "AssociatePublicIpAddress": False}],
}
ACCEPTED = xml({"RunInstancesResponse": {"ownerId": "123456789012", "instancesSet": [{"instanceId": "i-1"}]}})


def refusal(code, message):
    return xml({"Response": {"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": "r-1"}})


class Senders:
    """Makes the same call by botocore's client, or by the launcher."""

    def __init__(self, stack):
        self.stack, self.launcher = stack, Launcher()
        self.sdk = stack.enter_context(contextlib.closing(Sdk()))
        stack.push_async_callback(self.launcher.close)

    def connect(self, url=None, region="eu-west-1"):
        endpoints = {"ec2": url} if url else {}
        settings = Settings(region=region, secret_name="s", secret=SECRET, endpoints=endpoints, ca_bundle=None)
        self.connection = self.stack.enter_context(contextlib.closing(Connection(self.sdk, settings)))

    async def by_client(self):
        return await asyncio.to_thread(self.connection.call, "ec2", "RunInstances", PARAMETERS)

    async def by_launcher(self):
        endpoint = self.connection.ec2 or self.connection.locate_ec2()
        return await self.launcher.run_instances(endpoint, self.connection.keys(), PARAMETERS)


@pytest.fixture
async def senders():
    async with contextlib.AsyncExitStack() as stack:
        yield Senders(stack)


@pytest.mark.parametrize("path", ["", "/", "/services/ec2/"])
async def test_the_request_is_the_clients_and_its_signature_covers_what_arrives(senders, path, monkeypatch):
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 1, 1, tzinfo=UTC))
    arrived = []

    async def accept(request):
        signature, body = request.headers["Authorization"], await request.read()
        signed = signature.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        again = AWSRequest("POST", str(request.url), {name: request.headers[name] for name in signed}, body)
        SigV4Auth(senders.connection.keys(), "ec2", "eu-west-1").add_auth(again)
        arrived.append((again.headers["Authorization"] == signature, request.raw_path, body, signature))
        return web.Response(text=ACCEPTED)

    async with serve(accept) as url:
        senders.connect(url + path)
        theirs, ours = await senders.by_client(), await senders.by_launcher()

    assert arrived[0] == arrived[1]
    assert arrived[1][0]
    assert ours.items() <= theirs.items()
    assert ours["Instances"][0].id == "i-1"


REFUSALS = {
    "no capacity": (500, refusal("InsufficientInstanceCapacity", "none left"), {}),
    "throttled": (503, refusal("RequestLimitExceeded", "slow down"), {"Retry-After": "7"}),
    "a bad spec": (400, refusal("InvalidParameterValue", "r-1 has the token temporary"), {}),
    "forbidden": (403, refusal("UnauthorizedOperation", "not authorized to perform: iam:PassRole"), {}),
    "a proxy's error": (502, "<html><body>Bad gateway</body></html>", {}),
    "a proxy's page": (200, "<html>Sign in</html>", {}),
    "no body": (503, "", {}),
    "not XML": (400, "no", {}),
    "cut short": (200, ACCEPTED[:-9], {}),
    "a redirect": (307, "<Response/>", {"Location": "/elsewhere"}),
}


@pytest.mark.parametrize(("status", "text", "headers"), REFUSALS.values(), ids=list(REFUSALS))
async def test_a_refusal_means_what_it_means_to_the_client(senders, status, text, headers):
    paths = []

    async def refuse(request):
        paths.append(request.path)
        return web.Response(status=status, text=text, headers=headers)

    async with serve(refuse) as url:
        senders.connect(url)
        with pytest.raises(CloudError) as theirs:
            await senders.by_client()
        with pytest.raises(CloudError) as ours:
            await senders.by_launcher()

    assert (ours.type, vars(ours.value)) == (theirs.type, vars(theirs.value))
    assert paths == ["/", "/"]


async def test_a_launch_whose_reply_is_lost_is_in_doubt_and_is_not_repeated(senders):
    arrived = []

    async def hang_up(request):
        arrived.append(await request.read())
        request.transport.abort()
        return web.Response()

    async with serve(hang_up) as url:
        senders.connect(url)
        with pytest.raises(Transient, match="no reply") as raised:
            await senders.by_launcher()

    assert (raised.value.may_have_acted, len(arrived)) == (True, 1)


@pytest.mark.parametrize("why", ["the Lease is in doubt", "the provider is closed"])
async def test_nothing_is_sent_once(senders, why):
    arrived, term = [], Term(StillClock(), 10)

    async def accept(request):
        arrived.append(request)
        return web.Response(text=ACCEPTED)

    async with serve(accept) as url:
        senders.connect(url)
        await asyncio.create_task(senders.by_launcher(), context=fenced_by(term))
        if why == "the Lease is in doubt":
            term.end()
        else:
            await senders.launcher.close()
        with pytest.raises(Transient):
            await asyncio.create_task(senders.by_launcher(), context=fenced_by(term))

    assert len(arrived) == 1


async def test_only_the_named_authority_is_trusted_and_a_change_of_its_file_is_followed(senders, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    trustme.CA().cert_pem.write_to_path(bundle := tmp_path / "bundle.pem")
    os.utime(bundle, (0, 0))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(bundle))

    async def accept(_request):
        return web.Response(text=ACCEPTED)

    async with serve(accept, tls) as url:
        senders.connect(url)
        with pytest.raises(Transient, match="Certificate"):
            await senders.by_launcher()
        authority.cert_pem.write_to_path(bundle)
        assert (await senders.by_launcher())["Instances"]


@pytest.mark.parametrize("variant", ["", "AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT"])
async def test_the_host_and_the_signing_region_are_those_that_botocores_rules_give(senders, variant, monkeypatch):
    """A presigned URL shows both, and sends nothing."""
    if variant:
        monkeypatch.setenv(variant, "true")
    for region in ("us-east-1", "us-gov-west-1", "cn-north-1", "eusc-de-east-1", "us-isob-east-1", "xx-future-9"):
        senders.connect(region=region)
        endpoint = senders.connection.locate_ec2()
        by_rules = senders.connection._client("ec2").generate_presigned_url("run_instances", PARAMETERS)
        assert urlsplit(endpoint.url)[:2] == urlsplit(by_rules)[:2]
        assert f"%2F{endpoint.region}%2Fec2%2F" in by_rules
