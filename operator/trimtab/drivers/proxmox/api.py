"""Requests to a Proxmox cluster, through whichever of its addresses answers and has quorum."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
import urllib3

from trimtab.api.base import Json
from trimtab.drivers.https import new_session
from trimtab.drivers.platform import PlatformError
from trimtab.wording import one_line

TOKEN_VARIABLE = "PROXMOX_TOKEN"

_TOKEN = re.compile(r"(?:PVEAPIToken=)?([!-~]+@[\w.-]+)!([\w.-]+)=([!-~]+)", re.ASCII)
_ADDRESS = re.compile(r"(?:https://)?((?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?)(?:/|/api2/json/?)?", re.ASCII)
_PORT = 8006
# To connect, and to read. A node takes 30 seconds to give up on another that it forwards to.
_TIMEOUT_SECONDS = (5, 40)
_REASONS = {401: "Unauthorized", 403: "MissingPrivileges", 595: "NodeUnreachable", 596: "NodeUnreachable"}


class ProxmoxError(PlatformError):
    """`status` is 0 if no answer came. `sent` is False if the request surely reached nobody who could act on it."""

    def __init__(self, reason: str, message: str, status: int = 0, sent: bool = True) -> None:
        super().__init__(reason, message)
        self.status, self.sent = status, sent


@dataclass(frozen=True)
class Token:
    user: str
    name: str
    secret: str = field(repr=False)

    def authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"PVEAPIToken={self.user}!{self.name}={self.secret}"
        return request


def read_token(file: Path | None) -> Token:
    where = str(file or f"${TOKEN_VARIABLE}")
    try:
        text = file.read_text("utf-8-sig", "replace") if file else os.environ.get(TOKEN_VARIABLE)
    except OSError as error:  # The path is not shown: it may be the token, given by mistake.
        raise PlatformError("NoToken", f"cannot read the file of --token-file: {error.strerror}") from None
    if text is None:
        raise PlatformError("NoToken", f"an API token is needed: pass --token-file, or set {where}")
    if not (match := _TOKEN.fullmatch(text.strip())):
        raise PlatformError("NoToken", f"{where} must contain one API token, written as USER@REALM!TOKENID=SECRET")
    return Token(*match.groups())


class Api:
    def __init__(self, addresses: Sequence[str], token_file: Path | None, ca_file: Path | None) -> None:
        matches = [_ADDRESS.fullmatch(part.strip()) for address in addresses for part in address.split(",")]
        self._addresses = [match[1] for match in matches if match]
        if not matches or len(self._addresses) < len(matches):
            raise PlatformError("InvalidAddress", "--address: must be HOST, HOST:PORT or https://HOST:PORT")
        self._token_file, self._token, self._ca_file = token_file, read_token(token_file), ca_file
        self._session: requests.Session | None = None

    def get(self, *path: object, **parameters: object) -> Any:
        """Asks another address if the present one does not answer."""
        if self._session is not None:
            try:
                return self._send(self._session, "get", path, parameters)
            except ProxmoxError:
                if self._session is not None:
                    raise
        return self._send(self._connect(), "get", path, parameters)

    def change(self, verb: str, *path: object, **parameters: object) -> Any:
        """A post or a delete, which is sent once at most."""
        return self._send(self._session or self._connect(), verb, path, parameters)

    def members(self) -> set[str]:
        """The cluster's nodes. A node that has lost quorum still answers, wrongly, so it is left for another."""
        status = self.get("cluster", "status")
        if not _has_quorum(status):
            self._session = None
            self._addresses.append(self._addresses.pop(0))
            status = self.get("cluster", "status")
        if not _has_quorum(status):
            raise ProxmoxError("NoQuorum", f"{self._addresses[0]} has no quorum", sent=False)
        return {str(row.get("name")) for row in status if row.get("type") == "node"}

    def get_with_quorum(self, *path: object) -> tuple[Any, set[str]]:
        """A reply and the cluster's nodes, from one that had quorum both before and after it gave that reply."""
        self.members()
        for _ in range(len(self._addresses) + 1):
            reply, session = self.get(*path), self._session
            members = self.members()
            if self._session is session:
                return reply, members
        raise ProxmoxError("NoQuorum", "no address kept its quorum for the length of a request", sent=False)

    def _connect(self) -> requests.Session:
        """The address in use is always the first."""
        self._token, errors = read_token(self._token_file), list[ProxmoxError]()
        for _ in range(len(self._addresses)):
            session = new_session()
            try:
                if _has_quorum(self._send(session, "get", ("cluster", "status"), {})):
                    self._session = session
                    return session
                errors.append(ProxmoxError("NoQuorum", f"{self._addresses[0]} has no quorum"))
            except ProxmoxError as error:
                if error.status == 403:  # Whoever asks next names all that is missing.
                    return session
                errors.append(error)
            self._addresses.append(self._addresses.pop(0))
        most_specific = next((error for error in errors if error.reason != "Unreachable"), errors[0])
        raise ProxmoxError(most_specific.reason, "; ".join(sorted(map(str, errors))), sent=False)

    def _send(self, session: requests.Session, verb: str, path: Sequence[object], parameters: Mapping[str, Any]) -> Any:
        """A parameter that is None is left out."""
        address, route = self._addresses[0], "/".join(quote(str(part), safe=":@!") for part in path)
        host = address if re.search(r":\d+$", address) else f"{address}:{_PORT}"
        try:
            response = session.request(
                verb,
                f"https://{host}/api2/json/{route}",
                params=None if verb == "post" else parameters,
                data=parameters if verb == "post" else None,
                headers={"Accept": "application/json"},
                auth=self._token.authorize,
                timeout=_TIMEOUT_SECONDS,
                verify=str(self._ca_file) if self._ca_file else True,
                allow_redirects=verb == "get",
            )
        except (OSError, urllib3.exceptions.HTTPError) as error:
            self._session = None
            raise _unanswered(address, error) from None
        status, body = response.status_code, _body(response)
        if status >= 400:
            words = _error_text(response.reason, body).replace(self._token.secret, "***")
            if status == 401:
                self._session = None
                words = f"{address} does not accept the token {self._token.user}!{self._token.name}"
            message = f"{verb.upper()} /{route}: {status} {words[:500]}"
            raise ProxmoxError(_REASONS.get(status, "RequestFailed"), message, status, status != 595)
        if status >= 300 or "data" not in body:
            self._session = None
            raise ProxmoxError("BadReply", f"{address} does not answer {verb.upper()} /{route} as Proxmox does")
        return body["data"]


