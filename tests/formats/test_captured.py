"""The bodies of HAR archives and vegeta's targets."""

import json

import pytest

from scheduler.formats.text import MAX_LINE
from scheduler.model.errors import InputError
from tests.support.reading import URL, read
from tests.support.request_files import saved

MULTIPART = "multipart/form-data; boundary=e"


def archived(headers=None, **fields):
    pairs = [{"name": name, "value": value} for name, value in (headers or {}).items()]
    request = {"method": "POST", "url": URL, "headers": pairs, **fields}
    [job] = read(json.dumps({"log": {"entries": [{"request": request}]}}))
    return job


def test_a_multipart_body_is_made_from_its_params():
    file = {"name": "f", "value": "x", "fileName": "a.txt", "contentType": "text/x"}
    job = archived(postData={"mimeType": MULTIPART, "params": [{"name": "a", "value": "é"}, file]})
    assert job.headers == {"Content-Type": MULTIPART}
    assert job.body == (
        '--e\r\nContent-Disposition: form-data; name="a"\r\n\r\né\r\n--e\r\n'
        'Content-Disposition: form-data; name="f"; filename="a.txt"\r\nContent-Type: text/x\r\n'
        "\r\nx\r\n--e--\r\n"
    )


@pytest.mark.parametrize("field", ["encoding", "_encoding"])
def test_a_body_in_base64_is_decoded(field):
    assert archived(postData={"text": "/wA=", field: "base64"}).content() == b"\xff\0"


@pytest.mark.parametrize(
    "posted",
    [
        None,
        {"mimeType": MULTIPART, "params": [{"name": "f", "value": "(binary)"}]},
        {"mimeType": MULTIPART, "params": [{"name": "f", "fileName": "a.png"}]},
        {"mimeType": MULTIPART, "text": '--e\r\nA: b; filename="a.png"\r\n\r\n\r\n--e--\r\n'},
        {"text": "\ufffdPNG"},
    ],
)
def test_a_body_that_the_archive_lost_is_refused(posted):
    with pytest.raises(InputError, match=r"^f:1: the archive did not keep"):
        archived({"Content-Length": "900"}, postData=posted)


def test_a_body_that_was_edited_is_sent():
    assert archived({"Content-Length": "900"}, postData={"text": "{}"}).body == "{}"


def test_the_lists_of_cookies_and_of_the_query_count_once():
    lists = {"cookies": [{"name": "a", "value": "1"}], "queryString": [{"name": "q", "value": "&"}]}
    for job in archived(**lists), archived({"Cookie": "a=1"}, url=f"{URL}?q=%26", **lists):
        assert (job.url, job.headers) == (f"{URL}?q=%26", {"Cookie": "a=1"})


def test_a_targets_large_body_stays_on_disk(tmp_path):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(MAX_LINE + 1)
    [job] = read(saved(f"POST {URL}\n@large.json\n"))
    assert (job.body_file, job.omit_headers) == (str(tmp_path / "large.json"), ["Content-Type"])
    with pytest.raises(InputError, match=r"requests:3: .* only one @file"):
        read(saved(f"POST {URL}\n@large.json\n@large.json\n"))
