"""What arrives from a collection, against what arrived from newman 6.2.2."""

import json

import msgspec

from sluiceway import Dispatcher
from tests.formats.postman_cases import RECORDING, arrivals, no_content, write_runs
from tests.support.reading import read


async def test_a_server_gets_what_it_gets_from_newman(serve, tmp_path):
    server = serve(no_content)
    async with Dispatcher(slots=4) as dispatcher:
        for file, environment, data in write_runs(tmp_path, server.port):
            for job in read(file, environment=environment, data=data):
                job.id = None
                await dispatcher.put(msgspec.json.decode(msgspec.json.encode(job)))
    recorded = dict(map(json.loads, RECORDING.read_text().splitlines()))
    assert len(recorded) > 150
    assert arrivals(server) == recorded
