"""Which proxy a request takes when its lane names none. The variables are read as curl reads them.

`urllib` knows no address ranges, and matches the end of an address as if it were a domain. It is
asked only for the settings that macOS and Windows keep outside the environment.
"""

import os
from functools import lru_cache
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, getproxies_environment, proxy_bypass

from scheduler.model.spec import Origin, origin_of

# curl leaves out HTTP_PROXY, but many a machine sets only that, and Python's programs obey it.
_VARIABLES = {
    "http": ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
    "https": ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
}


def proxy_for(origin: Origin, stated: str | None) -> str | None:
    """`stated` is None for the system's, and empty for none. Raises ValueError for a bad one."""
    proxy = _system_proxy(origin) if stated is None else stated
    if not proxy:
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    address_of(proxy)
    return proxy


@lru_cache(maxsize=64)
def address_of(proxy: str) -> Origin:
    """Its host and port, without the password that it may hold. Raises ValueError."""
    try:
        return origin_of("http://" + proxy.partition("://")[2])
    except ValueError:
        raise ValueError("the proxy's address is not a URL") from None


def is_socks(proxy: str | None) -> bool:
    return proxy is not None and proxy.lower().startswith("socks")


@lru_cache(maxsize=32_768)
def _system_proxy(origin: Origin) -> str | None:
    if proxies := _desktop_proxies():
        return None if proxy_bypass(origin.authority) else proxies.get(origin.scheme)
    proxy = _first_set(*_VARIABLES[origin.scheme])
    return None if not proxy or _is_exempt(origin, _first_set("no_proxy", "NO_PROXY")) else proxy


@lru_cache(maxsize=1)
def _desktop_proxies() -> dict[str, str]:
    return {} if getproxies_environment() else getproxies()


def _first_set(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _is_exempt(origin: Origin, no_proxy: str) -> bool:
    entries = no_proxy.lower().replace(",", " ").split()
    return no_proxy == "*" or any(_covers(entry, origin) for entry in entries)


def _covers(entry: str, origin: Origin) -> bool:
    entry = entry.removesuffix(f":{origin.port}")
    try:
        address = ip_address(origin.host)
    except ValueError:
        domain = entry.removeprefix(".").removesuffix(".")
        return f".{origin.host.removesuffix('.')}".endswith(f".{domain}")
    try:
        return address in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
