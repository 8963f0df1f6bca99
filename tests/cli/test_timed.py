"""A run in a terminal waits through a pause that ends by itself."""

import time

from tests.support.live import LiveRun
from tests.support.programs import sluiceway


def test_a_pause_for_a_time_is_waited_out(serve):
    with LiveRun(serve, 3) as run:
        refused = sluiceway("control", "r.sluice", "pause", "--for", "soon", status=2)
        assert "--for: 'soon' is not a duration" in refused.said
        asked = time.time()
        paused = sluiceway("control", "r.sluice", "pause", "--for", "1s 500ms")
        assert paused.out.startswith("Paused the run until ")
        done = run.finish()
    assert len(run.server.log) == 3 and run.server.times[1] >= asked + 1.5
    assert "The pause of the run has ended.\n" in done.said
