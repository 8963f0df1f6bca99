"""The real router, judging of replies and core on a simulated clock, against scripted replies."""

import json
import time

import httpx

from scheduler.config.routing import Router
from scheduler.config.secrets import Secrets
from scheduler.core.states import State
from scheduler.engine.preparing import add_credentials, prepare
from scheduler.model.spec import spec_from
from scheduler.model.work import work_for
from scheduler.providers.advertised import advertised
from scheduler.senders.http.replies import Reply, judge_reply
from tests.support.simulation import Simulation

HOST = "http://api.test"
CHAT = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
KEY = {"Authorization": "Bearer abcdefgh"}
OK = (200, {}, {"id": "a"})


def error(**fields):
    return {"error": fields}


def once(reply):
    replies = iter([reply])
    return lambda now: next(replies, OK)


class Run(Simulation):
    """`server` is given the time, and gives a status, headers and a body."""

    def __init__(self, server, job=None, count=1, latency=0.0, **settings):
        super().__init__(self._judge, **settings)
        self.server, self.latency = server, latency
        self.said = []
        self.router = Router(self.settings, Secrets(), {})
        self.spec = spec_from(job or {"url": f"{HOST}/chat", "json": CHAT})
        lane, job_size = self.router.admit(self.spec)
        self.lane = self.core.lane(lane, 0.0)
        self.jobs = self.add(count, lane, job_size=job_size)

    @property
    def states(self):
        return [State(self.core.jobs.state[job]).label for job in self.jobs]

    @property
    def hold(self):
        return self.lane.limiter.hold

    def _judge(self, attempt, now):
        prepared = prepare(attempt, work_for(self.spec, "a"), None, 1, self.router, "run")
        assert add_credentials(prepared, self.router) is None
        status, headers, body = self.server(now)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        outcome = judge_reply(prepared, None, Reply(httpx.Response(status), headers, body, None))
        outcome.status, outcome.advertised = status, advertised(headers, time.time())
        self.said.append(outcome.message)
        return self.latency, outcome
