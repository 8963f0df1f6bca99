"""Whatever Python's json reads is read, small or large, into values that any export can hold."""

import codecs
import json
import os
from random import Random

import msgspec
import pytest

from scheduler.model.json_fields import json_or_none
from scheduler.senders.judging import large_json

SEEDS = range(*json.loads(os.environ.get("JSON_SEEDS", "[400]")))
NO_VALUE = ["NaN", "Infinity", "-Infinity", "1e999", "-2E+400"]
NUMBERS = [*NO_VALUE, "0", "-0", "-0.0", "1e-999", "0.1", "1E2", str(2**64), str(-(10**30) - 1)]
LETTERS = [
    *"a,]}é😀\u2028",
    "NaN",
    r"\"",
    r"\\",
    r"\/",
    r"\u0000",
    r"\ud83d",
    r"\ude00",
    r"\\ud83d",
]


def text_of(random, depth=0):
    def space():
        return random.choice(["", "", "", " ", "\r\n\t", " " * 70])

    def string():
        return '"' + "".join(random.choices(LETTERS, k=random.randint(0, 4))) + '"'

    kind = random.randrange(2 if depth == 0 else 5) if depth < 3 else random.randrange(2, 5)
    if kind > 1:
        leaf = [string(), random.choice(NUMBERS), random.choice(["true", "null"])][kind - 2]
        return space() + leaf + space()
    items = [text_of(random, depth + 1) for _ in range(random.randint(0, 4))]
    if kind:
        keys = ['"a"', '"a"', '"b"', string()]
        items = [f"{space()}{random.choice(keys)}{space()}:{item}" for item in items]
    return space() + "[{"[kind] + (",".join(items) or space()) + "]}"[kind] + space()


def reference(data):
    """`json.loads`, with the two changes that the manual states."""

    def mended(value):
        if isinstance(value, str):
            return "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in value)
        if isinstance(value, dict):
            return {mended(key): mended(item) for key, item in value.items()}
        return [mended(item) for item in value] if isinstance(value, list) else value

    def number(text):
        return text if abs(float(text)) == float("inf") else float(text)

    try:
        value = json.loads(data, parse_constant=str, parse_float=number)
    except ValueError:
        return None
    return mended(value) if isinstance(value, dict | list) else None


def body_of(random):
    return random.choice([b"", b"", codecs.BOM_UTF8]) + text_of(random).encode()


def test_a_small_reply_is_read_as_python_reads_it():
    for seed in SEEDS:
        body = body_of(random := Random(seed))
        assert reference(body) is not None
        text = body.decode()
        at = random.randrange(len(text))
        for each in (body, (text[:at] + text[at + 1 :]).encode()):
            found = json_or_none(each)
            assert repr(found) == repr(reference(each)), seed
            assert json.loads(msgspec.json.encode(found)) == found


def test_a_large_reply_is_read_as_python_reads_it(monkeypatch):
    def leaves(value, path):
        if isinstance(value, dict):
            for key in value.keys() & {"a", "b"}:
                yield from leaves(value[key], f"{path}.{key}")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from leaves(item, f"{path}[{index}]")
        else:
            yield path, value

    monkeypatch.setattr(large_json, "PARSED_WHOLE", 0)
    monkeypatch.setattr(large_json, "_STEP", 48)
    for seed in SEEDS[::4]:
        body = body_of(Random(seed))
        assert type(large_json.abridged(body)) is type(reference(body)), seed
        for path, value in leaves(reference(body), ""):
            assert repr(large_json.field_of(body, path)) == repr(value), seed


@pytest.mark.parametrize("padding", [0, 2**21])
def test_what_only_a_browser_reads_is_read_too(padding):
    digits = "9" * 5000
    body = b"\n" * padding + b'{"n": %b, "text": "caf\xe9"}' % digits.encode() + b" " * padding
    assert large_json.abridged(body) == {"n": digits, "text": "caf\ufffd"}


def test_nesting_past_the_limit_is_not_read():
    assert json_or_none(b"[" * 100_000 + b"NaN" + b"]" * 100_000) is None
