"""What a recipe from a file would do, and which of that the user has to allow first.

A file may come from anyone. It may send rows to an address that it shows. It may not, unasked, run
anything, write to a folder, choose a file to upload, or get a key, except that a provider's key may
go to that provider's own address.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from scheduler.formats.patterns import PLACEHOLDER, Blank, pattern_of
from scheduler.formats.recipe_files import fixed_origin
from scheduler.formats.recipe_keys import REFERENCE
from scheduler.formats.template import Template
from scheduler.model.credentials import is_credential
from scheduler.model.inputs import Recipe, SavedRecipe
from scheduler.model.masking import printable
from scheduler.model.spec import Origin, origin_of
from scheduler.providers.presets import provider_presets

# What it `gives` is a key that a base URL would bind. What it `sends` goes wherever a row goes.
Risk = Literal["runs", "reads", "writes", "gives", "sends"]
_FILE_IN_A_PART = re.compile(r"^< (.+)$", re.MULTILINE)
_LONGEST_URL = 300


class Deed(NamedTuple):
    """One thing that a recipe does, as a sentence. With a `risk` it needs consent."""

    text: str
    risk: Risk | None = None


def what_it_does(saved: SavedRecipe) -> list[str]:
    return [deed.text for deed in deeds_of(saved)]


def deeds_of(saved: SavedRecipe) -> list[Deed]:
    """Each is one line, in which nothing can hide or pass for another line."""
    return [Deed(one_line(text), risk) for text, risk in _deeds(saved)]


def one_line(text: str) -> str:
    return re.sub(r"\s{4,}|[\u2028\u2029]", "   ", printable(text).replace("\n", "\\n"))


def base_url_of(settings: Mapping[str, Any]) -> str | None:
    """The one that a table of settings states, or else its provider's."""
    provider = provider_presets().get(settings.get("provider", ""))
    return settings.get("base_url") or (provider.base_url if provider else None)


def address_of(saved: SavedRecipe) -> Origin | None:
    """Where its requests go. None if it makes none, or the rows have a say in that."""
    url, base_url = saved.recipe.url or "", base_url_of(saved.settings)
    if url.startswith("/"):
        return origin_of(base_url) if base_url else None
    return fixed_origin(url) if url else None


def _deeds(saved: SavedRecipe) -> Iterator[Deed]:
    recipe, settings = saved.recipe, saved.settings
    if recipe.command:
        yield Deed(f"It runs this command for each row: {recipe.command}", "runs")
    elif recipe.handler:
        yield Deed(f"It runs this Python code for each row: {settings.get('handler')}", "runs")
    else:
        yield Deed(_sending(saved))
        yield from _keys(saved)
        yield from _files(recipe)
    if folder := settings.get("save_to"):
        yield Deed(f"It writes each reply to a file in {folder}", "writes")


def _sending(saved: SavedRecipe) -> str:
    recipe, address = saved.recipe, address_of(saved)
    names = ", ".join(Template(recipe).sent_columns)
    cells = f"the cells of {names[:_LONGEST_URL]}" if names else "no cells"
    if recipe.model:
        place = address or "an address that it does not state"
        return f"It sends {cells} to {place}, for the model {recipe.model.name[:100]}."
    base_url = base_url_of(saved.settings)
    if not recipe.is_set:
        bare = f", or else to {origin_of(base_url)}" if base_url else ""
        return f"It sends each request to the address that the request names{bare}."
    url = recipe.url or "{{url}}"
    method = (recipe.method or ("POST" if recipe.has_body else "GET")).upper()
    place = address or "the address that each row gives"
    if address is None and base_url:
        place = f"{place}, or else to {origin_of(base_url)}"
    elif address is None and url.startswith("/"):
        place = "an address that it does not state"
    return f"It sends {cells} to {place}, as {method[:20]} {url[:_LONGEST_URL]}"


def _keys(saved: SavedRecipe) -> Iterator[Deed]:
    headers = saved.settings.get("headers") or {}
    place = address_of(saved) or "that address"
    for header, value in headers.items():
        for name in dict.fromkeys(REFERENCE.findall(value or "")):
            yield Deed(f"It gives your key {name} to {place}, in the header {header}.", "gives")
    provider = provider_presets().get(saved.settings.get("provider", ""))
    has_other_key = any(is_credential(name, value or "") for name, value in headers.items())
    if provider and provider.key_name and not has_other_key:
        giving = f"It gives your key {provider.key_name} to {place}"
        if "host" in map(str.lower, (*headers, *saved.recipe.headers)):
            yield Deed(f"{giving}, with a Host header that may lead elsewhere.", "gives")
        elif provider.base_url and origin_of(provider.base_url) == place:
            yield Deed(f"{giving}, which is {provider.title}'s own address.")
        elif provider.base_url:
            yield Deed(f"{giving}, which is not {provider.title}'s own address.", "gives")
        else:  # A host that only matches a provider's pattern, as Azure's do, can be anyone's.
            yield Deed(f"{giving}.", "gives")


def named_files(recipe: Recipe) -> list[str]:
    """Those that it sends. A name may have blanks."""
    texts = [recipe.url, recipe.body, recipe.upload, *recipe.form, *recipe.headers.values()]
    blanks = (part for text in texts for part in pattern_of(text or "") if isinstance(part, Blank))
    names = [f"{{{{{each.column}}}}}" for each in blanks if each.modifier in ("file", "base64")]
    values = (field.strip().partition("=")[2] for field in recipe.form)
    names += [
        re.split(r";\s*(?:type|filename)=", each[1:])[0] for each in values if each[:1] == "@"
    ]
    if (recipe.body or "").lstrip().startswith("--"):
        names += map(str.strip, _FILE_IN_A_PART.findall(recipe.body or ""))
    return list(dict.fromkeys(filter(None, [recipe.upload, *names])))


def _files(recipe: Recipe) -> Iterator[Deed]:
    for name in named_files(recipe):
        if (blank := PLACEHOLDER.fullmatch(name)) and not re.search(r"\$(seq|uuid|type)", name):
            yield Deed(f"It sends the files that the column {blank[1]} names.")
        else:
            place = "" if os.path.isabs(name) else ", from the folder of your data"
            yield Deed(f"It sends the file {name}{place}.", "sends")
