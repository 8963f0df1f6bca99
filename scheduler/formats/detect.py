"""Recognising a text format by its content."""

import re

from scheduler.formats.command_list import looks_like_commands
from scheduler.formats.http_file import DEFINITION
from scheduler.formats.patterns import PLACEHOLDER
from scheduler.formats.records import first_object
from scheduler.formats.tables import ROWS_SEARCHED
from scheduler.formats.vegeta import TARGET
from scheduler.model.inputs import Recipe

TITLES = {
    "jsonl": "JSON Lines",
    "json": "JSON array",
    "urls": "URL list",
    "csv": "CSV",
    "tsv": "TSV",
    "xlsx": "Excel workbook",
    "openai-batch": "OpenAI batch",
    "anthropic-batch": "Anthropic batch",
    "bodies": "Request bodies",
    "commands": "List of commands",
    "curl": "cURL commands",
    "http": ".http file",
    "postman": "Postman collection",
    "har": "HAR archive",
    "vegeta": "vegeta targets",
    "vegeta-json": "vegeta JSON targets",
}
ANTHROPIC_DOCUMENT = re.compile(r'\s*\{\s*"requests"\s*:\s*\[')
_POSTMAN_MARK = re.compile(r'"_postman_\w+"\s*:|"schema"\s*:\s*"https://schema\.(get)?postman\.com')
_CURL = re.compile(r"(\$ )?((\S*/)?curl(\.exe)?\s|(echo|cat)\s[^|]*\|\s*curl\s)")
_REQUEST_LINE = re.compile(r"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS)\s+(https?://|/|\{\{)", re.I)
_URL_COLUMN = re.compile(r'(^|[,;\t|])[ "]*+url[ "]*+([,;\t|]|$)', re.IGNORECASE)
_URL_LIKE = re.compile(r"\w{0,8}:?//|www\.")


def is_one_url_for_all(recipe: Recipe) -> bool:
    return bool(recipe.url and not recipe.has_body and not PLACEHOLDER.search(recipe.url))


def detect(head: str, suffix: str, recipe: Recipe) -> str:
    """A key of TITLES, for a file that begins with `head`. The suffix only settles doubts."""
    every = [line.strip() for line in head.split("\n")[:400]]
    lines = [line for line in every if line and not line.startswith(("#", "//"))]
    if not lines:
        return "urls"
    first = lines[0]
    if re.match(r"\[\s*([{\[\]\"]|$)", first):
        return "json"
    if re.match(r'\s*\{\s*"log"\s*:\s*\{', head):
        return "har"
    objects = sum(line.startswith("{") for line in lines)
    is_one_object = first.startswith("{") and (len(lines) == 1 or not first.endswith("}"))
    if is_one_object and _POSTMAN_MARK.search(head):
        return "postman"
    if ANTHROPIC_DOCUMENT.match(head):
        return "anthropic-batch"
    if _CURL.match(lines[1] if first.startswith("```") and lines[1:] else first):
        return "curl"
    if _REQUEST_LINE.match(first) or DEFINITION.match(first) or suffix in (".http", ".rest"):
        return "http" if suffix in (".http", ".rest") or not _only_targets(every) else "vegeta"
    if first.startswith("{") or objects * 2 > len(lines) or suffix in (".jsonl", ".ndjson"):
        return kind_of_records([(0, line) for line in lines], recipe)
    if _URL_LIKE.match(first) and not (suffix in (".csv", ".tsv") and re.search("[,;\t]", first)):
        return "urls"
    mostly_urls = sum(bool(_URL_LIKE.match(line)) for line in lines) * 2 >= len(lines)
    has_header = any(re.search(r"\burl\b", line, re.I) for line in lines[:5])
    if recipe.is_set or suffix in (".csv", ".tsv"):
        return "csv"
    is_a_table = any(map(_URL_COLUMN.search, lines[:ROWS_SEARCHED]))
    if not is_a_table and (suffix == ".sh" or looks_like_commands(lines)):
        return "commands"
    return "urls" if mostly_urls and not has_header else "csv"


def kind_of_records(records: list[tuple[int, str]], recipe: Recipe) -> str:
    fields = first_object(records)
    if "custom_id" in fields and fields.keys() & {"params", "body"}:
        return "anthropic-batch" if "params" in fields else "openai-batch"
    if recipe.is_set:
        return "bodies" if is_one_url_for_all(recipe) else "jsonl"
    with_header = [record for record in records if '"header"' in record[1]]
    return "vegeta-json" if "header" in first_object(with_header) else "jsonl"


def _only_targets(lines: list[str]) -> bool:
    starts_block = True
    for line in lines:
        if line.startswith(("###", "//")) or "{{" in line or re.search(r" HTTP/[\d.]+$", line):
            return False
        if line and not line.startswith("#"):
            if starts_block and not TARGET.fullmatch(line):
                return False
            starts_block = False
        elif not line:
            starts_block = True
    return True
