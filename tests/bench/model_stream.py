"""A model that streams to a script, and prints when it really wrote each answer's tokens.

python -m tests.bench.model_stream PORT FIRST_TOKEN GAP TOKENS
"""

import asyncio
import contextlib
import json
import re
import sys
import time

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def chunk(event):
    data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


def delta(**fields):
    return chunk({"choices": [{"index": 0, "delta": fields}]})


async def serve(port, first_token, gap, tokens):
    """The role comes at once and the usage late, so that timing either of them would show."""
    pieces = [delta(reasoning_content="hm "), *[delta(content="word ")] * (tokens - 1)]
    usage = {"prompt_tokens": 100, "completion_tokens": tokens}
    ending = chunk({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})

    async def answer(reader, writer):
        with (
            contextlib.suppress(asyncio.IncompleteReadError, ConnectionError),
            contextlib.closing(writer),
        ):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
                came, written = time.monotonic(), []
                writer.write(HEAD + delta(role="assistant", content=""))
                for number, piece in enumerate(pieces):
                    await asyncio.sleep(came + first_token + number * gap - time.monotonic())
                    written.append(round(time.monotonic() - came, 6))
                    writer.write(piece)
                print(json.dumps(written), flush=True)
                await asyncio.sleep(0.25)
                writer.write(ending + chunk("[DONE]") + b"0\r\n\r\n")

    await (await asyncio.start_server(answer, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(*map(json.loads, sys.argv[1:])))
