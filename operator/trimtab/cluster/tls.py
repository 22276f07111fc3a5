"""TLS that is verified as kubectl and curl verify it, for clients that are built on urllib3.

On Python 3.13, urllib3 sets OpenSSL's strict flag, which refuses a CA without keyUsage. Proxmox made such CAs before
pve-cluster 9.1.2, as did some installers of Kubernetes, and upgrades keep them. All other checks stay.
"""

import ssl

import urllib3
from urllib3.connection import HTTPSConnection
from urllib3.util import create_urllib3_context, resolve_cert_reqs


class _Connection(HTTPSConnection):
    def connect(self) -> None:
        # One for each connection: urllib3 loads the files into it, which is unsafe while another thread uses it.
        self.ssl_context = create_urllib3_context(cert_reqs=resolve_cert_reqs(self.cert_reqs))
        self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not (self.ca_certs or self.ca_cert_dir or self.ca_cert_data):
            self.ssl_context.load_default_certs()
        super().connect()


def accept_older_authorities(manager: urllib3.PoolManager) -> None:
    """Call it before the manager's first request. Further calls change nothing."""
    pool: type[urllib3.HTTPSConnectionPool] = manager.pool_classes_by_scheme["https"]
    if not issubclass(pool.ConnectionCls, _Connection):
        # Derived from the manager's own classes, since a SOCKS proxy has others. Their names appear in errors.
        bases = (_Connection,) if pool.ConnectionCls is HTTPSConnection else (_Connection, pool.ConnectionCls)
        connection = type(pool.ConnectionCls.__name__, bases, {})
        https = type(pool.__name__, (pool,), {"ConnectionCls": connection})
        manager.pool_classes_by_scheme = manager.pool_classes_by_scheme | {"https": https}
