"""A load test's set-up as it is stored: with a mask for each credential that was typed into it."""

import os
import re
from copy import deepcopy
from functools import partial

from scheduler.formats.recipe_keys import around_blanks, masked_header
from scheduler.load.targets import Targets
from scheduler.model.credentials import is_credential, replace_credential_fields
from scheduler.model.errors import InputError
from scheduler.model.load_test import LoadTest
from scheduler.model.masking import MASK, Masker

_MASK_BEFORE_THE_QUERY = re.compile(rf"[^?#]*{re.escape(MASK)}")


def to_be_stored(test: LoadTest, is_of_a_file: bool, masker: Masker) -> LoadTest:
    """Usable from any folder. Its record has its name and notes."""
    test = deepcopy(test)
    options, recipe = test.options, test.options.recipe
    in_a_url = partial(around_blanks, masker.credentials)
    in_a_body = partial(around_blanks, partial(replace_credential_fields, replacement=MASK))
    test.name = test.notes = ""
    test.target = os.path.abspath(test.target) if is_of_a_file else in_a_url(test.target)
    recipe.url = recipe.url and in_a_url(recipe.url)
    recipe.headers = {name: masked_header(name, value) for name, value in recipe.headers.items()}
    recipe.body = recipe.body and in_a_body(recipe.body)
    recipe.form = list(map(in_a_body, recipe.form))
    options.base_url = options.base_url and in_a_url(options.base_url)
    if test.settings.get("base_url"):
        test.settings["base_url"] = in_a_url(test.settings["base_url"])
    options.data = options.data and options.data.absolute()
    options.environment = options.environment and options.environment.absolute()
    options.variables = masker.pairs(options.variables)
    return test


def refuse_masks(targets: Targets) -> None:
    """Those in a query or a body have been refused already, as they are in a job."""
    for spec, *_ in targets.requests:
        headers = (spec.headers or {}).items()
        places = [name for name, value in headers if MASK in value and is_credential(name, value)]
        if _MASK_BEFORE_THE_QUERY.match(spec.url or ""):
            places.append("the URL")
        if places:
            cause = f"has {MASK} where a credential was masked: put the real one back"
            raise InputError(f"{places[0]} {cause}")
