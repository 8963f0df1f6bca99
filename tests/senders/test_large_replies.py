"""No one step of handling a reply grows with its size. `tests.bench.huge` has the timings."""

import asyncio
import gzip
import json
import threading

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.model.json_fields import pick
from scheduler.model.masking import Masker
from scheduler.providers.streams import Assembler
from scheduler.senders.http import sender as http
from scheduler.senders.judging import large_json
from scheduler.system.threads import DaemonThreads, NoThread
from sluiceway import Dispatcher, JobFailed
from tests.support.server import Reply

DOCUMENTS = st.recursive(
    st.none() | st.integers(-9, 9) | st.text('\\",:[]{}é a', max_size=12),
    lambda inner: (
        st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from('ab"\\,'), inner, max_size=5)
    ),
    max_leaves=10,
)


def spy(monkeypatch, owner, name):
    """The thread and the size of the largest argument, for each call."""
    calls, real = [], getattr(owner, name)

    def record(*arguments):
        size = max((len(each) for each in arguments if isinstance(each, bytes | str)), default=0)
        calls.append((threading.current_thread(), size))
        return real(*arguments)

    monkeypatch.setattr(owner, name, record)
    return calls


async def test_a_large_reply_is_judged_off_the_loop_and_parsed_in_pieces(serve, monkeypatch):
    rows = [{"n": n, "embedding": [0.125] * 100} for n in range(5000)]
    server = serve(lambda _: Reply(body={"data": rows, "usage": {"total_tokens": 7}}))
    parses, outcomes = spy(monkeypatch, msgspec.json, "decode"), []
    async with Dispatcher(success={"json_field": "data[2500].n", "equals": 2500}) as made:
        made._engine.on_outcome.append(outcomes.append)
        reply = await made.submit(server.url)
    assert reply.json()["data"] == rows
    assert sum(outcomes[0].usage[:2]) == 7
    assert max(size for _, size in parses) < 200_000
    assert threading.main_thread() not in {thread for thread, size in parses if size > 1000}


async def test_a_large_error_is_cut_and_then_masked_off_the_loop(serve, monkeypatch):
    secret = "s3cr3t-" + "v" * 400
    server = serve(lambda _: Reply(400, f"{secret} ".encode() * 5000))
    masks = spy(monkeypatch, Masker, "known_in")
    async with Dispatcher(headers={"x-api-key": secret}) as made:
        job = made.submit(server.url)
    with pytest.raises(JobFailed) as caught:
        job.result()
    assert set(caught.value.body.split()) == {b"***"}
    assert all(thread is not threading.main_thread() and size < 10**6 for thread, size in masks)


async def test_a_large_request_that_failed_is_searched_off_the_loop(serve, monkeypatch):
    server, searches = serve(lambda _: Reply(400)), spy(monkeypatch, Masker, "knowing")
    async with Dispatcher() as made:
        made.submit({"url": server.url, "body": "a" * 100_000})
    assert searches[-1][0] is not threading.main_thread()


async def test_the_loop_turns_while_a_small_gzip_grows_large(dispatcher, serve, monkeypatch):
    body = gzip.compress((b":" + b" " * 999 + b"\n") * 3000)
    headers = {"content-encoding": "gzip", "content-type": "text/event-stream"}
    server = serve(lambda _: Reply(body=body, headers=headers))
    feeds, turns = spy(monkeypatch, Assembler, "feed"), spy(monkeypatch, http.asyncio, "sleep")
    async with dispatcher() as made:
        await made.submit(server.url)
    assert max(size for _, size in feeds) <= 2**16
    assert len(turns) > 20


@settings(max_examples=25)
@given(st.lists(DOCUMENTS, min_size=1, max_size=4), st.integers(16, 40), st.sampled_from([None, 1]))
def test_a_field_is_the_same_whether_parsed_whole_or_in_pieces(document, step, indent):
    def leaves(value, path):
        if isinstance(value, dict):
            for key, item in value.items():
                yield from leaves(item, f"{path}.{key}")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from leaves(item, f"{path}[{index - len(value) * (index % 2)}]")
        elif not isinstance(value, str) or len(value) < 2:
            yield from (path, f"{path}.absent")

    body = json.dumps(document, indent=indent, ensure_ascii=False).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_json, "PARSED_WHOLE", 0)
        patch.setattr(large_json, "_STEP", step)
        for path in list(leaves(document, ""))[-4:]:
            assert large_json.field_of(body, path) == pick(document, path)
        assert large_json.abridged(body[:-1]) is None


@pytest.mark.parametrize("letter", ["a", "é", "😀", '"', "\\"])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_large_string_is_abridged_between_characters(letter, ensure_ascii):
    body = json.dumps({"error": letter * 1_100_000}, ensure_ascii=ensure_ascii).encode()
    assert set(large_json.abridged(body)["error"]) == {letter}


NEEDING_A_THREAD = pytest.mark.parametrize(
    ("status", "size", "state"), [(200, 300_000, "succeeded"), (400, 9000, "failed")]
)


@NEEDING_A_THREAD
async def test_an_answered_post_is_not_sent_again_for_want_of_a_thread(
    serve, monkeypatch, status, size, state
):
    def refuse(*_):
        raise NoThread

    server, outcomes = serve(lambda _: Reply(status, b"x" * size)), []
    monkeypatch.setattr(DaemonThreads, "submit", refuse)
    async with Dispatcher() as made:
        made._engine.on_outcome.append(outcomes.append)
        job = made.submit({"url": server.url, "json": {}})
    assert (job.state, [outcome.status for outcome in outcomes]) == (state, [status])


@NEEDING_A_THREAD
@pytest.mark.parametrize("stop", ["timeout", "abort", "cancel"])
async def test_a_whole_reply_outlasts_a_stop_while_it_waits_for_a_thread(
    serve, monkeypatch, stop, status, size, state
):
    server, outcomes = serve(lambda _: Reply(status, b"x" * size)), []
    waiting, turn, real = asyncio.Event(), asyncio.Event(), http.HttpSender._in_thread

    async def in_turn(runner, work):
        waiting.set()
        await turn.wait()
        return await real(runner, work)

    monkeypatch.setattr(http.HttpSender, "_in_thread", in_turn)
    async with Dispatcher() as made:
        engine = made._engine
        engine.on_outcome.append(outcomes.append)
        job = made.submit({"url": server.url, "json": {}})
        await waiting.wait()
        [live] = engine.in_flight.values()
        if stop == "timeout":
            engine.core.set_deadline(live.attempt, 0)
            engine.pump()
        elif stop == "abort":
            engine.abort()
        else:
            engine.cancel(live.attempt.job)
        turn.set()
    assert job.state == ("cancelled" if stop == "cancel" else state)
    assert [len(outcome.body) for outcome in outcomes] == [size]
