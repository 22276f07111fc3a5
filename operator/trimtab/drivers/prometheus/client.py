"""Instant queries over Prometheus's HTTP API. Anything short of a whole answer is an error."""

import base64
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from trimtab.drivers.https import new_session
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.wording import one_line

_MAX_REPLY_BYTES = 128 << 20


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    value: float


class Client:
    def __init__(self, config: PrometheusConfig) -> None:
        self._config, self._session = config, new_session()
        self._secrets: list[str] = []
        if config.bearer_token_file or config.basic_auth:
            self._session.auth = self._authorize

    def query(self, field: str, promql: str, now: float) -> list[Series]:
        """`field` names the query in errors."""
        status, body = self._post(field, promql.replace("$window", f"{self._config.window_seconds}s"), now)
        if status in (401, 403):
            raise PlatformError("Unauthorized", f"Prometheus answers {status}. Check bearerTokenFile or basicAuth.")
        try:
            reply = json.loads(body)
            if reply["status"] != "success" or status != 200:
                raise PlatformError("QueryFailed", f"{field}: {self._quoted(reply['error'])}")
            # Some versions put hints on style among the warnings.
            if warnings := [w for w in reply.get("warnings") or () if not w.startswith("PromQL info")]:
                raise PlatformError("PartialReply", f"{field}: the answer may be partial: {self._quoted(warnings[0])}")
            if reply["data"]["resultType"] != "vector":
                raise PlatformError("QueryFailed", f"{field}: must give an instant vector")
            return [_series(item) for item in reply["data"]["result"] or ()]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            message = f"{field}: {self._config.url} answers with HTTP {status}, and not as Prometheus does."
            raise PlatformError("BadReply", message) from None

    def _post(self, field: str, promql: str, now: float) -> tuple[int, bytearray]:
        config, body = self._config, bytearray()
        deadline = time.monotonic() + config.timeout_seconds
        try:
            with self._session.post(
                f"{config.url}/api/v1/query",
                data={"query": promql, "time": f"{now:.3f}", "timeout": f"{config.timeout_seconds}s"},
                timeout=config.timeout_seconds,
                verify=str(config.ca_file) if config.ca_file else True,
                allow_redirects=False,
                stream=True,
            ) as response:
                for chunk in response.iter_content(1 << 14):
                    body += chunk
                    if time.monotonic() > deadline:
                        raise requests.Timeout
                    if len(body) > _MAX_REPLY_BYTES:
                        raise PlatformError("BadReply", f"{field}: the answer is over {_MAX_REPLY_BYTES >> 20} MiB")
                return response.status_code, body
        except requests.exceptions.SSLError as error:
            message = f"TLS with {config.url} failed. Check caFile, and the name in its certificate."
            raise PlatformError("TLSFailed", message) from error
        except requests.Timeout as error:
            raise PlatformError("Timeout", f"{field}: no answer within {config.timeout_seconds} s") from error
        except requests.RequestException as error:
            raise PlatformError("Unreachable", f"{config.url} gives no answer ({type(error).__name__}).") from error
        except OSError as error:
            raise PlatformError("BadConfiguration", f"caFile: {config.ca_file} cannot be read") from error

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """The files are read for each request, since credentials rotate."""
        if basic := self._config.basic_auth:
            secret = _secret("basicAuth.passwordFile", basic.password_file)
            scheme, word = "Basic", base64.b64encode(f"{basic.username}:{secret}".encode()).decode()
        else:
            assert self._config.bearer_token_file
            secret = _secret("bearerTokenFile", self._config.bearer_token_file).strip()
            scheme, word = "Bearer", secret
            if not re.fullmatch(r"[!-~]+", word):
                raise PlatformError("BadConfiguration", "bearerTokenFile: must contain one word in ASCII")
        self._secrets = [word, secret]
        request.headers["Authorization"] = f"{scheme} {word}"
        return request

    def _quoted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return one_line(text[:500])


def _series(item: Any) -> Series:
    return Series({key: str(value) for key, value in item["metric"].items()}, float(item["value"][1]))


def _secret(field: str, path: Path) -> str:
    try:
        secret = path.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, ValueError):
        secret = ""
    if not secret:
        raise PlatformError("BadConfiguration", f"{field}: {path} is empty, or cannot be read")
    return secret
