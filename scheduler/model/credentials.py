"""What looks like a credential, by its name or by its value.

This is guesswork, and a wrong guess costs something either way: a missed key is stored, and a false
one masks the user's data. So how much evidence is needed depends on the place.

- In a header, a variable or a URL's parameter, a telling name is enough. So is a value with a known
  prefix or scheme, or a random one under a name that is not an identifier's.
- In a body or a command's options, the name must be unmistakable, or else doubtful with a value
  that looks like a key.
- In a table's columns, only an unmistakable name counts.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

# Every repetition below is bounded, so that a hostile reply cannot make a search slow.
TOKEN_SHAPES = re.compile(
    r"\b(?:(?:sk|pk|rk|gsk|hf|xai|bb|pplx|glpat|github_pat|gh[pousr])[-_][\w-]{16,300}"
    r"|xox[abprs]-[\w-]{10,300}|AIza[\w-]{30,60}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]{0,2000})",
    re.ASCII,
)
_NAME = re.compile(
    r"auth(?!or(?!i[sz]))|cookie|secret|passw|passphrase|credential|signature|session|bearer|hmac|"
    r"(?:api|app|access|private|license|licence|subscription|master|client|user|admin)[-_]?key|"
    r"(?:^|[-_])(?:key|token|pwd|pass|pin|otp|jwt|sig|pat)(?:$|[-_])|token$",
    re.IGNORECASE,
)
_SCHEME = re.compile(
    r"(?:bearer|basic|token|digest|api-?key|key|bot|oauth|ssws|negotiate|ntlm|aws4-[\w-]{1,30}) "
    r"(?:\S{1,8000}$|\w{1,30}=)",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=.*\d.*\d)(?=.*[a-zA-Z])[\w+/=-]{24,512}", re.ASCII)
_UNBROKEN = re.compile(r"[a-zA-Z0-9]{16}")
# These hold random text that grants nothing.
_IDENTIFIER = re.compile(
    r"idempotency|^(?:if|content|sec|accept|x-b3)-|sha\d*$|md5$|"
    r"(?:id|etag|hash|digest|checksum|version|commit|build|release|trace|traceparent|path|dir|home|"
    r"org|organi[sz]ation|project)$",
    re.IGNORECASE,
)
_PUBLIC = ("www-authenticate", "proxy-authenticate")

# In data, `key`, `session` and `next_page_token` are ordinary fields, so the names are fewer.
_SURE_FIELD = re.compile(
    r"(?!(?:has|is|needs|use)[-_])[\w-]{0,30}(?:secret|password|passwd|passphrase|"
    r"(?:api|app|access|secret|private|license|subscription|auth)[-_]?key|"
    r"(?:access|auth|api|refresh|bearer|session|id|bot)[-_]?token)",
    re.IGNORECASE,
)
# These are ordinary words too, so the value must also look the part.
_DOUBTFUL_FIELD = re.compile(
    r"token|pwd|jwt|auth|authori[sz]ation|authentication|credentials?", re.IGNORECASE
)
_KEY_LIKE = re.compile(r"(?:\w{3,10} )?\S{12,}|\*\*\*")
_FIELD = r"[\w-]{3,60}+(?<=key|ken|ret|ord|swd|ase|ion|ial|als|pwd|jwt|uth)"
# In JSON, a form and XML. Each begins with a literal, which makes the search many times faster.
# A value ends at a quote, escaped or not, so that JSON around it stays whole when it is masked.
_FIELDS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf'("(?P<name>{_FIELD})"\s{{0,8}}:\s{{0,8}}")(?P<value>(?:[^"\\]|\\.){{1,8000}})(?=")',
        rf'(&(?P<name>{_FIELD})=)(?P<value>(?:[^&\s"\\]|\\[^"]){{1,8000}})',
        rf'(<(?:\w{{1,30}}:)?(?P<name>{_FIELD})>)(?P<value>(?:[^<"\\]|\\[^"]){{1,8000}})(?=</)',
    )
)


def is_credential(name: str, value: str) -> bool:
    """Whether a header, a variable or a URL's parameter looks as if it grants access."""
    if "idempotency" in name.lower() or name.lower() in _PUBLIC:
        return False
    if _NAME.search(name) or "${" in value or _SCHEME.match(value) or TOKEN_SHAPES.search(value):
        return True
    is_random = _RANDOM.fullmatch(value[:513]) and _UNBROKEN.search(value) and value[0] != "/"
    return bool(is_random and not _IDENTIFIER.search(name))


def is_credential_column(name: str) -> bool:
    """A row is the user's data, so only a name that can mean nothing else counts."""
    return _SURE_FIELD.fullmatch(name.strip().replace(" ", "_")) is not None


def _is_credential_field(name: str, value: str) -> bool:
    is_doubtful = _DOUBTFUL_FIELD.fullmatch(name) and _KEY_LIKE.fullmatch(value)
    return bool(is_doubtful) or is_credential_column(name)


def credential_fields(text: str) -> list[str]:
    """The values in a body that are labelled as credentials."""
    text = f"&{text}"  # as before every other field of a form
    matches = (match for pattern in _FIELDS for match in pattern.finditer(text))
    return [
        match["value"] for match in matches if _is_credential_field(*match.group("name", "value"))
    ]


def replace_credential_fields(text: str, replacement: str, *, is_a_row: bool = False) -> str:
    def replace(match: re.Match[str]) -> str:
        name, value = match.group("name", "value")
        is_one = is_credential_column(name) if is_a_row else _is_credential_field(name, value)
        return match[1] + replacement if is_one else match[0]

    text = f"&{text}"
    for pattern in _FIELDS:
        text = pattern.sub(replace, text)
    return text[1:]


def credential_words(command: list[str]) -> Iterator[tuple[str, str]]:
    """Each word, with the credential that it holds as an option's value, if any."""
    for before, word in pairwise(["", *command]):
        option, equals, value = word.partition("=")
        if not (equals and option.startswith("--")):
            option, value = before, "" if word.startswith("-") else word
        is_one = option.startswith("--") and _is_credential_field(option[2:], value)
        yield word, value if is_one else ""
