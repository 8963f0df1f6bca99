"""A scripted HTTP server with its own log. It shares no code with the product."""

import contextlib
import json
import socket
import struct
import sys
import threading
import time
from bisect import bisect_left
from dataclasses import dataclass, field
from email import message_from_bytes
from email.policy import HTTP

# The kernel's arrival time stays true even when this process is stalled.
SO_TIMESTAMP = 29 if sys.platform == "linux" else None
RESET = object()
# The manual promises a rate only for requests that arrive within this of being sent.
ARRIVAL_MARGIN = 0.016


@dataclass
class Request:
    time: float
    method: str
    path: str
    headers: dict
    body: bytes
    open: int = 0
    status: int | None = None
    ended: float | None = None


@dataclass
class Reply:
    status: int = 200
    body: object = b"ok"  # bytes, a JSON value, or an iterator of chunks
    headers: dict = field(default_factory=dict)
    delay: float = 0


class Server:
    def __init__(self, answer=lambda request: Reply(), *, setup=0, tls=None, port=0):
        self.answer, self.setup, self.tls = answer, setup, tls
        self.log, self.open, self.accepted = [], 0, 0
        self.changed = threading.Condition()
        self._connections = set()
        self._listener = socket.create_server(("127.0.0.1", port), backlog=2048)
        if SO_TIMESTAMP:
            self._listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.port = self._listener.getsockname()[1]
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def paths(self):
        return [request.path for request in self.log]

    @property
    def times(self):
        return sorted(request.time for request in self.log)

    @property
    def most_open(self):
        return max(request.open for request in self.log)

    def wait_for(self, count):
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.log) >= count, 30)

    def close(self):
        for each in (self._listener, *self._connections):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections.add(connection)
        with contextlib.suppress(OSError, EOFError):
            time.sleep(self.setup)
            ready = time.time() if self.setup else 0
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            while self._exchange(connection, self._read(connection, ready)):
                continue
        self._connections.discard(connection)
        connection.close()

    def _read(self, connection, ready):
        data, arrived = b"", None
        while b"\r\n\r\n" not in data:
            if self.tls or not SO_TIMESTAMP:
                chunk, extra = connection.recv(65536), []
            else:
                chunk, extra, *_ = connection.recvmsg(65536, 64)
            if not chunk:
                raise EOFError
            seconds, micro = struct.unpack("qq", extra[0][2]) if extra else (time.time(), 0)
            arrived, data = arrived or seconds + micro / 1e6, data + chunk
        head, _, body = data.partition(b"\r\n\r\n")
        first, *lines = head.decode().split("\r\n")
        headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        while len(body) < int(headers.get("content-length", 0)):
            if not (chunk := connection.recv(65536)):
                raise EOFError
            body += chunk
        return Request(max(arrived, ready), *first.split()[:2], headers, body)

    def _exchange(self, connection, request):
        with self.changed:
            self.open += 1
            request.open = self.open
            self.log.append(request)
            self.changed.notify_all()
        try:
            reply = self.answer(request)
            if reply is RESET:
                return False
            time.sleep(reply.delay)
            request.status, request.ended = reply.status, time.time()
        finally:
            with self.changed:
                self.open -= 1
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        whole = isinstance(body, bytes)
        headers |= {"content-length": len(body)} if whole else {"transfer-encoding": "chunked"}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(
            f"HTTP/1.1 {reply.status} X\r\n{head}\r\n".encode() + (body if whole else b"")
        )
        if not whole:
            for chunk in body:
                connection.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            connection.sendall(b"0\r\n\r\n")
        return True


def parts_of(request):
    """Of a multipart body, as Python's mail parser reads them."""
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    return list(message_from_bytes(head + request.body, policy=HTTP).iter_parts())


def fullest(times, period):
    times = sorted(times)
    return max(bisect_left(times, t + period - 1e-9) - n for n, t in enumerate(times))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
