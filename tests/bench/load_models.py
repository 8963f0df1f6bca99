"""Token times, against a script and beside AIPerf.

python -m tests.bench.load_models scripted_load scripted_batch
MODEL_URL=http://127.0.0.1:8089 MODEL=HuggingFaceTB/SmolLM2-135M-Instruct \
    python -m tests.bench.load_models beside_aiperf

MODEL also names AIPerf's tokenizer. ROUNDS, SECONDS_EACH and SLOTS change the size of a run.
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from scheduler.formats.made_prompts import made_prompt
from tests.bench.common import run_parts, show
from tests.support.programs import job_file, lines_of, serving, sluiceway
from tests.support.server import free_port

FIRST_TOKEN, GAP, TOKENS = 0.2, 0.02, 40
PROMPT_TOKENS, OUTPUT_TOKENS = 50, 20
IN_THE_WINDOW = ("--window", "--quit-when-done")
# A prompt that one tool has sent must not be quicker for the other.
SAME_WORK = {"ignore_eos": True, "cache_prompt": False, "temperature": 0}


def setting(name, default):
    return int(os.environ.get(name, default))


def chat(model, prompt, **more):
    messages = [{"role": "user", "content": prompt}]
    usage = {"stream_options": {"include_usage": True}}
    return {"model": model, "messages": messages, "stream": True, **usage, **more}


@contextlib.contextmanager
def scripted_model():
    """Gives the options for a request to it."""
    port, script = free_port(), (FIRST_TOKEN, GAP, TOKENS)
    Path("chat.json").write_text(json.dumps(chat("scripted", "{{$prompt 100}}")))
    command = [sys.executable, "-m", "tests.bench.model_stream", port, *script]
    with open("written.jsonl", "w") as log, serving(command, port, log):
        yield "--url", f"http://127.0.0.1:{port}/v1/chat/completions", "--template", "chat.json"


def against_the_script(title, measure):
    """`measure` gives a result that has `first_token` and `between_tokens`."""
    errors = {}
    for number in range(setting("ROUNDS", 5)):
        with scripted_model() as request:
            ours = measure(request, f"{number}.sluice")
        written = np.array(lines_of(Path("written.jsonl").read_text()))
        gaps = (written[:, -1] - written[:, 0]) / (TOKENS - 1)
        for name, script, logged in (
            ("first_token", FIRST_TOKEN, written[:, 0]),
            ("between_tokens", GAP, gaps),
        ):
            for label, error in {
                "p50 less the script's": ours[name]["p50"] - script,
                "p50 less the log's": ours[name]["p50"] - np.quantile(logged, 0.5),
                "p95 less the log's": ours[name]["p95"] - np.quantile(logged, 0.95),
            }.items():
                errors.setdefault(f"{title}: {name} {label}", []).append(error * 1000)
    for name, values in errors.items():
        show(name, values, "ms (target: within 5)")


def scripted_load():
    for load in (("--slots", setting("SLOTS", 16)), ("--rate", "50/s")):

        def measure(request, run_file, load=load):
            Path(run_file).unlink(missing_ok=True)
            length = ("--duration", f"{setting('SECONDS_EACH', 8)}s", "--run-file", run_file)
            rows = job_file([{"n": 1}])
            done = sluiceway("load", rows, *request, *load, *length, "--json", *IN_THE_WINDOW)
            return json.loads(done.out)

        against_the_script(" ".join(map(str, load)), measure)


def scripted_batch():
    def measure(request, run_file):
        slots = setting("SLOTS", 16)
        rows = job_file({"n": n} for n in range(slots * setting("SECONDS_EACH", 8) * 4 // 5))
        sluiceway("run", rows, *request, "--slots", slots, "--run-file", run_file, *IN_THE_WINDOW)
        return json.loads(sluiceway("explain", run_file, "--json").out)

    against_the_script("batch", measure)


def by_sluiceway(url, model, prompts, slots, seconds):
    body = chat(model, "{{text}}", max_tokens=OUTPUT_TOKENS, **SAME_WORK)
    Path("chat.json").write_text(json.dumps(body))
    request = ("--url", f"{url}/v1/chat/completions", "--template", "chat.json")
    load = ("--slots", slots, "--duration", f"{seconds}s", "--warm-up", "2s")
    result = json.loads(sluiceway("load", prompts, *request, *load, "--json").out)
    assert not result["failed"]
    return {
        "first token, mean, ms": result["first_token"]["mean"] * 1000,
        "first token, p50, ms": result["first_token"]["p50"] * 1000,
        "between tokens, p50, ms": result["between_tokens"]["p50"] * 1000,
        "output tokens a second": result["output_tokens_per_second"],
    }


def by_aiperf(url, model, prompts, slots, seconds):
    options = {
        "model": model,
        "url": url,
        "endpoint-type": "chat",
        "input-file": prompts,
        "custom-dataset-type": "single_turn",
        "extra-inputs": json.dumps({"max_tokens": OUTPUT_TOKENS, **SAME_WORK}),
        "concurrency": slots,
        "benchmark-duration": seconds,
        "warmup-duration": 2,
        "artifact-dir": "aiperf",
        "ui-type": "none",
        "workers-max": 1,
        "record-processors": 1,
    }
    flags = ["--streaming", "--use-server-token-count", "--no-gpu-telemetry", "--no-server-metrics"]
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    done = subprocess.run(
        ["aiperf", "profile", *words, *flags],
        env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        timeout=seconds + 200,
    )
    assert not done.returncode, done.stdout[-3000:] + done.stderr[-3000:]
    result = json.loads(Path("aiperf/profile_export_aiperf.json").read_text())
    return {
        "first token, mean, ms": result["time_to_first_token"]["avg"],
        "first token, p50, ms": result["time_to_first_token"]["p50"],
        "between tokens, p50, ms": result["inter_token_latency"]["p50"],
        "output tokens a second": result["output_token_throughput"]["avg"],
    }


def beside_aiperf():
    """The tools take turns on one server, with the same prompts, answer length and slots."""
    url, model = os.environ.get("MODEL_URL"), os.environ.get("MODEL")
    if not (url and model and shutil.which("aiperf")):
        print("beside_aiperf needs MODEL_URL, MODEL, and aiperf on PATH")
        return
    prompts = job_file({"text": made_prompt(PROMPT_TOKENS)} for _ in range(500))
    work = (url, model, prompts, setting("SLOTS", 2), setting("SECONDS_EACH", 30))
    rounds = [(by_sluiceway(*work), by_aiperf(*work)) for _ in range(setting("ROUNDS", 2))]
    for name in rounds[0][0]:
        ours, theirs = ([each[name] for each in tool] for tool in zip(*rounds, strict=True))
        show(f"{name}: Sluiceway", ours)
        show(f"{name}: AIPerf", theirs)
        ratio = statistics.median(ours) / statistics.median(theirs)
        show(f"{name}: ratio", ratio, "(target: 0.9 to 1.1)")


if __name__ == "__main__":
    run_parts(scripted_load, scripted_batch, beside_aiperf)
