"""The same text through bash and curl, and through the product, judged by the server's log."""

import asyncio
import os
import random
import re
import shutil
import subprocess
from collections import defaultdict

import msgspec
import pytest

from scheduler.formats.curl.known_options import LETTERS, OPTIONS
from scheduler.model.spec import encode_spec
from sluiceway import Dispatcher
from tests.support.curl_commands import FILES, Commands
from tests.support.reading import read
from tests.support.server import Reply, Request, Server

SEED, COUNT = 1, 90
OF_THE_CONNECTION = ["content-length", "transfer-encoding", "expect", "accept-encoding"]
LISTED = [
    "-F title=weir -F 'file=@c.PNG;type=image/x' -F 'note=<a.txt' URL",
    "-F a=@- -F 'b=@-;filename=b.txt' URL <<< piped",
    "-T 'd e&é.xml' URL",
    "-T '{a.txt,b.json}' 'URL{x,y}/'",
    "--url-query 'q=a b/é' --url-query +raw=%2F 'URL?first=1'",
    "--data-urlencode name@a.txt --data-urlencode 'q=a b*~' URL",
    "-T - URL <<< piped",
    "-b jar URL",
    "--etag-compare etag URL",
    "-H 'Accept:' -H 'User-Agent:' -H 'Content-Type:' -d a URL",
    r"-H $'X: \xc3\xa9' -d $'\xc3\xa9' -d $'\xe9\u00e9\U0001F600\cA\e' -d $'a\0b' URL",
    "--json '{\"a\":' --json '1}' URL",
    "--request-target '/api/NUMBER/other?a=b' URL",
    "URL{08..10}/{a,'b'}",
    "-d a\\\nb URL",
]


def curl_is_the_reference():
    if not (shutil.which("curl") and shutil.which("bash")):
        return False
    return subprocess.check_output(["curl", "--version"]).startswith(b"curl 7.88")


pytestmark = pytest.mark.skipif(not curl_is_the_reference(), reason="it needs bash and curl 7.88")


class ExactServer(Server):
    """It keeps repeated headers, and reads a body that comes in chunks."""

    def _read(self, connection, ready):
        with connection.makefile("rb") as stream:
            if not (first := stream.readline().decode("latin-1").split()):
                raise EOFError
            headers, body = defaultdict(list), b""
            while line := stream.readline().strip():
                name, _, value = line.partition(b":")
                headers[name.decode().lower()].append(value.strip().decode("latin-1"))
            if "transfer-encoding" not in headers:
                body = stream.read(int(headers.get("content-length", [0])[0]))
            while "transfer-encoding" in headers:
                size = int(stream.readline(), 16)
                body += stream.read(size + 2)[:size]
                if not size:
                    break
        return Request(0, *first[:2], headers, body)


def comparable(request):
    """Repeated headers are joined, as HTTP allows, and boundaries are numbered."""
    headers = {
        name: ("; " if name == "cookie" else ", ").join(values).strip()
        for name, values in request.headers.items()
        if name not in [*OF_THE_CONNECTION, "x-request-id"]
    }
    if re.match("curl/|sluiceway/", headers.get("user-agent", "")):
        headers["user-agent"] = "the client's"
    kind, body = headers.get("content-type", ""), request.body
    for number, boundary in enumerate(
        re.findall(rb"boundary=([\w-]+)", kind.encode() + b" " + body)
    ):
        body = body.replace(boundary, b"%d" % number)
        headers["content-type"] = headers["content-type"].replace(boundary.decode(), str(number))
    # curl sends braces as they are, although a path cannot hold them.
    path, mark, query = request.path.partition("?")
    target = path.replace("{", "%7B").replace("}", "%7D") + mark + query
    return request.method, target, sorted(headers.items()), body


def by_command(log):
    requests = defaultdict(list)
    for request in log:
        requests[int(request.path.split("/")[2])].append(comparable(request))
    log.clear()
    return {number: sorted(found) for number, found in requests.items()}


@pytest.fixture
def server():
    server = ExactServer(lambda request: Reply(body=b""))
    yield server
    server.close()


async def test_the_server_gets_what_curl_sends(server, tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    commands = [
        "curl " + text.replace("URL", f"{server.url}/api/NUMBER/").replace("NUMBER", str(number))
        for number, text in enumerate(LISTED)
    ]
    generator = Commands(random.Random(SEED), server.url)
    commands += map(generator.command, range(len(commands), COUNT))
    (script := tmp_path / "commands.txt").write_text("\n".join(commands) + "\n", "utf-8")
    (tmp_path / ".curlrc").write_text("expect100-timeout = 0.001\n")
    environment = {"PATH": os.environ["PATH"], "CURL_HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    subprocess.run(["bash", script], env=environment, input=b"", capture_output=True, check=False)
    theirs = by_command(server.log)
    assert len(theirs) == COUNT

    lines = [msgspec.json.decode(encode_spec(spec)) for spec in read(script, format="curl")]
    for transport in ("httpx", "pyreqwest"):
        async with Dispatcher(slots=4, transport=transport) as dispatcher:
            await asyncio.gather(*map(dispatcher.submit, lines))
        ours = by_command(server.log)
        for number, command in enumerate(commands):
            assert ours[number] == theirs[number], f"{transport}: {command}"


def test_every_option_of_curl_is_known_with_its_letter_and_its_value():
    listing = subprocess.check_output(["curl", "--help", "all"], text=True)
    rows = re.findall(r"^ +(?:-(.), )?--(\S+) ?([<\[]?)", listing, re.MULTILINE)
    assert len(rows) > 240
    for letter, name, value in rows:
        assert not letter or LETTERS[letter] == name
        assert OPTIONS[name.removeprefix("no-")].takes_value == bool(value) or name == "help"
