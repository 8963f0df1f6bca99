"""The kinds of auth that come down to one header or one parameter of the URL."""

import base64
from typing import Any, NamedTuple

from scheduler.formats.escapes import as_text
from scheduler.formats.postman.variables import Filler

# Postman leaves an OAuth token out of most exports. A variable of this name then stands for it.
TOKEN_VARIABLE = "accessToken"
_REFUSED = {
    "digest": "Digest",
    "oauth1": "OAuth 1.0",
    "hawk": "Hawk",
    "awsv4": "AWS Signature",
    "ntlm": "NTLM",
    "edgegrid": "Akamai EdgeGrid",
    "jwt": "JWT Bearer",
    "asap": "ASAP",
}


class Credential(NamedTuple):
    """What auth adds to a request. Its texts are filled, and may hold marks."""

    name: str
    prefix: str
    key: str
    in_query: bool = False
    is_oauth: bool = False  # Its token replaces one in either place.


def credential_of(auth: dict[str, Any], filler: Filler) -> Credential | None:
    """None if the request has no auth. Raises ValueError."""
    kind = as_text(auth.get("type", "noauth"))
    settings = _settings(auth.get(kind))

    def setting(name: str, default: str = "") -> str:
        return filler.fill(default if settings.get(name) is None else as_text(settings[name]))

    match kind:
        case "noauth":
            return None
        case "basic":
            pair = filler.finish(f"{setting('username')}:{setting('password')}")
            key = "" if pair == ":" else base64.b64encode(pair.encode()).decode()
            return Credential("Authorization", "Basic ", key)
        case "bearer":
            return Credential("Authorization", "Bearer ", setting("token"))
        case "apikey":
            return Credential(setting("key"), "", setting("value"), setting("in") == "query")
        case "oauth2":
            if setting("tokenType").lower() == "mac":
                raise ValueError("OAuth 2.0 with a MAC token is not supported")
            token = _token(as_text(settings.get("accessToken")), filler)
            if setting("addTokenTo") == "queryParams":
                return Credential("access_token", "", token, in_query=True, is_oauth=True)
            prefix = setting("headerPrefix", "Bearer").strip()
            return Credential("Authorization", prefix and f"{prefix} ", token, is_oauth=True)
    raise ValueError(
        f"its auth is {_REFUSED.get(kind) or repr(kind[:30])}, which is not supported: only "
        "Basic, Bearer, an API key and an OAuth 2.0 token are"
    )


def _token(stored: str, filler: Filler) -> str:
    if TOKEN_VARIABLE in filler.variables.given and "{{" not in stored:
        return filler.variables.given[TOKEN_VARIABLE]
    if not stored:
        raise ValueError(
            "its auth is OAuth 2.0, and the collection holds no token: get one, and give it as "
            f"the variable {TOKEN_VARIABLE}"
        )
    return filler.fill(stored)


def _settings(stated: Any) -> dict[str, Any]:
    """Version 2.1 has a list of keys and values, where 2.0 has an object."""
    if isinstance(stated, list):
        return {as_text(e.get("key")): e.get("value") for e in stated if isinstance(e, dict)}
    return stated if isinstance(stated, dict) else {}
