"""Issuing certificates."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CLOCK_SKEW = timedelta(hours=1)
AUTHORITY_LIFETIME = timedelta(days=3650)
SERVING_LIFETIME = timedelta(days=365)
SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Pair:
    """A certificate and its key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def load(cls, certificate: bytes, key: bytes) -> Self | None:
        """Parse a certificate and its key. Return None unless they are a pair such as we issue."""
        try:
            public, private = x509.load_pem_x509_certificate(certificate), load_pem_private_key(key, None)
        except (ValueError, TypeError):
            return None
        if isinstance(private, ec.EllipticCurvePrivateKey) and private.public_key() == public.public_key():
            return cls(public, private)
        return None

    @classmethod
    def authority(cls, name: str, now: datetime) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        builder = (
            _builder(_name(name), _name(name), key, now, AUTHORITY_LIFETIME)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(SIGNS_CERTIFICATES, critical=True)
        )
        return cls(builder.sign(key, hashes.SHA256()), key)

    def issue(self, hosts: Iterable[str], now: datetime) -> "Pair":
        """Return a server's pair, signed by this authority."""
        key = ec.generate_private_key(ec.SECP256R1())
        builder = (
            _builder(_name("nodesmith"), self.certificate.subject, key, now, SERVING_LIFETIME)
            .add_extension(x509.SubjectAlternativeName(map(_host, sorted(hosts))), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), critical=False)
        )
        return Pair(builder.sign(self.key, hashes.SHA256()), key)

    def issue_client(self, user: str, group: str, now: datetime) -> "Pair":
        """Return a Kubernetes user's pair, signed by this authority."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, group), *_name(user)])
        builder = _builder(subject, self.certificate.subject, key, now, SERVING_LIFETIME).add_extension(
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False
        )
        return Pair(builder.sign(self.key, hashes.SHA256()), key)

    def serves(self, hosts: Iterable[str], authority: "Pair") -> bool:
        try:
            names = self.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            signer = self.certificate.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value
        except x509.ExtensionNotFound:
            return False
        expected = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
        return signer == expected and set(map(_host, hosts)) <= set(names)

    def is_due(self, now: datetime) -> bool:
        """Tell whether two thirds of the certificate's life are over."""
        start, end = self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc
        return now > start + (end - start) * 2 / 3

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

    @property
    def key_pem(self) -> bytes:
        # The sandbox's kube-apiserver also signs tokens with its key, and reads a public key from no other format.
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, lifetime: timedelta
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
