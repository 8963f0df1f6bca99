"""Which encoding a file is read in, and what the user is told of it."""

from pathlib import Path

import pytest

from scheduler.config.files import read_settings
from scheduler.formats.text import ENCODINGS
from scheduler.model.errors import InputError
from tests.support.programs import lines_of, sluiceway
from tests.support.reading import URL, meta_of, notes_of, read

CZECH = f"url,street\n{URL}1,Dvořákova\n{URL}2,Nová\n"
WESTERN = ["café", "José", "Größe", "£5", "€ 12", "é à", "“so”", "20°C", "Þór", "x\xa0y"]


def test_an_assumed_encoding_is_stated_and_another_can_be_chosen(server):
    Path("czech.csv").write_bytes(CZECH.replace(URL, f"{server.url}/").encode("cp1250"))
    done = sluiceway("run", "czech.csv")
    assert "czech.csv: it is not Unicode, so Western European (Windows-1252) was" in done.said
    assert "choose another encoding with --encoding." in done.said
    assert "'Dvoøákova'" in done.said and len(lines_of(done.out)) == 2
    data = CZECH.encode("cp1250")
    assert meta_of(read(data, encoding="cp1250")[0]) == {"street": "Dvořákova"}
    assert not notes_of(data, encoding="cp1250")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_needs_no_note(encoding):
    data = CZECH.encode(encoding)
    assert meta_of(read(data)[0]) == {"street": "Dvořákova"} and not notes_of(data)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_one_western_word_is_read_rightly_wherever_it_stands(encoding):
    plain = "".join(f"{URL}{n},{n * 7919}\n" for n in range(20))
    texts = [(f"url,a\n{before}{URL},{word}", word) for word in WESTERN for before in ("", plain)]
    long_row = f"{URL},{'x' * 1_500_000}\n"
    for text, word in [*texts, (f"url,a\n{long_row}{URL},café\n", "café")]:
        assert meta_of(read(text.encode(encoding))[-1]) == {"a": word}


@pytest.mark.parametrize("padding", range(4090, 4098))
def test_a_character_across_two_blocks_is_whole(padding):
    text = f"url,a\n{URL},".ljust(padding, "x") + "東\n"
    assert meta_of(read(text)[0])["a"].endswith("x東")


def test_every_encoding_that_the_window_offers_can_be_read():
    for name in ENCODINGS:
        assert read(f"url,a\n{URL},b\n".encode(name), encoding=name)


def test_text_with_colour_codes_is_text():
    assert meta_of(read(f"url,a\n{URL},\x1b[31mé\x1b[0m\n")[0]) == {"a": "\x1b[31mé\x1b[0m"}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (CZECH.encode("cp1250"), {"encoding": "utf-8"}, r"f:2: the text is not Unicode \(UTF-8\)"),
        (CZECH.encode() + b"x" * 300_000 + b"\n\xe9,\n", {}, "f:5: the text is not"),
        (CZECH.encode(), {"encoding": "czech"}, "no encoding named 'czech'"),
        (CZECH.encode(), {"encoding": "zlib"}, "no encoding named 'zlib'"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0>\0\x01", {}, "not a text file"),
    ],
    ids=["stated", "late", "unknown", "not a charset", "binary"],
)
def test_what_cannot_be_read_says_where(data, options, message):
    with pytest.raises(InputError, match=message):
        read(data, **options)


def test_settings_that_are_not_unicode_say_so(caplog):
    Path("s.toml").write_bytes('[lanes."café"]\nslots = 2\n'.encode("cp1252"))
    assert read_settings(Path("s.toml")) == {"lanes": {"café": {"slots": 2}}}
    assert "s.toml: it is not Unicode" in caplog.text


@pytest.mark.parametrize(("cell", "end"), [("José Müller", "\x1a"), ("01\x1d10 Käse", "")])
def test_western_text_with_control_codes(cell, end):
    text = "url,a\r\n" + f"{URL},{cell}\r\n" * 3 + end
    assert [meta_of(job)["a"] for job in read(text.encode("cp1252"))] == [cell] * 3


def test_a_stray_byte_far_into_utf_8_is_named_and_spoils_no_other_row():
    data = ("url,a\n" + f"{URL},Müller\n" * 500).encode() + URL.encode() + b",it\x92s\n"
    with pytest.raises(InputError, match=r"^f:502: the text is not Unicode"):
        read(data)
