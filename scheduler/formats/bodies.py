"""Bare request bodies, one to a line, for one URL."""

import msgspec

from scheduler.formats.template import Template
from scheduler.model.inputs import Recipe
from scheduler.model.spec import NO_JSON, JobSpec, raw_json

_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def bare_body(recipe: Recipe, template: Template | None, record: str) -> JobSpec:
    if recipe.url is None:
        raise ValueError("these are request bodies, so give a URL")
    fields = _decode(record)
    meta = fields.pop("metadata", NO_JSON)
    body = raw_json(fields) if meta else msgspec.Raw(record)
    spec = JobSpec(url=recipe.url, method=recipe.method, json=body, meta=meta, lane=recipe.lane)
    if template and (template.columns or template.varies):  # The body is its row as well.
        filled = template.apply(msgspec.json.decode(record))
        spec.id, spec.priority, spec.headers = filled.id, filled.priority, filled.headers
        spec.lane = filled.lane
    return spec
