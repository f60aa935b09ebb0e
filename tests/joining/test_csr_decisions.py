"""The security boundary, check by check: each case differs from a good request in one thing."""

import base64
from dataclasses import dataclass, field, replace
from datetime import timedelta
from ipaddress import ip_address, ip_network

import msgspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from cryptography.x509.oid import NameOID
from hypothesis import given, settings
from hypothesis import strategies as st

from nodesmith.api import certificates as names
from nodesmith.api import keys
from nodesmith.api.certificates import CLIENT_SIGNER, CSRS, SERVING_SIGNER
from nodesmith.controllers.csr import decisions
from nodesmith.controllers.csr.decisions import Approve, Hold, Seen
from nodesmith.controllers.csr.identity import Identity
from nodesmith.controllers.csr.reserved import Reserved
from nodesmith.controllers.state.names import addresses, claimed_names
from tests.support import objects
from tests.support.joining import KEY, request_pem, subject
from tests.support.objects import NOW, ago

NAME, USER = "host-k.internal", "system:node:host-k.internal"
WINDOW = timedelta(hours=2)
OWN = {
    "InternalDNS": "Host-K.internal.",
    "Hostname": "host-k",
    "ExternalDNS": "k.example.test",
    "InternalIP": "192.0.2.1",
    "ExternalIP": "2001:DB8:0::1",
}
OWN_ALTERNATIVES = (NAME, "host-k", "k.example.test", "192.0.2.1", "2001:db8::1")
OTHERS = {"InternalDNS": "host-b.internal", "InternalIP": "192.0.2.2"}
MASTER = objects.node("cp-1", status={"addresses": [{"type": "InternalIP", "address": "192.0.2.101"}]})
RESERVED = Reserved(
    service_ranges=(ip_network("10.96.0.0/12"), ip_network("fd00:96::/108")),
    api=frozenset({"api.example.test", "192.0.2.100"}),
    has_api_service=True,
).with_control_plane([MASTER])
NODE = objects.node(NAME)
LINK = {"name": NAME, "uid": NODE.uid}


def machine(name="a", addresses=OWN, age=60, spec=None, deleting=False, **status):
    status["addresses"] = [{"type": kind, "address": address} for kind, address in addresses.items()]
    metadata = {"deletionTimestamp": ago(0)} if deleting else {}
    return objects.machine(name, spec, status, creationTimestamp=ago(age), **metadata)


def csr(created=0, conditions=(), uid="u", **spec):
    body = {"metadata": {"name": "csr", "uid": uid, "creationTimestamp": ago(created)}, "spec": spec}
    return CSRS.decode(msgspec.json.encode(body | {"status": {"conditions": conditions}}))


@dataclass(frozen=True)
class Case:
    signer: str = CLIENT_SIGNER
    username: str = names.BOOTSTRAPPER
    groups: tuple = names.BOOTSTRAPPER_GROUPS
    usages: tuple = ("digital signature", "client auth")
    common_name: str = USER
    organizations: tuple = ("system:nodes",)
    more_subject: tuple = ()
    alternatives: tuple = ()
    extension: object = None
    pem: bytes | None = None
    machines: tuple = (machine(),)
    node: object = None
    reserved: Reserved = RESERVED
    tokens: dict = field(default_factory=lambda: {"system:bootstrap:aaaaaa": "a", "system:bootstrap:bbbbbb": "b"})

    def request(self):
        attributes = [*subject(self.common_name, *self.organizations), *self.more_subject]
        return request_pem(attributes, self.alternatives, self.extension)

    def outcome(self):
        spec = {"signerName": self.signer, "username": self.username, "groups": self.groups, "usages": self.usages}
        sent = csr(request=self.pem or self.request(), **spec)
        if (kind := decisions.kind_of(sent)) is None:
            return "Ignored"
        verdict = request = decisions.examine(kind, sent)
        if not isinstance(request, Hold):
            verdict = decisions.judge(request, self._seen(request.identity), WINDOW)
        return verdict.reason if isinstance(verdict, Hold) else type(verdict).__name__

    def _seen(self, identity):
        machines, wanted = (*self.machines, machine("b", OTHERS)), identity.dns_names | set(map(str, identity.ips))
        return Seen(
            node=self.node if self.node and self.node.name == identity.node_name else None,
            namesakes=[each for each in machines if identity.node_name in claimed_names(each)],
            token_holder=next((each for each in machines if each.name == self.tokens.get(self.username)), None),
            sharers=[each for each in machines if wanted & addresses(each)],
            reserved=self.reserved,
        )

    def but(self, **changes):
        return replace(self, **changes)


