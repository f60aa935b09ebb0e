import json

import pytest

from nodesmith.cloud.errors import (
    Forbidden,
    InvalidConfiguration,
    NoAddress,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
)
from nodesmith.providers.openstack.errors import ABSENT, refusal


def fault(kind, message, **more):
    return json.dumps({kind: {"message": message, **more}}).encode()


def neutron(kind, message="No."):
    return fault("NeutronError", message, type=kind, detail="")


def glance(status, message):
    return status, json.dumps({"message": f"{message}<br /><br />\n\n\n", "code": f"{status} X", "title": "X"}).encode()


def refused(status, body, of_spec=True, retry_after=""):
    headers = {"Retry-After": retry_after}
    return refusal("Nova: POST servers", status, body, headers, of_spec=of_spec, secrets=["c2VjcmV0", None])


CAUSES = {
    "Nova's quota": (403, fault("forbidden", "Quota exceeded for ram: Requested 2048"), NoCapacity),
    "a full server group": (403, fault("forbidden", "Quota exceeded, too many servers in group"), NoCapacity),
    "Neutron's quota": (409, neutron("OverQuota"), NoCapacity),
    "a full subnet": (409, neutron("IpAddressGenerationFailure"), NoAddress),
    "an address that a predecessor holds": (409, neutron("IpAddressAlreadyAllocated"), NoAddress),
    "Cinder's quota": (413, fault("overLimit", "VolumeLimitExceeded: Maximum number of volumes"), NoCapacity),
    "a limit kept in Keystone": (403, fault("forbidden", "Project p is over a limit for [Resource x]"), NoCapacity),
    "the quota of metadata": (403, fault("forbidden", "Maximum number of metadata items exceeds 128"), NoCapacity),
    "the quota of one volume": (413, fault("overLimit", "VolumeSizeExceedsLimit: Requested volume size"), NoCapacity),
    "a flavor without a disk": (
        403,
        fault("forbidden", "Only volume-backed servers are allowed for flavors with zero disk."),
        InvalidConfiguration,
    ),
    "a rate limit of old": (413, fault("overLimit", "This request was rate-limited."), Throttled),
    "a gateway's rate limit": (429, b"slow down", Throttled),
    "a policy": (403, neutron("PolicyNotAuthorized"), Forbidden),
    "a gateway's 403": (403, b"<html>Forbidden</html>", Unauthorized),
    "a refused token": (401, fault("error", "The request you have made requires authentication."), Unauthorized),
    "a bad key pair": (400, fault("badRequest", "Invalid key_name provided."), InvalidConfiguration),
    "a missing network": (404, neutron("NetworkNotFound"), InvalidConfiguration),
    "pairs without port security": (409, neutron("AddressPairAndPortSecurityRequired"), InvalidConfiguration),
    "a port in use": (409, fault("conflictingRequest", "Port 1 is still in use."), Transient),
    "Glance's quota": (*glance(413, "Image exceeds the storage quota: 9 bytes remaining."), NoCapacity),
    "Glance's limit kept in Keystone": (*glance(413, "Project p is over a limit for [Resource x]"), NoCapacity),
    "a full image store": (*glance(413, "Image storage media is full: no space"), NoCapacity),
    "the cap on one image": (*glance(413, "The incoming image is too large: cap"), NoCapacity),
    "the quota of properties": (*glance(413, "The limit has been exceeded on the number of allowed"), NoCapacity),
    "a bad image property": (*glance(400, "Provided object does not match schema 'image'"), InvalidConfiguration),
    "an image of another format": (*glance(415, "Image failed safety checks"), InvalidConfiguration),
    "a path that is not served": (*glance(404, "The resource could not be found."), Transient),
    "a proxy's 400": (400, b"<html>Bad request</html>", Transient),
    "a crash": (500, fault("computeFault", "Unexpected API Error."), Transient),
}


@pytest.mark.parametrize(("status", "body", "cause"), CAUSES.values(), ids=list(CAUSES))
def test_causes(status, body, cause):
    assert type(refused(status, body)) is cause


def test_only_a_request_made_from_the_spec_can_blame_it():
    assert type(refused(400, fault("badRequest", "No."), of_spec=False)) is Transient


def test_only_the_services_own_404_is_absence():
    assert refused(404, fault("itemNotFound", "Instance could not be found."), of_spec=False).code == ABSENT
    assert refused(404, b"<html>Not found</html>", of_spec=False).code != ABSENT
    assert refused(*glance(404, "The resource could not be found."), of_spec=False).code != ABSENT


def test_glances_words_are_kept_without_their_markup():
    assert str(refused(*glance(403, "Attribute 'size' is read-only."))).endswith("403: Attribute 'size' is read-only")


def test_octavias_words_are_kept_and_its_404_is_no_absence():
    body = json.dumps({"faultcode": "Client", "faultstring": "It is immutable.", "debuginfo": None}).encode()
    assert str(refused(409, body)).endswith("409: It is immutable")
    assert refused(404, body, of_spec=False).code != ABSENT


@pytest.mark.parametrize(
    ("words", "permission", "advice"),
    [
        ("(rule:create_port and rule:create_port:fixed_ips) is disallowed by policy", "member", "the role member"),
        ("(rule:create_port and rule:create_port:binding:profile) is disallowed by policy", "", "an administrator"),
        ("Tenant p not allowed to create port on this network", "", "on this network"),
    ],
)
def test_a_role_is_named_only_where_it_would_help(words, permission, advice):
    error = refusal("Neutron: POST ports", 403, neutron("X", words), "", of_spec=True, secrets=[], role="member")
    assert (error.permission, advice in str(error)) == (permission, True)


@pytest.mark.parametrize(
    ("kind", "advice"), [("IpAddressGenerationFailure", "allocation pools"), ("IpAddressInUse", "choose another")]
)
def test_a_want_of_addresses_gets_advice_that_fits(kind, advice):
    assert str(refused(409, neutron(kind))).endswith(advice)


def test_a_message_is_stable_and_holds_no_secret():
    words = "Invalid input:\n'c2VjcmV0' (Request-ID: req-0e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d10)"
    assert str(refused(400, fault("badRequest", words))) == "Nova: POST servers: HTTP 400: Invalid input: '[redacted]'"


@pytest.mark.parametrize(("header", "seconds"), [("120", 120), ("soon", None)])
def test_a_stated_delay(header, seconds):
    assert refused(429, b"", retry_after=header).retry_after == seconds
