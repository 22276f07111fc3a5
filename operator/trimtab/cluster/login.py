"""The kubernetes client's configuration, with credentials that are loaded again when they may be out of date."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from urllib.parse import quote

from kubernetes import client, config

from trimtab.api.base import Json
from trimtab.cluster.errors import ClusterError

logger = logging.getLogger(__name__)

RELOAD_SECONDS = 60


class Login(client.Configuration):
    """The client's own refresh hook is not used. It would run a plugin for every request in a token's last five
    minutes, and it notices neither a 401 nor a new `tokenFile`."""

    def __init__(self, load: Callable[[client.Configuration], None], user: Json) -> None:
        """`load` is one of the client's loaders, and `user` the kubeconfig's entry."""
        super().__init__(retries=False)
        self.connection_pool_maxsize = 32
        self._load, self._user, self._lock = load, user, threading.Lock()
        self._load_credentials()

    @property
    def outdated(self) -> bool:
        """A plugin may be slow or ask a person, so it runs again only once its credentials are refused."""
        return time.monotonic() > self.loaded + (math.inf if "exec" in self._user else RELOAD_SECONDS)

    def reload(self, since: float, timeout: float) -> None:
        """Unless another thread has done it since that time. If it fails, the old credentials stay."""
        if self._lock.acquire(timeout=timeout):
            try:
                if self.loaded <= since:
                    self._load_credentials()
            except Exception as error:  # An auth-provider's library may raise anything, and quote a token.
                known = isinstance(error, ClusterError | OSError | config.ConfigException)
                logger.warning("The credentials were not renewed: %s", error if known else type(error).__name__)
            finally:
                self._lock.release()

    def _load_credentials(self) -> None:
        try:
            self._load(self)
        finally:
            self.loaded = time.monotonic()
        token = self.api_key.get("BearerToken", "").strip()
        if not (token.isascii() and token.isprintable()):  # An HTTP library would quote it in its error.
            raise ClusterError("the kubeconfig's token is not on one line")
        if not (token or self.cert_file):  # The client would go on anonymously.
            if "exec" in self._user:
                plugin = self._user["exec"].get("command")
                raise ClusterError(f"the credential plugin {plugin} gave no credentials: run it to see why")
            if "tokenFile" in self._user:
                raise ClusterError(f"the token file {self._user['tokenFile']} is empty")
        self.headers = [("User-Agent", "trimtab"), *_impersonation(self._user)]
        self.headers += [("Authorization", token)] if token else []


def _impersonation(user: Json) -> Iterator[tuple[str, str]]:
    """The client drops these fields, and would act with all the permissions of the real user."""
    for field, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if user.get(field):
            yield header, str(user[field])
    yield from (("Impersonate-Group", str(group)) for group in user.get("as-groups") or ())
    for key, values in (user.get("as-user-extra") or {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values)
