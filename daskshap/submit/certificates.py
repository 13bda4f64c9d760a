"""A certificate for one Dask cluster. Whoever reaches a scheduler without one could run code."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_CLOCK_SKEW = timedelta(days=1)
_NEVER = datetime(9999, 12, 31)  # it ends with its cluster, or with its schedule


class Certificate(NamedTuple):
    """As PEM. It is its own authority, and serves the scheduler, the workers and the driver."""

    cert: str
    key: str


def new_certificate() -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "daskshap")])
    unsigned = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.now(UTC).replace(tzinfo=None) - _CLOCK_SKEW,
        not_valid_after=_NEVER,
    )
    pem = serialization.Encoding.PEM
    cert = unsigned.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Certificate(cert.decode(), private.decode())
