"""Bare request bodies, one to a line, for one URL."""

import msgspec

from scheduler.model.inputs import Recipe
from scheduler.model.spec import NO_JSON, JobSpec, raw_json

_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def bare_body(recipe: Recipe, record: str) -> JobSpec:
    if recipe.url is None:
        raise ValueError("request bodies need --url")
    fields = _decode(record)
    meta = fields.pop("metadata", NO_JSON)
    body = raw_json(fields) if meta else msgspec.Raw(record)
    return JobSpec(url=recipe.url, method=recipe.method, json=body, meta=meta, lane=recipe.lane)
