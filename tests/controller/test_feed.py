"""What kopf's session makes of replies that break off."""

import asyncio

import aiohttp
import pytest
from kubernetes.client import Configuration

from trimtab.cluster.client import Cluster
from trimtab.controller.feed import Login

WHOLE, CUT = b'{"items":[{}]}', b'{"items":[{}'


def fetch(header, body):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n" + header + b"\r\n" + body)
        writer.close()

    async def ask():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            host = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with (await Login(Cluster(Configuration(host))).session()).aiohttp_session as session:
                return await (await session.get(f"{host}/listing")).json()

    return asyncio.run(ask())


@pytest.mark.parametrize("header", [b"", b"Content-Length: 14\r\n"])
def test_a_whole_reply_passes(header):
    assert fetch(header, WHOLE) == {"items": [{}]}


@pytest.mark.parametrize(
    ("header", "body"), [(b"", b""), (b"", CUT), (b"Content-Length: 0\r\n", b""), (b"Content-Length: 14\r\n", CUT)]
)
def test_a_cut_reply_is_an_error_that_kopf_tries_again(header, body):
    with pytest.raises(aiohttp.ClientConnectionError, match="cut short"):
        fetch(header, body)