CLIENT = Case()
TOKEN = Case(username="system:bootstrap:aaaaaa", groups=names.TOKEN_GROUPS)
SERVING = Case(
    signer=SERVING_SIGNER,
    username=USER,
    groups=("system:nodes", "system:authenticated"),
    usages=("digital signature", "server auth"),
    alternatives=OWN_ALTERNATIVES,
    machines=(machine(nodeRef=LINK),),
    node=NODE,
)
LONG_NAME = "a" * 63
EMAIL, URI = x509.RFC822Name("a@example.test"), x509.UniformResourceIdentifier("spiffe://a")

GOOD = {
    "client": CLIENT,
    "client with key encipherment": CLIENT.but(usages=(*CLIENT.usages, "key encipherment")),
    "client just before its Machine": CLIENT.but(machines=(machine(age=-9),)),
    "client at the window's end": CLIENT.but(machines=(machine(age=7199),)),
    "a name that a failed Machine had": CLIENT.but(machines=(machine("old", phase="Failed"), machine())),
    "a name longer than X.509 likes": CLIENT.but(
        common_name=f"system:node:{LONG_NAME}", machines=(machine(addresses={"InternalDNS": LONG_NAME}),)
    ),
    "CRLF": CLIENT.but(pem=CLIENT.request().replace(b"\n", b"\r\n")),
    "client after a stranger was linked": CLIENT.but(machines=(machine(nodeRef={"name": "stranger"}),)),
    "token": TOKEN,
    "token after a stranger was linked": TOKEN.but(machines=(machine(nodeRef={"name": "stranger"}),)),
    "token for the Machine's own name": TOKEN.but(common_name="system:node:a"),
    "token for the Hostname": TOKEN.but(common_name="system:node:host-k"),
    "token after a long wait for capacity": TOKEN.but(machines=(machine(age=86400),)),
    "serving": SERVING,
    "serving with key encipherment": SERVING.but(usages=(*SERVING.usages, "key encipherment")),
    "serving for fewer names, in capitals": SERVING.but(alternatives=("HOST-K",)),
    "serving for an old Machine": SERVING.but(machines=(machine(nodeRef=LINK, age=10**7),)),
    "serving while it drains": SERVING.but(machines=(machine(nodeRef=LINK, deleting=True),)),
    "serving for a Node named after its Machine": SERVING.but(
        username="system:node:a",
        common_name="system:node:a",
        alternatives=("a", "192.0.2.1"),
        node=objects.node("a"),
        machines=(machine(nodeRef={"name": "a"}),),
    ),
}


@pytest.mark.parametrize("case", GOOD.values(), ids=list(GOOD))
def test_approved(case):
    assert case.outcome() == "Approve"


def der(tag, *parts):
    body = b"".join(parts)
    return bytes([tag]) + (bytes([len(body)]) if len(body) < 128 else _long_length(len(body))) + body


