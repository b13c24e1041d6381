"""The certificate authority that containers trust, so that the proxy can answer HTTPS requests.

Its key stays in the runner's cache. Nothing outside our containers is ever told to trust it.
"""

import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from citizen_bot.core.errors import PrerequisiteError
from citizen_bot.core.files import cache_dir
from citizen_bot.gateway.downloads.hosts import as_address

if TYPE_CHECKING:
    import ssl

_CERTIFICATE = b"-----BEGIN CERTIFICATE-----"
_CERTIFICATE_END = b"-----END CERTIFICATE-----\n"
_NAME = "citizen-bot recorded downloads"
# A task may set its clock to any date.
_VALID_FROM, _VALID_UNTIL = datetime(1990, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)


def authority_certificate() -> bytes:
    """Return the authority's certificate as PEM. Raises PrerequisiteError if it cannot be kept."""
    pem = _authority(cache_dir())
    return pem[pem.index(_CERTIFICATE) :]


def server_context(host: str) -> "ssl.SSLContext":
    """Return the TLS settings with which the proxy answers as `host`."""
    return _server_context(_authority(cache_dir()), host)


@cache
def _authority(folder: Path) -> bytes:
    """The key and then the certificate, made on first use."""
    path = folder / "downloads" / "authority.pem"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent) as file:  # Its mode is 600.
                file.write(_issue(None, None))
                file.flush()
                os.fsync(file.fileno())
                with suppress(FileExistsError):  # Another run was first, and may be using its own.
                    os.link(file.name, path)
        pem = path.read_bytes()
    except OSError as error:
        fix = "Make the folder writable, or set XDG_CACHE_HOME to one that is."
        raise PrerequisiteError(f"{path}: {error.strerror}. {fix}") from error
    if _CERTIFICATE not in pem or not pem.endswith(_CERTIFICATE_END):
        raise PrerequisiteError(f"{path}: the file is damaged. Delete it, and a new one is made.")
    return pem


@lru_cache(maxsize=256)
def _server_context(authority: bytes, host: str) -> "ssl.SSLContext":
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    with tempfile.NamedTemporaryFile() as file:  # The ssl module reads keys only from files.
        file.write(_issue(host, authority))
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _issue(host: str | None, authority: bytes | None) -> bytes:
    """A new key and its certificate, as PEM: for a host, or with no arguments for an authority."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID

    key = ec.generate_private_key(ec.SECP256R1())
    signer = serialization.load_pem_private_key(authority, None) if authority else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    is_authority = host is None
    issuer = x509.Name.from_rfc4514_string(f"O={_NAME}")
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder()
        .issuer_name(issuer)
        .subject_name(issuer if is_authority else x509.Name.from_rfc4514_string(f"OU={_NAME}"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(_VALID_FROM)
        .not_valid_after(_VALID_UNTIL)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        # Python 3.13 and later refuse a chain without these two.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if host is not None:
        address = as_address(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        builder = builder.add_extension(x509.SubjectAlternativeName([name]), critical=False)
        builder = builder.add_extension(purpose, critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + builder.sign(signer, hashes.SHA256()).public_bytes(pem)
