"""Write the secrets of one control plane, and kubeconfigs that use them."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from trimtab.sandbox.errors import needs_extra
from trimtab.sandbox.files import write_private


@dataclass(frozen=True)
class KeyPair:
    certificate: Path
    key: Path


@dataclass(frozen=True)
class Credentials:
    ca_certificate: Path
    etcd: KeyPair
    api_server: KeyPair  # Also what the API server shows to etcd.
    service_account_key: Path
    token_file: Path
    admin_token: str = field(repr=False)
    controller_manager_token: str = field(repr=False)


def token_rows(tokens: dict[str, str]) -> bytes:
    """The API server's token file, in which each of these users is an administrator."""
    return "".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items()).encode()


def create_credentials(directory: Path, address: str) -> Credentials:
    with needs_extra("cryptography"):
        from trimtab.sandbox.certificates import Authority, key_pem, new_key

    directory.mkdir(mode=0o700)
    authority = Authority()

    def key_pair(name: str) -> KeyPair:
        key = new_key()
        return KeyPair(
            certificate=write_private(directory / f"{name}.crt", authority.issue(name, key, address)),
            key=write_private(directory / f"{name}.key", key_pem(key)),
        )

    tokens = {user: secrets.token_urlsafe(32) for user in ("admin", "controller-manager")}
    return Credentials(
        ca_certificate=write_private(directory / "ca.crt", authority.certificate_pem),
        etcd=key_pair("etcd"),
        api_server=key_pair("kube-apiserver"),
        service_account_key=write_private(directory / "service-account.key", key_pem(new_key())),
        token_file=write_private(directory / "tokens.csv", token_rows(tokens)),
        admin_token=tokens["admin"],
        controller_manager_token=tokens["controller-manager"],
    )


def write_kubeconfig(
    path: Path,
    *,
    server: str,
    ca_certificate: Path,
    token: str,
    namespace: str = "default",
    name: str = "trimtab-sandbox",
) -> Path:
    # The CA goes by path: the Python client copies inline data to a temporary file, which a killed process leaks.
    cluster = {"server": server, "certificate-authority": str(ca_certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
    }
    return write_private(path, yaml.safe_dump(config, sort_keys=False).encode())
