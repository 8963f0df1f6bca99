"""Odd things that real servers do, as exact bytes. `Case`s are fetched by curl and by us."""

import gzip
import random
import zlib
from typing import NamedTuple

import brotli

from scheduler.senders.http.decompression import zstd

TEXT = b"a page " * 40
SIZE = b"%d" % len(TEXT)


class Case(NamedTuple):
    replies: list[bytes]
    path: str = "/dir/page?old"
    method: str = "GET"
    host: str = "127.0.0.1"


def reply(*headers, status=b"HTTP/1.1 200 OK", body=TEXT, end=b"\r\n", sized=True):
    length = [b"Content-Length: %d" % len(body)] if sized else []
    return end.join([status, *headers, *length, b"Connection: close", b"", body])


def unsized(*headers, **rest):
    return reply(*headers, sized=False, **rest)


def chunks(body=TEXT, size=b"%x", last=b"0\r\n\r\n", step=100):
    parts = (body[start : start + step] for start in range(0, len(body), step))
    return b"".join(size % len(part) + b"\r\n" + part + b"\r\n" for part in parts) + last


def moved(location, *headers, status=302):
    return reply(b"Location: " + location, *headers, status=b"HTTP/1.1 %d Moved" % status, body=b"")


OK, CHUNKED = reply(), b"Transfer-Encoding: chunked"
PACK = {
    b"gzip": gzip.compress,
    b"deflate": zlib.compress,
    b"br": brotli.compress,
    b"zstd": zstd.compress,
    b"identity": bytes,
}
GZIP, BROTLI, ZSTD = (PACK[name](TEXT) for name in (b"gzip", b"br", b"zstd"))

