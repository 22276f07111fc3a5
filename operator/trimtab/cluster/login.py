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

RELOAD_SECONDS = 60  # Token files are replaced before they expire. A 401 loads them at once.
RETRY_SECONDS = 5  # after a load that brought nothing new
HUNG_SECONDS = 60  # The client gives a plugin no time limit, so after this long another is started beside it.


class Login(client.Configuration):
    """The client's own refresh hook is not used. It would run a plugin for every request in a token's last five
    minutes, and it notices neither a 401 nor a new `tokenFile`."""

    def __init__(self, load: Callable[[client.Configuration], None], user: Json) -> None:
        """`load` is one of the client's loaders, and `user` the kubeconfig's entry."""
        super().__init__(retries=False)
        self.connection_pool_maxsize = 32
        self._load, self._user, self._lock = load, user, threading.Lock()
        self._loading: threading.Thread | None = None
        self._not_before = -math.inf
        self._load_credentials()

    @property
    def outdated(self) -> bool:
        """A plugin may be slow or ask a person, so it runs again only once its credentials are refused."""
        return time.monotonic() > self.loaded + (math.inf if "exec" in self._user else RELOAD_SECONDS)

    def reload(self, since: float, timeout: float) -> None:
        """Unless that has happened since that time. After `timeout` seconds, it goes on in the background."""
        with self._lock:
            if self.loaded <= since and time.monotonic() >= self._not_before:
                self._not_before = time.monotonic() + HUNG_SECONDS
                self._loading = threading.Thread(target=self._reload, name="credentials", daemon=True)
                self._loading.start()
        if self._loading:
            self._loading.join(timeout)

    def _reload(self) -> None:
        """If it fails, the old credentials stay."""
        before = self.headers, self.cert_file
        try:
            self._load_credentials()
        except Exception as error:  # An auth-provider's library may raise anything, and quote a token.
            known = isinstance(error, ClusterError | OSError | config.ConfigException)
            logger.warning("The credentials were not renewed: %s", error if known else type(error).__name__)
        self._not_before = time.monotonic() + RETRY_SECONDS * (before == (self.headers, self.cert_file))

    def _load_credentials(self) -> None:
        self._load(self)
        token = self.api_key.get("BearerToken", "").strip()
        if not (token.isascii() and token.isprintable()):  # An HTTP library would quote it in its error.
            raise ClusterError("the kubeconfig's token is not on one line")
        if not (token or self.cert_file):  # The client would go on anonymously.
            if "exec" in self._user:
                plugin = self._user["exec"].get("command")
                raise ClusterError(f"the credential plugin {plugin} gave no credentials: run it to see why")
            if "tokenFile" in self._user:
                raise ClusterError(f"the token file {self._user['tokenFile']} is empty")
        authorization = [("Authorization", token)] if token else []
        self.headers: list[tuple[str, str]] = [("User-Agent", "trimtab"), *_impersonation(self._user), *authorization]
        self.loaded: float = time.monotonic()


def _impersonation(user: Json) -> Iterator[tuple[str, str]]:
    """The client drops these fields, and would act with all the permissions of the real user."""
    for field, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if user.get(field):
            yield header, str(user[field])
    yield from (("Impersonate-Group", str(group)) for group in user.get("as-groups") or ())
    for key, values in (user.get("as-user-extra") or {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values)
