"""The secrets that one attempt may use, worked out before its sender sees it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from scheduler.config.lanes import LaneConfig
from scheduler.config.routing import Router
from scheduler.model.spec import JobSpec, origin_of
from scheduler.model.work import Hop

_NOTHING: Mapping[str, str] = MappingProxyType({})


class Credentials(NamedTuple):
    """A lane's settings that can hold a secret, with every `${NAME}` filled in.

    It holds only what the attempt's destination may have, so a sender can use all of it.
    """

    headers: Mapping[str, str] = _NOTHING  # with lower-case names
    token_command: list[str] | None = None  # prints a bearer token
    proxy: str | None = None
    env: Mapping[str, str] = _NOTHING  # of a command


NO_CREDENTIALS = Credentials()


def credentials_for(
    router: Router, lane: str, config: LaneConfig, spec: JobSpec, hop: Hop | None
) -> Credentials:
    """Raises MissingSecrets. A redirect that has left its origin gets no key and no token."""
    options, fill = config.options, router.secrets.fill
    if spec.command is not None:
        return Credentials(env={name: fill(value) for name, value in options.env.items()})
    if spec.url is None or not (config.credentials or options.proxy):
        return NO_CREDENTIALS
    proxy = fill(options.proxy) if options.proxy else options.proxy
    if hop and hop.left_origin:
        return Credentials(proxy=proxy)
    origin = origin_of(hop.url if hop else spec.url)
    headers: dict[str, str] = {}
    token_command = options.token_command
    for owner, owned in config.credentials.items():
        if router.may_have_credentials(owner, lane, origin):
            headers |= {name.lower(): fill(value) for name, value in owned.items()}
        else:
            token_command = None
    return Credentials(headers, token_command, proxy)
