"""A compressed reply succeeds only if it is whole."""

import gzip
import random
import tracemalloc
import zlib

import brotli
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.senders.http.bodies import read_body
from scheduler.senders.http.decompression import decompressed, zstd
from sluiceway import JobFailed
from tests.senders.raw_servers import certificates, http2_server, replying

TEXT = random.Random(1).randbytes(20_000).hex().encode()
GZIP = gzip.compress(TEXT)
# Both formats can hold bytes as they are, which needs no library.
BROTLI = ((len(TEXT) - 1) << 4 | 1 << 20).to_bytes(3, "little") + TEXT + b"\x03"
ZSTD = b"\x28\xb5\x2f\xfd\x00\x58" + (len(TEXT) << 3 | 1).to_bytes(3, "little") + TEXT
FRAMINGS = ["length", "close", "chunked"]


def framed(body, encoding, framing, status=200):
    head = f"HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-encoding: {encoding}\r\n".encode()
    if framing == "length":
        return head + b"content-length: %d\r\n\r\n" % len(body) + body
    if framing == "chunked":
        chunk = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
        return head + b"transfer-encoding: chunked\r\n\r\n" + chunk + b"0\r\n\r\n"
    return head + b"\r\n" + body


async def ended(made, reply, method="POST"):
    async with replying(reply) as url:
        job = made.submit({"url": url, "method": method})
        await made.join()
    return job


def problem_of(job):
    with pytest.raises(JobFailed) as caught:
        job.result()
    return job.state, caught.value.kind, caught.value.status


