"""Anthropic's batch requests: one document, or one item to a line."""

import msgspec

from scheduler.formats.records import Records, decode_document, located
from scheduler.formats.text import Text
from scheduler.model.spec import JobSpec
from scheduler.providers.presets import provider_presets


class _Item(msgspec.Struct):
    custom_id: str | int
    params: msgspec.Raw


class _Batch(msgspec.Struct):
    requests: list[msgspec.Raw]


def anthropic_records(text: Text) -> Records:
    document = text.whole()
    return located(document, decode_document(document, _Batch).requests)


def anthropic_request(record: str) -> JobSpec:
    item, provider = msgspec.json.decode(record, type=_Item), provider_presets()["anthropic"]
    return JobSpec(
        id=item.custom_id, url=provider.chat_path, json=item.params, headers=dict(provider.headers)
    )