def _body(response: requests.Response) -> Json:
    try:
        body = json.loads(response.content)
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def _error_text(phrase: str | None, body: Json) -> str:
    """Older versions give the cause only as the reason phrase, which proxies replace. Newer ones add `message`."""
    phrase, message = one_line(phrase or ""), one_line(body.get("message") or "")
    details = body["errors"] if isinstance(body.get("errors"), dict) else {}
    parts = ["" if phrase in message else phrase, message, *(one_line(f"{k}: {v}") for k, v in details.items())]
    return "; ".join(filter(None, parts))


def _has_quorum(status: object) -> bool:
    """A host that is in no cluster has no row for one."""
    rows = status if isinstance(status, list) and all(isinstance(row, dict) for row in status) else []
    return bool(rows) and all(row.get("quorate") for row in rows if row.get("type") == "cluster")


def _unanswered(address: str, error: Exception) -> ProxmoxError:
    if unverified := re.search(r"certificate verify failed: ([^(]*)", str(error)):
        advice = "pass the cluster's /etc/pve/pve-root-ca.pem as --ca-file, and use a name that its certificate has"
        return ProxmoxError("Untrusted", f"{address} is not trusted ({unverified[1].strip()}): {advice}", sent=False)
    cause = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(cause, urllib3.exceptions.ConnectTimeoutError):  # Refused and unknown hosts are of this class too.
        return ProxmoxError("Unreachable", f"cannot connect to {address}", sent=False)
    what = "TLS fails; check --ca-file and the port" if isinstance(error, requests.exceptions.SSLError) else "no reply"
    return ProxmoxError("Unreachable", f"{address}: {what}")
