"""A model that streams to a script, and prints when it really wrote each answer's tokens.

python -m tests.bench.model_stream PORT FIRST_TOKEN GAP TOKENS

Times count from when the kernel took the request in, so a wait for this process is not hidden.
"""

import json
import sys
import threading
import time

from tests.support.server import Reply, Server


def event(delta, finish_reason=None, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return f"data: {json.dumps({'choices': choices, **more})}\n\n".encode()


def serve(port, first_token, gap, tokens):
    """The role comes at once and the usage late, so that timing either of them would show."""
    pieces = [event({"reasoning_content": "hm "}), *[event({"content": "word "})] * (tokens - 1)]
    ending = event({}, "stop", usage={"prompt_tokens": 100, "completion_tokens": tokens})

    def stream(came):
        yield event({"role": "assistant", "content": ""})
        written = []
        for number, piece in enumerate(pieces):
            time.sleep(max(came + first_token + number * gap - time.time(), 0))
            written.append(round(time.time() - came, 6))
            yield piece
        sys.stdout.write(f"{written}\n")
        sys.stdout.flush()
        time.sleep(0.25)
        yield ending + b"data: [DONE]\n\n"

    headers = {"content-type": "text/event-stream"}
    Server(lambda request: Reply(200, stream(request.time), headers), port=port)
    threading.Event().wait()


if __name__ == "__main__":
    serve(*map(json.loads, sys.argv[1:]))
