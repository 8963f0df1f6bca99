"""`resume` keeps what the run was given, and obeys or refuses what it is given itself."""

from pathlib import Path

from tests.support.programs import job_file, lines_of, sluiceway
from tests.support.server import Reply

ONE_MORE = ("--trial", 1)


def begin(serve, *options):
    server = serve(lambda _: Reply(body=b'{"a": 1, "b": 2}'))
    options += ("--base-url", server.url, "--run-file", "r", *ONE_MORE)
    sluiceway("run", job_file(["/path"] * 4), *options, status=3)
    return server


def test_picks_are_kept_wherever_the_results_go_until_others_are_given(serve):
    begin(serve, "--pick", "a")
    assert lines_of(sluiceway("resume", "r", *ONE_MORE, status=3).out)[-1]["picked"] == {"a": 1}
    sluiceway("resume", "r", *ONE_MORE, "--out", "o.jsonl", status=3)
    assert lines_of(Path("o.jsonl").read_text())[-1]["picked"] == {"a": 1}
    sluiceway("resume", "r", "--pick", "b")
    assert [line["picked"] for line in lines_of(Path("o.jsonl").read_text())] == [{"b": 2}] * 4


def test_a_new_base_url_is_refused_rather_than_ignored(serve):
    server = begin(serve)
    refused = sluiceway("resume", "r", "--base-url", f"{server.url}/v2", status=2)
    assert "cannot move them" in refused.said and len(server.log) == 1
    sluiceway("resume", "r", "--base-url", f"{server.url}/")
    assert server.paths == ["/path"] * 4
