"""Servers for what `tests.support.server` cannot do: exact bytes, HTTP/2, and many addresses."""

import asyncio
import contextlib
import itertools
import ssl
from pathlib import Path
from typing import NamedTuple

import h2.config
import h2.connection
import h2.events
import trustme


def certificates():
    """Writes `site.pem` for localhost, and returns the path of the authority's certificate."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path("site.pem")
    return str(Path("ca.pem").absolute())


@contextlib.asynccontextmanager
async def listening(handle, hosts="127.0.0.1", port=0, tls=None):
    handlers = set()

    async def guarded(reader, writer):
        handlers.add(writer)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            await handle(reader, writer)

    server = await asyncio.start_server(guarded, hosts, port, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for writer in handlers:
            writer.transport.abort()
        await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def replying(reply):
    """Answers a request that has no body with exactly `reply`, and closes."""

    async def handle(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)

    async with listening(handle) as port:
        yield f"http://127.0.0.1:{port}/"


class Seen(NamedTuple):
    """A request as it arrived, and the number of the connection that brought it."""

    method: bytes
    target: bytes
    headers: dict[bytes, bytes]
    body: bytes
    connection: int


async def read_head(reader):
    line, *fields = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
    pairs = (field.partition(b":") for field in fields)
    return *line.split(b" ")[:2], {name.lower(): value.strip() for name, _, value in pairs}


@contextlib.asynccontextmanager
async def playing(replies, closes=True):
    """Answers each request with the next of `replies`, and the rest with the last.

    Yields its port, which also replaces `PORT` in a reply, and a list of what it has `Seen`.
    """
    log, connections = [], itertools.count()

    async def handle(reader, writer):
        connection = next(connections)
        while True:
            method, target, headers = await read_head(reader)
            body = await reader.readexactly(int(headers.get(b"content-length", 0)))
            reply = replies[min(len(log), len(replies) - 1)]
            log.append(Seen(method, target, headers, body, connection))
            writer.write(reply.replace(b"PORT", b"%d" % port))
            if closes:
                return

    async with listening(handle) as port:
        yield port, log


def goaway(last_stream, code=0):
    """Made here, because h2 would send nothing after its own."""
    return b"\0\0\x08\x07\0\0\0\0\0" + last_stream.to_bytes(4) + code.to_bytes(4)


@contextlib.asynccontextmanager
async def http2_server(answer, on_event=lambda _: None):
    """Calls `answer(connection, stream, writer)` for each whole request. Needs `certificates`."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("site.pem")
    tls.set_alpn_protocols(["h2"])

    async def handle(reader, writer):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        while data := await reader.read(65536):
            events = connection.receive_data(data)
            writer.write(connection.data_to_send())
            for event in events:
                on_event(event)
                if isinstance(event, h2.events.DataReceived) and event.flow_controlled_length:
                    connection.acknowledge_received_data(len(event.data), event.stream_id)
                    writer.write(connection.data_to_send())
                if isinstance(event, h2.events.StreamEnded):
                    answer(connection, event.stream_id, writer)
                    writer.write(connection.data_to_send())

    async with listening(handle, tls=tls) as port:
        yield f"https://localhost:{port}/"
