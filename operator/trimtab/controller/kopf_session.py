"""The HTTP session of kopf's watches, with the same credentials, TLS and proxy as all other requests."""

import asyncio
import ssl
import time
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
import kopf
from kubernetes.client.rest import should_bypass_proxies

from trimtab.api.kinds import KINDS
from trimtab.cluster.client import READ_SECONDS, Cluster


class KopfSession:
    def __init__(self, cluster: Cluster, retry_seconds: float) -> None:
        self._cluster, self._retry_seconds = cluster, retry_seconds
        self._sessions, self._logged_in = AsyncExitStack(), False
        self._bodies: dict[str, aiohttp.StreamReader] = {}  # the last one for each path
        self.unwatched = {model.plural for model in KINDS.values()}  # the kinds that kopf has yet to ask for

    async def log_in(self, **_: Any) -> kopf.AiohttpSession:
        """kopf calls it at the start, and after each 401. Its own logins know neither `as` nor `tls-server-name`."""
        login = self._cluster.configuration
        if self._logged_in:
            refused = time.monotonic()
            await asyncio.sleep(self._retry_seconds)
            await asyncio.to_thread(login.reload, refused, READ_SECONDS)
            await self._sessions.aclose()
        self._logged_in = True
        tls = ssl.create_default_context(cafile=login.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 refuses some older clusters' CAs, unlike kubectl.
        if not login.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if login.cert_file:
            tls.load_cert_chain(login.cert_file, login.key_file)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls),
            proxy=None if should_bypass_proxies(login.host, login.no_proxy or "") else login.proxy,
            middlewares=[self._send],
        )
        return kopf.AiohttpSession(server=login.host, aiohttp_session=await self._sessions.enter_async_context(session))

    async def aclose(self) -> None:
        await self._sessions.aclose()
        for body in self._bodies.values():
            # aiohttp raises one shared exception in every closed body. Its traceback would keep this whole run alive.
            if error := body.exception():
                error.with_traceback(None)

    async def _send(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Add the current credentials, and count the request."""
        request.headers.update(self._cluster.configuration.headers)
        request.server_hostname = self._cluster.configuration.tls_server_name
        self.unwatched.discard(request.url.name)
        started, status = time.monotonic(), 0
        try:
            response = await send(request)
            status, self._bodies[request.url.path] = response.status, response.content
            if 300 <= status < 400:  # aiohttp would follow it, and the credentials would be added again.
                response.close()
                raise aiohttp.ClientConnectionError(f"{status} {response.reason}")
            return response
        finally:
            self._cluster.observer(request.method, status, time.monotonic() - started)
