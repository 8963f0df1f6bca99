"""The `load` command takes a lane's settings from a settings file."""

import json
import sys
from pathlib import Path

from scheduler.cli.console import catch_up
from scheduler.cli.loading import profile_of
from scheduler.model.load_profile import PARSERS
from tests.support.programs import sluiceway
from tests.support.server import Reply


def test_load_obeys_the_token_command_transport_and_success_of_a_settings_file(serve):
    server = serve(lambda _: Reply(body=b"broken"))
    command = json.dumps([sys.executable, "-c", "print('fresh-token')"])
    Path("s.toml").write_text(
        f'token_command = {command}\ntransport = "httpx"\nsuccess = {{ text = "fine" }}\n'
    )
    options = ("--config", "s.toml", "--rate", "20/s", "--duration", "0.2s", "--json")
    result = json.loads(sluiceway("load", server.url, *options, status=1).out)
    assert result["statuses"] == {"200 not_success": len(server.log)}
    assert {request.headers["authorization"] for request in server.log} == {"Bearer fresh-token"}
    assert all(next(iter(request.headers)) == "host" for request in server.log)  # as httpx has it


def test_rows_that_are_sent_again_get_new_uuids_and_numbers(serve):
    server = serve()
    Path("rows.csv").write_text("name\na\nb\n")
    template = ("--base-url", server.url, "--url", "/{{name}}/{{$seq}}/{{$uuid}}")
    sluiceway("load", "rows.csv", *template, "--rate", "100/s", "--duration", "0.2s")
    names, numbers, uuids = zip(*(path.split("/")[1:] for path in server.paths), strict=True)
    assert set(names) == {"a", "b"} and len(set(numbers)) == len(set(uuids)) == 20


def test_options_that_would_do_nothing_are_named(capsys):
    given = dict.fromkeys(("profile", "save_profile", "no_reuse", "shape", "http", *PARSERS))
    profile_of(given | {"slots": "1", "peak": "9", "steps": "3", "poisson": True})
    profile_of(given | {"rate": "1", "peak": "9", "steps": "3", "poisson": True, "shape": "steps"})
    catch_up()
    assert sorted(capsys.readouterr().err.splitlines()) == [
        "--peak does nothing without --shape",
        "--poisson does nothing without --rate",
        "--steps does nothing without --shape steps",
    ]
