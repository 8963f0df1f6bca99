"""What the detail pane hands to Qt is small and quick to lay out, however large the job."""

from collections import deque

import pytest
from PySide6.QtGui import QTextOption

from gui.console.detail import Detail
from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec
from scheduler.session import details
from tests.support.server import Reply
from tests.support.window import finished, load, press_pause, session, until

HEX = "0123456789abcdef" * 2**15
ANYWHERE = QTextOption.WrapMode.WrapAnywhere


def test_a_huge_job_is_shown_in_part_with_its_long_words_wrapped_anywhere(in_window, serve):
    replies = {
        "/hex": (HEX * 6).encode(),
        "/answer": {"choices": [{"message": {"content": HEX}}]},
        "/lines": b"a\n" * 100_000,
        "/prose": b"some words " * 10_000,
        "/ok": b"ok",
    }
    server = serve(lambda request: Reply(body=replies[request.path]))
    jobs = [{"url": server.url + path} for path in replies]
    jobs[-1]["body"] = HEX

    async def scene(window):
        view = await load(window, jobs)
        press_pause(window)
        await finished(view)
        run, pane, modes, fetched = session(view), Detail(view.run), [], []

        def measure(_, row):
            fetched.extend(len(cell) for cell in row if isinstance(cell, bytes))
            return row

        run.file.db.row_factory = measure
        for job in range(len(jobs)):
            pane.show_job(job)
            await until(lambda job=job: pane.toPlainText().startswith(f"1:{job + 1}: succeeded"))
            assert "bytes in all" in pane.toPlainText()
            assert pane.document().blockCount() < 1100
            modes.append(pane.wordWrapMode() == ANYWHERE)
        run.file.db.row_factory = None
        assert modes == [True, True, False, False, True]
        assert not any(fetched)

    in_window(scene)


@pytest.mark.parametrize("offset", [19_990, 31_990])
def test_only_the_start_of_a_huge_request_is_masked_and_no_secret_is_cut(monkeypatch, offset):
    masker, sizes, secret = Masker(), [], "s3cr3t-" + "v" * 40
    masker.learn(secret)
    mask = masker.credentials
    monkeypatch.setattr(masker, "credentials", lambda text: sizes.append(len(text)) or mask(text))
    body = (f"{secret} " * 1000)[: offset // 48 * 48].ljust(offset) + secret + HEX
    text = details.request_text(JobSpec(url="http://localhost/", body=body), masker)
    assert text.startswith("POST http://localhost/") and "s3c" not in text
    assert max(sizes) < 50_000


def test_only_the_end_of_live_output_is_joined():
    pieces = deque([HEX] * 1000 + ["a\n" * 5000 + "end"])
    text = details._arriving(pieces, Masker())
    assert text.endswith("end") and text.count("\n") < 1000
    assert len(pieces) > 990
