"""A CA without keyUsage, as Proxmox and some Kubernetes installers made them, and Python 3.13's refusal of it."""

import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from trimtab.sandbox.certificates import Authority, key_pem, new_key


def write_old_authority(directory):
    """Return the CA's file, and one with a server's key and its certificate for 127.0.0.1."""
    own_key, server_key = new_key(), new_key()
    authority = Authority(own_key)
    whole = x509.load_pem_x509_certificate(authority.certificate_pem)
    builder = x509.CertificateBuilder(
        whole.issuer,
        whole.subject,
        whole.public_key(),
        whole.serial_number,
        whole.not_valid_before_utc,
        whole.not_valid_after_utc,
        [extension for extension in whole.extensions if not isinstance(extension.value, x509.KeyUsage)],
    )
    ca_file, chain = directory / "ca.pem", directory / "chain.pem"
    ca_file.write_bytes(builder.sign(own_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    chain.write_bytes(key_pem(server_key) + authority.issue("server", server_key, "127.0.0.1"))
    return ca_file, chain


def verify_strictly(monkeypatch):
    """On any Python, make each new context begin with the flag that 3.13 and urllib3 on it set."""
    new = ssl.SSLContext.__new__

    def strict(cls, *args, **settings):
        context = new(cls, *args, **settings)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl.SSLContext, "__new__", strict)
