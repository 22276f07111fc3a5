"""The keys, token and certificates of a data folder.

Keys and token never change, and certificates are issued again for the same keys. So a kubeconfig outlasts a renewal.
"""

import logging
import re
import secrets
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from trimtab.sandbox.certificates import YEAR, Authority, Key, key_pem, new_key
from trimtab.sandbox.credentials import KeyPair, token_rows
from trimtab.sandbox.files import rename, temporary_path, write_private
from trimtab.sandbox.programs import LOOPBACK
from trimtab.serve.errors import ServeError

logger = logging.getLogger(__name__)

CA_NAME = "trimtab-serve-ca"
_CA_LIFETIME = 10 * YEAR
_RENEW_BEFORE = timedelta(days=90)


class Pki:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.ca = KeyPair(directory / "ca.crt", directory / "ca.key")
        self.serving = KeyPair(directory / "kube-apiserver.crt", directory / "kube-apiserver.key")
        self.service_account_key, self.token_file = directory / "service-account.key", directory / "tokens.csv"

    def prepare(self, is_new: bool) -> None:
        """Make the keys for a new folder or an empty `pki`, check them, and renew what is due."""
        if not any(self._directory.glob("*")) and (is_new or self._directory.is_dir()):
            self._create()
            if not is_new:
                logger.warning("%s was empty, and has new keys. Copies of the old kubeconfig fail.", self._directory)
        self.token()
        self._key(self.service_account_key)
        ca_key, serving_key = self._key(self.ca.key), self._key(self.serving.key)
        if self.renewal_is_due() or _certificate(self.serving).public_key() != serving_key.public_key():
            authority = Authority(ca_key, CA_NAME, _CA_LIFETIME)
            write_private(self.ca.certificate, authority.certificate_pem)
            write_private(self.serving.certificate, authority.issue("kube-apiserver", serving_key, LOOPBACK))
            logger.info("Issued certificates, valid until %s.", _certificate(self.serving).not_valid_after_utc.date())

    def renewal_is_due(self) -> bool:
        """Also if one is unreadable, or not valid yet because the clock was set back."""
        try:
            authority, serving = _certificate(self.ca), _certificate(self.serving)
            serving.verify_directly_issued_by(authority)
        except (OSError, ValueError, InvalidSignature):
            return True
        now = datetime.now(UTC)
        return not all(
            c.not_valid_before_utc <= now < c.not_valid_after_utc - _RENEW_BEFORE for c in (authority, serving)
        )

    def token(self) -> str:
        if match := re.match(rb"([\w-]{32,}),admin,admin,system:masters\n", self._read(self.token_file)):
            return match[1].decode()
        raise self._lost(self.token_file, "is damaged")

    def _create(self) -> None:
        temporary = temporary_path(self._directory)
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(mode=0o700)
        for path in (self.ca.key, self.serving.key, self.service_account_key):
            write_private(temporary / path.name, key_pem(new_key()))
        write_private(temporary / self.token_file.name, token_rows({"admin": secrets.token_urlsafe(32)}))
        rename(temporary, self._directory)

    def _key(self, path: Path) -> Key:
        try:
            if isinstance(key := load_pem_private_key(self._read(path), None), Key):
                return key
        except (ValueError, TypeError):
            pass
        raise self._lost(path, "is damaged")

    def _read(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except FileNotFoundError:
            raise self._lost(path, "is missing") from None

    def _lost(self, path: Path, finding: str) -> ServeError:
        folder = shlex.quote(str(self._directory))
        return ServeError(
            f"{path} {finding}. The stored objects do not depend on it.\n"
            f"Put back a copy, or have new keys made at the next start: rm -rf {folder} && mkdir {folder}"
        )


def _certificate(pair: KeyPair) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pair.certificate.read_bytes())