STATUS_LINES = [
    *(b"HTTP/1.0 200 OK", b"HTTP/1.1 200", b"HTTP/1.1 200 ", b"HTTP/1.1  200  OK"),
    *(b"HTTP/1.1 200 tr\xe8s bien", b"HTTP/1.1 200 \xc3\xa9", b"HTTP/1.1 299 X", b"HTTP/1.1 200OK"),
    *(b"HTTP/1.1 404 Gone", b"HTTP/1.1 999 Denied", b"HTTP/2 200", b"HTTP/1.1 200\tOK"),
]
HEADERS = [
    *(b"X-A: one\r\n two\r\n\tthree", b"X-A : spaced", b"X A: b", b"no colon", b"X-A:", b": b"),
    *(b"X-A: caf\xe9", b"X-A: caf\xc3\xa9", b"X-\xe9: b", b"X-A: \x01\x7f", b"X-A: a\x0cb"),
    *(b"X(A): b", b"Content-Type: text/plain; name=\xe9", b"Keep-Alive: timeout=, max=x"),
    b"Content-Disposition: attachment; filename=\xe6\x96\x87.txt",
    b"HTTP/1.1 200 OK",
    b"X-A: " + b"a" * 90_000,
    b"\r\n".join(b"X-%d: b" % number for number in range(500)),
    b"\r\n".join([b"X-A: " + b"a" * 50_000] * 4),
]
AHEAD = [
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 102 Processing\r\n\r\n" * 3,
    b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n",
]
FRAMED = [
    unsized(),
    unsized(status=b"HTTP/1.0 200 OK"),
    b"HTTP/1.0 200 OK\n\n" + TEXT,
    reply(end=b"\n"),
    reply() + b"\r\nmore than it said",
    reply(b"Content-Length: " + SIZE),
    *(unsized(b"Content-Length:" + n % SIZE) for n in (b"%b ", b" 00%b", b" +%b", b" %b;")),
    unsized(b"Content-Length: %b, %b" % (SIZE, SIZE)),
    unsized(b"content-LENGTH: 5"),
    reply(b"Transfer-Encoding: identity"),
    unsized(CHUNKED, body=chunks()),
    unsized(CHUNKED, body=chunks(), status=b"HTTP/1.0 200 OK"),
    unsized(CHUNKED, CHUNKED, body=chunks()),
    unsized(CHUNKED, b"Content-Length: 100", body=chunks()),
    unsized(b"Transfer-Encoding: Chunked", body=chunks()),
    *(unsized(CHUNKED, body=chunks(size=s)) for s in (b"%X", b"%08x", b"%x ", b'%x;a="b";c')),
    unsized(CHUNKED, body=chunks(last=b"0\r\nX-Sum: 1\r\nX-B: \xe9\r\n\r\n")),
    unsized(CHUNKED, body=chunks().replace(b"\r\n", b"\n"), end=b"\n"),
    unsized(b"Transfer-Encoding: chunked, identity", body=chunks()),
    unsized(CHUNKED, body=chunks(last=b"000;end\r\n\r\n")),
    unsized(b"Content-Length: 9", status=b"HTTP/1.1 204 None", body=b""),
    unsized(b"Content-Length: 9", b"Location: /a", status=b"HTTP/1.1 404 None", body=b"not found"),
    unsized(b"Content-Length: 9", status=b"HTTP/1.1 304 Same", body=b""),
    reply(b"Location: /new", status=b"HTTP/1.1 201 Created"),
    reply(status=b"HTTP/1.1 302 Nowhere"),
]
ENCODED = [
    *((name, pack(TEXT)) for name, pack in PACK.items()),
    *((b"GZIP", GZIP), (b"x-gzip", GZIP), (b"Br", BROTLI), (b"none", TEXT), (b"", TEXT)),
    (b"deflate", zlib.compress(TEXT, wbits=-15)),
    (b"gzip", zlib.compress(TEXT)),
    (b"gzip, gzip", gzip.compress(GZIP)),
    (b"identity, gzip", GZIP),
    (b"br,zstd", zstd.compress(BROTLI)),
    (b"br\r\nContent-Encoding: gzip", gzip.compress(BROTLI)),
    (b"zstd", ZSTD + ZSTD),
    (b"gzip", b""),
    (b"br", b""),
]
LOCATIONS = [
    *(
        b"/caf\xc3\xa9",
        b"/caf\xe9",
        b"/\xf0\x9f\x98\x80?q=\xe6\x96\x87",
        b"/a?q=\xe9",
        b"/\xc3\xa0",
    ),
    *(b"/a b", b"/a?b=c d", b"/a|b^c", b"/100%", b"/%zz%41%2F", b"/a[1]?b[]=1", b'/{a}"<b>`'),
    *(b"next", b"./next", b"../up", b"../../../up", b"..", b".", b"a/..", b"a/.", b"a//b", b"?new"),
    *(b"/a/../b/./c", b"/a;b=c", b"/a?", b"/a?b=/../c", b"/a#part", b"/a?u=http://b/", b"/a:b"),
    *(b"/a\\b", b"/a/%2e%2e/b", b"   /padded  ", b"/" + b"a" * 8000, b"/a?it's"),
    *(b"//127.0.0.1:PORT/a", b"HTTP://LOCALHOST:PORT/A", b"http://127.0.0.1:PORT"),
    *(b"http://127.0.0.1:PORT?a", b"http:///127.0.0.1:PORT/a", b"http:/127.0.0.1:PORT/a"),
    *(b"http://me:pw@127.0.0.1:PORT/a", b"http://127.0.0.1:PORT/caf\xc3\xa9 b"),
    *(b"/first\r\nLocation: /second", b"\r\nLocation: /second", b"/\xc3\xa9\r\nLocation: /a"),
]
COOKIES = [
    *(b"a=1", b"a=", b"a=b=c", b"a=b c", b'a="b c"', b'a={"b":[1,2]}', b" a = 1 ", b"a[b]=1"),
    *(b"a=caf\xc3\xa9", b"a=voil\xc3\xa0", b"a=caf\xe9", b"\xc3\xa9=1", b"a=" + b"b" * 4000),
    *(b"a=1; Path=" + path for path in (b"/", b"/dir", b"/dir/", b"/di", b"/other", b"/dir/next/")),
    *(b"a=1; Domain=" + host for host in (b"127.0.0.1", b"localhost", b".localhost", b"b.test")),
    *(b"a=1; Max-Age=" + age for age in (b"0", b"-1", b"60", b"99999999999999999999")),
    *(b"a=1; Expires=" + date for date in (b"Thu, 01 Jan 1970 00:00:01 GMT", b"soon", b"")),
    *(b"a=1; expires=Fri, 31-Dec-2100 23:59:59 GMT", b"a=1; Expires=Fri, 31 Dec 9999 23:59:59 GMT"),
    *(b"a=1; Expires=Thu Jan  1 00:00:01 1970", b"a=1; Expires=Mon, 01 Jan 0001 00:00:00 GMT"),
    b"a=1; Expires=Mon, 99 Foo 2000 99:00:00 GMT",
    b"a=1; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:01 GMT",
    *(b"a=1; Secure", b"a=1; HttpOnly; SameSite=None; Partitioned", b"a=1;;", b"a=1; Port=1"),
    *(b'a=b/c; Version=1; Path="/"', b"a=1; Version=2", b"a=1; Domain=", b"$a=1", b"path=1"),
    b"a=1\r\nSet-Cookie: a=2; Domain=127.0.0.1",
    *(b"a=1\r\nSet-Cookie: a=2", b"a=\xc3\xa9\r\nSet-Cookie: b=2\r\nSet-Cookie: a=\xc3\xa8"),
]
PATHS = [
    *("", "?a", "/café?q=é", "/a|b?c|d", "/100%", "/%zz?%", "/a[1]?b[]=2", "/a/../b/./c", "/a/.."),
    *("/a/.", "//a//b", "/a?", "/a#b", "/a\\b?c\\d", "/a/%2E%2e/b", "/a%2Fb", "/{a}^`", "/a;b,c'"),
]


