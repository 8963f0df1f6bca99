"""One batch against a real model server, streamed and not. It is not part of CI.

transformers serve --host 127.0.0.1 --port 8100
python -m tests.bench.real_model http://127.0.0.1:8100 HuggingFaceTB/SmolLM2-135M-Instruct
"""

import json
import os
import sys
import tempfile

import httpx

from tests.support.programs import job_file, lines_of, sluiceway
from tests.support.server import Reply, Server

PROMPTS = ("Name a river.", "What is a weir?", "Count to five.", "Say hello in French.")


def compare(url, model, stream):
    """A relay keeps the server's own figures, read from its raw replies."""
    reported = []

    def relay(request):
        reply = httpx.post(url + request.path, json=json.loads(request.body), timeout=300)
        texts = [line[5:] for line in reply.text.split("\n") if line.startswith("data: {")]
        usages = [json.loads(text).get("usage") for text in texts or [reply.text]]
        reported.extend([usage for usage in usages if usage][-1:])
        return Reply(
            reply.status_code, reply.content, {"content-type": reply.headers["content-type"]}
        )

    address, body = (
        f"{Server(relay).url}/v1/chat/completions",
        {"model": model, "max_tokens": 24, "stream": stream},
    )
    body |= {"stream_options": {"include_usage": True}} if stream else {}
    jobs = job_file(
        {"url": address, "json": body | {"messages": [{"role": "user", "content": text}]}}
        for text in PROMPTS
    )
    results = lines_of(sluiceway("run", jobs, "--preset", "openai-compatible", "--slots", 1).out)
    ours = [
        sum(r.get("usage", {}).get(k, 0) for r in results)
        for k in ("input_tokens", "output_tokens")
    ]
    theirs = [sum(usage[k] for usage in reported) for k in ("prompt_tokens", "completion_tokens")]
    print(f"stream={stream}: ours {ours}, the server's {theirs}; {results[0]['answer']!r}")
    assert ours == theirs and all(result["answer"] for result in results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["SLUICEWAY_HOME"] = folder
        for stream in (False, True):
            compare(*sys.argv[1:3], stream)
