"""The `load` command takes a lane's settings from a settings file."""

import json
import sys
from pathlib import Path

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
    # Only pyreqwest offers zstd.
    assert not any("zstd" in request.headers["accept-encoding"] for request in server.log)