@pytest.mark.parametrize("framing", FRAMINGS)
async def test_a_compressed_reply_cut_short_is_not_a_success(dispatcher, framing):
    cuts = [
        ("gzip", GZIP[: len(GZIP) // 2]),
        ("gzip", GZIP[:-1]),
        ("gzip", GZIP[:5]),
        ("gzip", GZIP + GZIP[:-100]),
        ("gzip", GZIP + GZIP[:1]),
        ("x-gzip", GZIP[:-100]),
        ("deflate", zlib.compress(TEXT)[:-1]),
    ]
    async with dispatcher(retries=0) as made:
        for encoding, body in cuts:
            job = await ended(made, framed(body, encoding, framing))
            assert problem_of(job) == ("unknown", "cut_short", 200)
        job = await ended(made, framed(GZIP[:-1], "gzip", framing), "GET")
        assert problem_of(job) == ("failed", "cut_short", 200)


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize(("encoding", "body"), [("br", BROTLI), ("zstd", ZSTD)], ids=["br", "zstd"])
async def test_brotli_and_zstd_must_be_whole_too(dispatcher, encoding, body, framing):
    async with dispatcher() as made:
        assert (await ended(made, framed(body, encoding, framing))).result().content == TEXT
        for cut in (body[:-1], body[:1000], body[:2]):
            job = await ended(made, framed(cut, encoding, framing))
            assert problem_of(job) == ("unknown", "cut_short", 200)


async def test_a_compressed_reply_cut_before_its_first_byte_is_not_a_success(dispatcher):
    async with dispatcher() as made:
        job = await ended(made, framed(b"", "gzip", "close"))
    assert problem_of(job) == ("unknown", "cut_short", 200)


@pytest.mark.parametrize("framing", FRAMINGS)
async def test_every_member_of_a_gzip_is_read(dispatcher, framing):
    body = GZIP + gzip.compress(b"") + gzip.compress(bytes(300_000)) + bytes(10)
    async with dispatcher() as made:
        job = await ended(made, framed(body, "gzip", framing))
    assert job.result().content == TEXT + bytes(300_000)


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
async def test_a_reply_that_has_no_body_may_name_an_encoding(dispatcher, method, status):
    async with dispatcher(success={"statuses": [status]}) as made:
        for encoding in ("gzip", "deflate", "br", "zstd"):
            job = await ended(made, framed(b"", encoding, "close", status), method)
            assert job.result().content == b""


async def test_a_reply_whose_body_is_no_good_keeps_its_status(dispatcher):
    replies = {
        "decode": framed(GZIP[:-8] + bytes(8), "gzip", "length", 201),
        "too_large": framed(GZIP * 3, "gzip", "length", 201),
        "reset": framed(TEXT, "identity", "length", 201)[:-1],
    }
    async with dispatcher(max_reply_bytes=100_000) as made:
        for kind, reply in replies.items():
            assert problem_of(await ended(made, reply))[1:] == (kind, 201)


@given(st.lists(st.integers(0, 200_000), min_size=1, max_size=3), st.integers(20, 2000))
async def test_inflating_does_not_depend_on_where_chunks_end(sizes, step):
    data = b"".join(gzip.compress(bytes(size)) for size in sizes)

    async def chunks():
        for start in range(0, len(data), step):
            yield data[start : start + step]

    headers, request = {"content-encoding": "gzip"}, httpx.Request("GET", "http://localhost/")
    response = httpx.Response(200, headers=headers, content=chunks(), request=request)
    assert sum(map(len, await read_body(response, headers, 10**6))) == sum(sizes)


@pytest.mark.parametrize("framing", FRAMINGS)
async def test_junk_after_a_whole_gzip_is_dropped(dispatcher, framing):
    async with dispatcher() as made:
        for junk in (b"<!-- cached -->", b"\t", b"\x1f!", b"junk" * 50_000):
            job = await ended(made, framed(GZIP + junk, "gzip", framing))
            assert job.result().content == TEXT


async def test_an_empty_body_that_is_properly_ended_may_be_called_gzip(dispatcher):
    def answer(connection, stream, _):
        connection.send_headers(stream, [(":status", "200"), ("content-encoding", "gzip")])
        connection.end_stream(stream)

    ca_file, chunked = certificates(), framed(b"", "gzip", "chunked")
    async with http2_server(answer) as url, dispatcher(ca_file=ca_file) as made:
        assert (await made.submit({"url": url, "json": {}})).content == b""
        assert (await ended(made, chunked)).result().content == b""
        assert (await ended(made, chunked.removesuffix(b"0\r\n\r\n"))).state == "unknown"


async def test_a_bomb_is_inflated_no_further_than_the_cap(dispatcher):
    packer = zlib.compressobj(wbits=31)
    start, more = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    async with dispatcher(max_reply_bytes=2**20) as made:
        await ended(made, framed(GZIP, "gzip", "length"))  # What is loaded once is not counted.
        tracemalloc.start()
        try:
            job = await ended(made, framed(start + more * 500, "gzip", "length"))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert problem_of(job) == ("failed", "too_large", 200)
    assert peak < 10 * 2**20


@pytest.mark.parametrize("encoding", ["br", "zstd", "gzip, gzip"])
async def test_no_encoding_grows_by_much_at_a_time(encoding):
    zeros = bytes(2**24)
    packed = {
        "br": lambda: brotli.compress(zeros, quality=1),
        "zstd": lambda: zstd.compress(zeros),
        "gzip, gzip": lambda: gzip.compress(gzip.compress(zeros, 1)),
    }[encoding]()
    response = httpx.Response(200, stream=httpx.ByteStream(packed))
    response.request = httpx.Request("GET", "http://localhost/")
    sizes = [len(part) async for part in decompressed(response, {"content-encoding": encoding})]
    assert sum(sizes) == len(zeros) and max(sizes) <= 2**17


async def test_a_body_in_an_unknown_encoding_is_kept_as_it_came(dispatcher):
    async with dispatcher() as made:
        for encoding in ("utf-8", "gzip, odd", "gzip," * 6):
            assert (await ended(made, framed(GZIP, encoding, "length"))).result().content == GZIP


async def test_deflate_is_read_with_any_header_or_none(dispatcher):
    async with dispatcher() as made:
        for body in (zlib.compress(TEXT), GZIP, zlib.compress(TEXT, wbits=-15)):
            assert (await ended(made, framed(body, "deflate", "length"))).result().content == TEXT
            cut = await ended(made, framed(body[:-1], "deflate", "length"))
            assert problem_of(cut) == ("unknown", "cut_short", 200)
