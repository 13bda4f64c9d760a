"""A certificate for one Dask cluster. Whoever reaches a scheduler without one could run code."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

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


@contextmanager
def security_in_files() -> Iterator[Any]:
    """Dask's settings for a new certificate, in a folder that only its owner may read.

    It lies in the current folder, where a batch scheduler starts the workers too. Its path is
    relative, since dask-jobqueue hands it to a shell unquoted.
    """
    from distributed import Security

    certificate = new_certificate()
    with TemporaryDirectory(prefix=".daskshap-tls-", dir=".") as folder:
        cert, key = (f"{Path(folder).name}/{name}.pem" for name in ("cert", "key"))
        Path(cert).write_text(certificate.cert)
        Path(key).write_text(certificate.key)
        yield Security(
            require_encryption=True,
            tls_ca_file=cert,
            tls_client_cert=cert,
            tls_client_key=key,
            tls_scheduler_cert=cert,
            tls_scheduler_key=key,
            tls_worker_cert=cert,
            tls_worker_key=key,
        )
