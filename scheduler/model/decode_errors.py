"""What msgspec and tomllib find wrong, in the user's words."""

import re
import tomllib

import msgspec

_BYTE = re.compile(r"\(byte (\d+)\)")
_CURLY_QUOTE = "[\u2018\u2019\u201c\u201d]"
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table of names and values",
    "null": "empty",
    "bytes": "base64 text",
    "datetime": "a date",
    "date": "a date",
    "time": "a time of day",
}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}
# By what stands where the JSON stops making sense, and by what the parser says.
_JSON_SLIPS = (
    (r"-?(NaN|nan|Infinity|inf)\b", "JSON has no {0}: write null, or put it in double quotes"),
    (r"(True|False|None|TRUE|FALSE|NULL|undefined)\b", "write true, false or null, not {0}"),
    (f"'|{_CURLY_QUOTE}", 'text and names go in straight double quotes ("), not {0}'),
    (r"//|/\*|#", "JSON cannot hold comments"),
)
_JSON_CAUSES = {
    "truncated": "it ends too soon: a bracket or a quote is not closed",
    "trailing comma": "a comma comes before a closing bracket",
    "trailing characters": "more follows after its end",
    "keys must be strings": "a name is not in double quotes",
    "expected ','": "a comma or a closing bracket is missing",
    "expected ':'": "a colon is missing after a name",
    "surrogate": "an escape such as \\ud83d is only half of a character",
    "escape": "a backslash inside text must be written twice",
    "number": "a number is not written as JSON writes them",
}
_TOML_CAUSES = {
    "Invalid value": 'this is not a value: text goes in double quotes, as in "50/min"',
    "Expected newline": 'more follows the value: text goes in double quotes, as in "50/min"',
    "Expected '=' after": "write a setting as name = value",
    "Invalid statement": "write a setting as name = value, and a comment after #",
    "Cannot overwrite": "this is set twice",
    "Cannot declare": "this table is there twice",
    "Unescaped '\\'": "inside double quotes, write a backslash twice, or use single quotes",
    "Invalid hex value": "inside double quotes, write a backslash twice, or use single quotes",
    "Illegal character '\\n'": "a quote is not closed",
    "Unterminated": "a quote is not closed",
    "Unclosed array": "a comma or a closing bracket is missing",
    "Expected ']": 'a closing bracket is missing, or a name such as "host:80" needs quotes',
}


def explain_decode_error(error: msgspec.DecodeError, text: str | bytes = b"") -> str:
    """With the `text` that was being read, it can say more."""
    if not isinstance(error, msgspec.ValidationError):
        return f"not valid JSON: {_slip(error, text.encode() if isinstance(text, str) else text)}"
    cause, _, place = str(error).partition(" - at `")
    place = place.rpartition("$")[2].strip(".`").replace("[...]", "")
    return f"{place}: {_unfit(cause)}" if place else _unfit(cause)


def line_of(error: msgspec.DecodeError, data: bytes) -> int:
    """For JSON that is not valid."""
    byte = _BYTE.search(str(error))
    return data.count(b"\n", 0, int(byte[1]) if byte else len(data.rstrip())) + 1


def explain_toml_error(error: tomllib.TOMLDecodeError, text: str) -> tuple[int, str]:
    """The line, and the cause."""
    said, _, place = str(error).rpartition(" (at ")
    line = re.match(r"line (\d+)", place)
    cause = next((ours for theirs, ours in _TOML_CAUSES.items() if said.startswith(theirs)), None)
    number = int(line[1]) if line else text.rstrip().count("\n") + 1
    written = text.split("\n")[number - 1]
    if re.search(_CURLY_QUOTE, written):
        cause = 'text goes in straight quotes ("), not curly ones'
    elif written.startswith("```"):
        cause = "take out the lines of ```, which were copied with the text"
    elif "\xa0" in written:
        cause = "it holds a no-break space, as text pasted from a page can: type it again"
    return number, cause or said[:1].lower() + said[1:]


def _slip(error: msgspec.DecodeError, data: bytes) -> str:
    said, byte = str(error), _BYTE.search(str(error))
    if byte and data:
        # The parser may have read a few letters of a word before it gave up.
        word = re.search(rb"[\w-]*\Z", data[max(int(byte[1]) - 9, 0) : int(byte[1])])
        start = int(byte[1]) - len(word[0] if word else b"")
        there = data[start : start + 12].decode(errors="ignore")
        for pattern, cause in _JSON_SLIPS:
            if found := re.match(pattern, there):
                return cause.format(found[0])
    known = (ours for theirs, ours in _JSON_CAUSES.items() if theirs in said)
    return next(known, "a value is missing, or text is not in double quotes on one line")


def _unfit(cause: str) -> str:
    if found := re.fullmatch(r"Expected `(.+)`, got `(.+)`", cause):
        kinds = [kind for kind in found[1].split(" | ") if kind != "null"]
        if "float" in kinds and "int" in kinds:
            kinds.remove("int")
        wanted = " or ".join(_KINDS.get(kind, kind) for kind in kinds)
        if found[2] == "str" and {"int", "float", "bool"}.intersection(kinds):
            return f"it must be {wanted}, without quotes"
        if kinds == ["str"] and found[2] in ("int", "float", "bool"):
            return "it must be text, in quotes"
        if kinds == ["array"]:
            return "it must be a list, in square brackets"
        got = "a fraction" if found[2] == "float" else _KINDS.get(found[2], found[2])
        return f"it must be {wanted}, not {got}"
    if found := re.fullmatch(r"Expected `\w+` ([<>]=?) (\S+)", cause):
        return f"it must be {_BOUNDS[found[1]]} {float(found[2]):,.12g}"
    if found := re.fullmatch(r"Object missing required field `(.*)`", cause, re.DOTALL):
        return f"{found[1]!r} is missing"
    if found := re.fullmatch(r"Invalid enum value (.+)", cause, re.DOTALL):
        return f"{found[1]} is not one of the choices"
    cause = cause.replace("Object contains unknown field", "unknown field").replace("`", "'")
    return cause[:1].lower() + cause[1:]
