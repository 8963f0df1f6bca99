"""A batch of streamed answers shows the token figures of a load test, wherever it is read."""

import zlib
from pathlib import Path

import httpx
import numpy as np
import pytest

from scheduler.model.history import History
from scheduler.session.studies import study_file
from tests.support.programs import job_file, practice_server, sluiceway

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 60}
PACED = ("--first-token", "100ms", "--between-tokens", "2ms")


@pytest.fixture(scope="module")
def paced():
    with practice_server(*PACED) as url:
        yield url


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages"])
def test_the_practice_server_fills_an_answer_at_the_pace_that_was_set(paced, path):
    for stream, word in ((True, '"delta": {"'), (False, "practice")):
        reply = httpx.post(paced + path, json=CHAT | {"stream": stream}, trust_env=False)
        assert '_tokens": 60' in reply.text and word in reply.text
        assert reply.elapsed.total_seconds() >= 0.1 + 59 * 0.002 - 0.001


def test_the_summary_explain_and_the_report_give_the_same_figures(paced):
    jobs = job_file([{"url": f"{paced}/v1/chat/completions", "json": CHAT | {"stream": True}}] * 6)
    said = sluiceway("run", jobs, "--slots", 3, "--run-file", "r.sluice").said
    study = study_file(Path("r.sluice"))
    words, found = study.tokens.in_words(study.tallies), study.as_json()
    assert found["first_token"]["p50"] >= 0.099 and study.tokens.between_tokens.count == 6
    assert (
        found["first_token"]["mean"] + 59 * found["between_tokens"]["mean"]
        <= found["latency"]["mean"] + 1e-4
    )
    assert found["output_tokens_per_second"] == pytest.approx(60 * study.throughput, rel=0.01)
    sluiceway("export", "r.sluice", "--out", "r.html")
    report, explained = Path("r.html").read_text(), sluiceway("explain", "r.sluice").out
    for label, text in words.items():
        assert text and text in report and text in explained
        assert f"{label.lower()} {text}" in " ".join(said.split())
    assert "Time to first token" in report and "Time between tokens" in report


def test_a_history_from_before_the_token_fields_has_none():
    stored = np.array([2, 16, 5.0, 3, *[0] * 14], "<f8")
    last = History.from_bytes(zlib.compress(stored.tobytes())).last
    assert (last.time, last.active, last.output_tokens) == (5, 3, 0)
    assert np.isnan([last.first_token, last.first_token_p95, last.between_tokens]).all()