def _long_length(length):
    digits = length.to_bytes((length.bit_length() + 7) // 8)
    return bytes([0x80 + len(digits)]) + digits


def as_pem(content):
    return b"-----BEGIN CERTIFICATE REQUEST-----\n%s-----END CERTIFICATE REQUEST-----\n" % base64.encodebytes(content)


def with_extension_lists(*lists):
    """A well-signed request with one attribute for each (OID in hex, DNS name). No library would write two."""
    attributes = []
    for oid, name in lists:
        extension = der(0x30, bytes.fromhex("0603551d11"), der(0x04, der(0x30, der(0x82, name.encode()))))
        attributes.append(der(0x30, der(0x06, bytes.fromhex(oid)), der(0x31, der(0x30, extension))))
    key = KEY.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    name = x509.Name(subject(USER, "system:nodes")).public_bytes()
    info = der(0x30, der(0x02, b"\0"), name, key, der(0xA0, *sorted(attributes)))
    signature = der(0x03, b"\0", KEY.sign(info, ec.ECDSA(hashes.SHA256())))
    return as_pem(der(0x30, info, der(0x30, bytes.fromhex("06082a8648ce3d040302")), signature))


STANDARD, MICROSOFT = "2a864886f70d01090e", "2b06010401823702010e"
CLIENT_DER = x509.load_pem_x509_csr(CLIENT.request()).public_bytes(Encoding.DER)

ANY_KIND = {
    "no organization": ({"organizations": ()}, "MalformedRequest"),
    "another organization": ({"organizations": ("system:masters",)}, "MalformedRequest"),
    "a second organization": ({"organizations": ("system:masters", "system:nodes")}, "MalformedRequest"),
    "a second common name": ({"more_subject": subject("system:node:host-b.internal")}, "MalformedRequest"),
    "a unit": ({"more_subject": [x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, "x")]}, "MalformedRequest"),
    "not a Node": ({"common_name": "admin"}, "MalformedRequest"),
    "an empty name": ({"common_name": "system:node:"}, "MalformedRequest"),
    "a path for a name": ({"common_name": "system:node:../secrets"}, "MalformedRequest"),
    "a line break after the name": ({"common_name": USER + "\n"}, "MalformedRequest"),
    "a Kelvin sign for a k": ({"common_name": USER.replace("k", "\u212a")}, "MalformedRequest"),
    "an email address": ({"alternatives": (NAME, EMAIL)}, "MalformedRequest"),
    "a URI": ({"alternatives": (NAME, URI)}, "MalformedRequest"),
    "an authority's powers": ({"extension": x509.BasicConstraints(ca=True, path_length=None)}, "MalformedRequest"),
    "no PEM": ({"pem": b"hello"}, "MalformedRequest"),
    "no request in the PEM": ({"pem": as_pem(b"hello")}, "MalformedRequest"),
    "no usages": ({"usages": ()}, "WrongUsages"),
    "both purposes": ({"usages": ("digital signature", "client auth", "server auth")}, "WrongUsages"),
    "another signer": ({"signer": "kubernetes.io/kube-apiserver-client"}, "Ignored"),
}
ANY_CLIENT = {
    "a DNS name": ({"alternatives": (NAME,)}, "MalformedRequest"),
    "an IP address": ({"alternatives": ("192.0.2.1",)}, "MalformedRequest"),
    "another PEM type": ({"pem": CLIENT.request().replace(b" CERT", b" NEW CERT")}, "MalformedRequest"),
    "two PEM blocks": ({"pem": CLIENT.request() * 2}, "MalformedRequest"),
    "a false signature": ({"pem": as_pem(CLIENT_DER[:-1] + bytes([CLIENT_DER[-1] ^ 1]))}, "MalformedRequest"),
    "no signature usage": ({"usages": ("key encipherment", "client auth")}, "WrongUsages"),
    "a Node's renewal": ({"username": USER, "groups": SERVING.groups}, "Ignored"),
    "the Node exists": ({"node": NODE}, "NodeExists"),
    "the Machine had a Node": ({"machines": (machine(nodeRef={"name": "host-k"}),)}, "MachineHasNode"),
    "the Machine is deleted": ({"machines": (machine(deleting=True),)}, "MachineEnding"),
    "the Machine failed": ({"machines": (machine(phase="Failed"),)}, "MachineEnding"),
    "two Machines have the name": ({"machines": (machine(), machine("twin"))}, "AmbiguousMachine"),
    "it was another Machine's Node": ({"machines": (machine(), machine("c", {}, nodeRef=LINK))}, "AmbiguousMachine"),
}
KUBEADM_GROUP = "system:bootstrappers:kubeadm:default-node-token"
REFUSALS = {
    **{
        f"{kind}: {title}": (good.but(**changes), reason)
        for kind, good in {"client": CLIENT, "token": TOKEN, "serving": SERVING}.items()
        for title, (changes, reason) in (ANY_KIND if good is SERVING else ANY_KIND | ANY_CLIENT).items()
    },
    "client: another account": (CLIENT.but(username="system:serviceaccount:default:node-bootstrapper"), "Ignored"),
    "client: a group too many": (CLIENT.but(groups=(*CLIENT.groups, "x")), "WrongRequester"),
    "client: a group too few": (CLIENT.but(groups=CLIENT.groups[1:]), "WrongRequester"),
    "client: no Machine": (CLIENT.but(machines=()), "NoMachine"),
    "client: only a Hostname": (CLIENT.but(common_name="system:node:host-k"), "NoMachine"),
    "client: only the Machine's name": (CLIENT.but(common_name="system:node:a"), "NoMachine"),
    "client: a lookalike address": (
        CLIENT.but(machines=(machine(addresses={"InternalDNS": NAME.replace("k", "\u212a")}),)),
        "NoMachine",
    ),
    "client: too early": (CLIENT.but(machines=(machine(age=-10),)), "OutsideJoinWindow"),
    "client: too late": (CLIENT.but(machines=(machine(age=7200),)), "OutsideJoinWindow"),
    "token: another Machine's name": (TOKEN.but(common_name="system:node:host-b.internal"), "ForeignName"),
    "token: nobody's name": (TOKEN.but(common_name="system:node:control-plane-1"), "ForeignName"),
    "token: an external name": (TOKEN.but(common_name="system:node:k.example.test"), "ForeignName"),
    "token: another Machine's": (TOKEN.but(username="system:bootstrap:bbbbbb"), "ForeignName"),
    "token: revoked": (TOKEN.but(tokens={}), "TokenRevoked"),
    "token: kubeadm's": (TOKEN.but(groups=(KUBEADM_GROUP, *TOKEN.groups[1:])), "Ignored"),
    "token: also kubeadm's": (TOKEN.but(groups=(KUBEADM_GROUP, *TOKEN.groups)), "WrongRequester"),
    "token: for serving": (SERVING.but(username=TOKEN.username, groups=TOKEN.groups), "Ignored"),
    "serving: from another Node": (SERVING.but(username="system:node:host-b.internal"), "WrongRequester"),
    "serving: not authenticated": (SERVING.but(groups=("system:nodes",)), "WrongRequester"),
    "serving: not from a Node": (SERVING.but(groups=("system:authenticated",)), "Ignored"),
    "serving: a third usage": (SERVING.but(usages=(*SERVING.usages, "cert sign")), "WrongUsages"),
    "serving: no names": (SERVING.but(alternatives=()), "MalformedRequest"),
    "serving: a wildcard": (SERVING.but(alternatives=("*.internal",)), "MalformedRequest"),
    "serving: a network": (SERVING.but(alternatives=(x509.IPAddress(ip_network("192.0.2.1/32")),)), "MalformedRequest"),
    "serving: a foreign name": (SERVING.but(alternatives=(NAME, "kubernetes.default")), "ForeignAddress"),
    "serving: a foreign IP": (SERVING.but(alternatives=(NAME, "192.0.2.2")), "ForeignAddress"),
    "serving: its IP as a name": (SERVING.but(alternatives=(x509.DNSName("192.0.2.1"),)), "ForeignAddress"),
    "serving: no Node": (SERVING.but(node=None), "NoNode"),
    "serving: not linked yet": (SERVING.but(machines=(machine(),)), "NotLinked"),
    "serving: linked to an earlier Node": (SERVING.but(machines=(machine(nodeRef=LINK | {"uid": "x"}),)), "NotLinked"),
    "serving: no addresses yet": (SERVING.but(machines=(machine(addresses={}, nodeRef=LINK),)), "ForeignName"),
    "serving: the Machine failed": (SERVING.but(machines=(machine(nodeRef=LINK, phase="Failed"),)), "MachineEnding"),
    "serving: a deleted Machine's address has passed to another": (
        SERVING.but(machines=(machine(nodeRef=LINK, deleting=True), machine("heir", {"InternalIP": "192.0.2.1"}))),
        "SharedAddress",
    ),
    "serving: a guest reports another Machine's address": (
        SERVING.but(machines=(*SERVING.machines, machine("victim", {"InternalIP": "192.0.2.1"}))),
        "SharedAddress",
    ),
    "serving: two Machines": (
        SERVING.but(machines=(*SERVING.machines, machine("c", nodeRef=LINK))),
        "AmbiguousMachine",
    ),
    "serving: linked to a stranger by its providerID": (
        SERVING.but(alternatives=("192.0.2.2",), machines=(machine("c", OTHERS, nodeRef=LINK),)),
        "ForeignName",
    ),
    "serving: linked to its own Machine and a stranger": (
        SERVING.but(alternatives=("192.0.2.2",), machines=(machine("c", OTHERS, nodeRef=LINK), *SERVING.machines)),
        "ForeignAddress",
    ),
    "serving: no Machine, but a Machine's address": (
        SERVING.but(machines=(), alternatives=("192.0.2.2",)),
        "NotLinked",
    ),
    "serving: no Machine at all": (SERVING.but(machines=()), "AskKubelet"),
}