def with_cookie(cookie, location=b"/dir/next", **rest):
    return Case([moved(location, b"Set-Cookie: " + cookie), OK], **rest)


LISTED = [
    *(Case([reply(status=line)]) for line in STATUS_LINES),
    *(Case([reply(header)]) for header in HEADERS),
    *(Case([ahead + OK]) for ahead in AHEAD),
    *(Case([framed]) for framed in FRAMED),
    *(Case([reply(b"Content-Encoding: " + name, body=body)]) for name, body in ENCODED),
    *(Case([moved(location), OK]) for location in LOCATIONS),
    *(with_cookie(cookie) for cookie in COOKIES),
    # Beyond one hop, curl sends these two to any path. Browsers keep them to the folder, as we do.
    *(with_cookie(cookie) for cookie in (b"a=1; Path=", b"a=1; Path=dir")),
    *(with_cookie(c, host="localhost") for c in COOKIES if c == b"a=1" or b"Domain" in c),
    *(Case([OK], path) for path in PATHS),
    *(Case([moved(b"/a", status=n), OK], method="POST") for n in (300, 301, 302, 303, 307, 308)),
    Case([moved(b"/caf\xc3\xa9", b"Set-Cookie: a=\xc3\xa9", status=303), OK], method="POST"),
    Case([moved(b"next"), OK], "/a//b/c"),
    Case([moved(b"/a"), reply()[: -len(TEXT)]], method="HEAD"),
    Case([unsized(CHUNKED, b"Content-Encoding: gzip", body=b"")], method="HEAD"),
    Case([moved(b"/a")] * 50 + [OK]),
    Case([moved(b"/a", b"Content-Encoding: gzip").replace(b": 0", b": 3") + b"abc", OK]),
    with_cookie(b"a=1", b"/dir/page?old"),
    with_cookie(b"a=1", b"http://localhost:PORT/dir/next"),
]


def mixed(seed, count):
    """Cases with several oddities each."""
    pick = random.Random(seed)

    def headers():
        return pick.sample(HEADERS, pick.randrange(3))

    def last():
        names, body = pick.choices(list(PACK), k=pick.randrange(3)), TEXT * pick.randrange(1, 500)
        for name in names:
            body = PACK[name](body)
        stated = headers() + [b"Content-Encoding: " + b", ".join(names)] * bool(names)
        status = pick.choice(STATUS_LINES)
        if pick.random() < 0.3:
            return unsized(*stated, CHUNKED, body=chunks(body, step=999), status=status)
        end, sized = pick.choice([b"\r\n", b"\n"]), pick.random() < 0.7
        return reply(*stated, body=body, status=status, end=end, sized=sized)

    def hop():
        cookie, status = b"Set-Cookie: " + pick.choice(COOKIES), pick.choice([301, 302, 303, 307])
        return moved(pick.choice(LOCATIONS), cookie, *headers(), status=status)

    for _ in range(count):
        hops = [hop() for _ in range(pick.randrange(3))]
        yield Case([*hops, pick.choice([b"", *AHEAD]) + last()], pick.choice(PATHS))
