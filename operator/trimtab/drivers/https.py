"""A `requests` session for a platform's API, which accepts older certificate authorities as `cluster/tls.py` does."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter

from trimtab.cluster.tls import accept_older_authorities


class _Adapter(HTTPAdapter):
    def init_poolmanager(self, *args: Any, **settings: Any) -> None:
        super().init_poolmanager(*args, **settings)
        accept_older_authorities(self.poolmanager)

    def proxy_manager_for(self, proxy: str, **settings: Any) -> Any:
        accept_older_authorities(manager := super().proxy_manager_for(proxy, **settings))
        return manager


def new_session() -> requests.Session:
    session = requests.Session()
    session.mount("https://", _Adapter())
    return session