@pytest.mark.parametrize(("case", "outcome"), REFUSALS.values(), ids=list(REFUSALS))
def test_not_approved(case, outcome):
    assert case.outcome() == outcome


def reporting(kind, address):
    """A request for an address that the Machine does list, as it does whatever a vSphere guest reports."""
    listing = machine(addresses={"InternalDNS": NAME, kind: address}, nodeRef=LINK)
    return SERVING.but(alternatives=(NAME, address), machines=(listing,))


RESERVED_IPS = (
    *("10.96.0.1", "10.100.3.4", "::ffff:10.96.0.1", "fd00:96::1"),
    *("127.0.0.1", "127.8.8.8", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::"),
    *("169.254.1.1", "::ffff:169.254.1.1", "fe80::1"),
    *("192.0.2.100", "::ffff:192.0.2.100", "192.0.2.101"),
)
RESERVED_NAMES = (
    *("kubernetes", "kubernetes.default", "Kubernetes.Default.svc", "kubernetes.default.svc.corp.test", "db.prod.svc"),
    *("localhost", "api.example.test", "cp-1"),
)


@pytest.mark.parametrize("address", [*RESERVED_IPS, *RESERVED_NAMES])
def test_a_reserved_address_is_approved_for_a_master_alone(address):
    case = reporting("InternalIP" if address in RESERVED_IPS else "Hostname", address)
    assert case.outcome() == "ReservedAddress"
    assert case.but(node=objects.node(NAME, labels={keys.CONTROL_PLANE_LABELS[0]: ""})).outcome() == "Approve"


def test_no_service_range_is_assumed():
    assert reporting("InternalIP", "10.96.0.1").but(reserved=Reserved(has_api_service=True)).outcome() == "Approve"
    assert SERVING.but(reserved=Reserved()).outcome() == "ServiceAddressUnknown"
    assert SERVING.but(reserved=Reserved(), alternatives=(NAME,)).outcome() == "Approve"


@pytest.mark.parametrize("first", [STANDARD, MICROSOFT])
def test_names_cannot_hide_in_a_second_list_of_extensions(first):
    assert SERVING.but(pem=with_extension_lists((STANDARD, NAME))).outcome() == "Approve"
    hidden = with_extension_lists((first, NAME), (STANDARD, "kubernetes.default.svc.cluster.local"))
    assert SERVING.but(pem=hidden).outcome() == "MalformedRequest"


CHARACTERS = "akK0.-:*/ \n\0\u212a"
NOISE = st.text(CHARACTERS, min_size=1)


def near(text):
    """Anything but the text itself: a small edit of it, another identity of the cluster, or noise."""
    edits = st.builds(
        lambda at, new, cut: text[:at] + new + text[at + cut :],
        st.integers(0, len(text)),
        st.text(CHARACTERS, max_size=2),
        st.integers(0, 2),
    )
    known = ["system:masters", "system:node:control-plane-1", "system:bootstrap:bbbbbb", CLIENT_SIGNER, SERVING_SIGNER]
    return st.one_of(edits, st.sampled_from(known), NOISE).filter(lambda new: new and new != text)


def one_changed(values):
    def change(at):
        return near(values[at]).map(lambda new: (*values[:at], new, *values[at + 1 :]))

    return st.one_of(*map(change, range(len(values))))


FOREIGN_ALTERNATIVES = st.one_of(
    st.ip_addresses().map(x509.IPAddress),
    st.sampled_from([EMAIL, URI, "192.0.2.2", "::ffff:192.0.2.1", "host-b.internal"]),
    near(NAME).filter(str.isascii).map(x509.DNSName),
).filter(lambda name: str(getattr(name, "value", name)).lower() not in OWN_ALTERNATIVES)


def mutants(good):
    added_usage = st.sampled_from(["cert sign", "any", "client auth" if good is SERVING else "server auth"])
    mutations = {
        "signer": near(good.signer),
        "username": near(good.username),
        "groups": one_changed(good.groups),
        "usages": one_changed(good.usages) | added_usage.map(lambda new: (*good.usages, new)),
        "common_name": near(good.common_name),
        "organizations": one_changed(good.organizations) | NOISE.map(lambda new: (new, "system:nodes")),
        "alternatives": FOREIGN_ALTERNATIVES.map(lambda new: (*good.alternatives, new)),
    }
    return [st.builds(good.but, **{name: values}) for name, values in mutations.items()]


@settings(max_examples=400)
@given(st.sampled_from([*mutants(CLIENT), *mutants(TOKEN), *mutants(SERVING)]).flatmap(lambda cases: cases))
def test_no_change_of_an_identity_field_is_approved(case):
    assert case.outcome() != "Approve"


@given(st.integers(0, len(CLIENT_DER) - 1), st.integers(1, 255))
def test_damaged_bytes_are_refused_without_a_crash(at, flip):
    damaged = CLIENT_DER[:at] + bytes([CLIENT_DER[at] ^ flip]) + CLIENT_DER[at + 1 :]
    assert CLIENT.but(pem=as_pem(damaged)).outcome() == "MalformedRequest"


def identity(*ips, name=NAME, dns=(NAME,)):
    return Identity(name, frozenset(dns), frozenset(map(ip_address, ips)))


RENEWALS = {
    "the same": (identity("192.0.2.2", "192.0.2.1"), [], True),
    "another Node": (identity("192.0.2.1", "192.0.2.2", name="other"), [], False),
    "a name more": (identity("192.0.2.1", "192.0.2.2", dns=(NAME, "x")), [], False),
    "an IP more": (identity("192.0.2.1", "192.0.2.2", "127.9.0.1"), [], False),
    "an IP fewer": (identity("192.0.2.1"), [], False),
    "an egress IP in place of another": (identity("192.0.2.1", "127.9.0.1"), ["127.9.0.0/24"], True),
    "an IP outside the egress range": (identity("192.0.2.1", "127.8.0.1"), ["127.9.0.0/24", "::1"], False),
}


@pytest.mark.parametrize(("wanted", "egress", "approved"), RENEWALS.values(), ids=list(RENEWALS))
def test_renewal(wanted, egress, approved):
    verdict = decisions.judge_renewal(wanted, identity("192.0.2.1", "192.0.2.2"), list(map(ip_network, egress)))
    assert isinstance(verdict, Approve) is approved


def decided(kind, reason, seconds):
    return {"conditions": [{"type": kind, "status": "True", "reason": reason, "lastUpdateTime": ago(seconds)}]}


BACKLOGS = {
    "pending": ({}, 2),
    "over an hour old": ({"created": 3600}, 0),
    "from the future": ({"created": -10}, 0),
    "denied": (decided("Denied", "", 0), 0),
    "approved by us": (decided("Approved", "NodeCSRApprove", 0), 0),
    "just approved by another": (decided("Approved", "KubectlApprove", 29), 2),
    "approved by another": (decided("Approved", "KubectlApprove", 30), 0),
    "someone else's": ({"username": "alice"}, 0),
    "from one Node": ({"signerName": SERVING_SIGNER, "username": USER, "groups": SERVING.groups}, 1),
}


@pytest.mark.parametrize(("fields", "count"), BACKLOGS.values(), ids=list(BACKLOGS))
def test_what_two_requests_add_to_the_backlog(fields, count):
    fields = {"signerName": CLIENT_SIGNER, "username": names.BOOTSTRAPPER} | fields
    assert decisions.backlog([csr(uid=uid, **fields) for uid in "ab"], NOW) == count
