"""The connection to Redis: one script to call, and a channel that says when to call it."""

import asyncio
import contextlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import msgspec
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from scheduler.engine.shared.messages import Ask, Reply

_PATIENCE = 2.0
_RESUBSCRIBE_AFTER = 0.25


class LinkDown(Exception):
    """A call got no reply. Redis may have carried it out all the same."""


class Link:
    """One instance's connection. A call returns or raises LinkDown in time, and is not retried."""

    def __init__(self, url: str, name: str) -> None:
        # A retry inside the client could hide a restart, and with it what Redis forgot.
        self._redis = Redis.from_url(
            url, retry=Retry(NoBackoff(), 0), socket_connect_timeout=_PATIENCE
        )
        self._prefix = f"sluiceway:1:{{{name}}}:"
        self._source = files("resources").joinpath("shared_limits.lua").read_text("utf-8")
        self._script: str | None = None

    async def call(self, ask: Ask) -> Reply:
        redis: Any = self._redis
        try:
            async with asyncio.timeout(_PATIENCE):
                if self._script is None:
                    self._script = await redis.script_load(self._source)
                text = msgspec.json.encode(ask)
                reply = await redis.evalsha(self._script, 1, self._prefix, text)
        except (RedisError, OSError) as error:
            self._script = None
            raise LinkDown(str(error) or "it does not answer") from None
        return msgspec.json.decode(reply, type=Reply)

    async def listen(self, own_id: str, on_news: Callable[[], None]) -> None:
        while True:
            with contextlib.suppress(RedisError, OSError):
                async with self._redis.pubsub() as channel:
                    await channel.subscribe(f"{self._prefix}news")
                    async for message in channel.listen():
                        if message["data"] != own_id.encode():
                            on_news()
            await asyncio.sleep(_RESUBSCRIBE_AFTER)

    async def close(self) -> None:
        with contextlib.suppress(RedisError, OSError):
            await self._redis.aclose()
