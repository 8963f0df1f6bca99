import encodings.aliases

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.reply_text import exact_text, reply_text

CODECS = sorted({*encodings.aliases.aliases.values(), "idna", "punycode", "undefined"})
CODECS += ["unicode_escape", "raw_unicode_escape", "charmap"]


def declaring(charset):
    return {"content-type": f"text/plain; charset={charset}"}


@given(st.one_of(st.binary(max_size=40), st.sampled_from([rb"\ud800", b"+2AA-", b"\x1b$B"])))
def test_any_bytes_in_any_codec_give_text_that_can_be_written(body):
    for codec in CODECS:
        shown = reply_text(body, declaring(codec))
        assert shown.encode().decode() == shown
        assert exact_text(body, declaring(codec)) in (None, shown)


@pytest.mark.parametrize(
    ("declared", "codec"),
    [("utf-8", "utf-8"), ("latin-1", "utf-8"), ("shift_jis", "cp932"), ("utf-16", "utf-16")],
)
def test_a_cut_inside_a_character_spoils_only_that_character(declared, codec):
    cut = "①日本語".encode(codec)[:-1]
    assert reply_text(cut, declaring(declared)) == "①日本\ufffd"


def test_latin_1_that_ends_in_an_accent_is_not_taken_for_cut_utf_8():
    assert reply_text(b"caf\xe9", declaring("latin-1")) == "café"
