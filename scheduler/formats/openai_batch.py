"""OpenAI's batch files, in and out."""

from typing import Any

import msgspec

from scheduler.model.json_fields import json_or_none
from scheduler.model.reply_text import reply_text
from scheduler.model.spec import JobSpec
from scheduler.store.results import Result
from scheduler.store.schema import stored_headers


class _Line(msgspec.Struct):
    custom_id: str | int
    url: str
    body: msgspec.Raw
    method: str = "POST"


_decode = msgspec.json.Decoder(_Line).decode


def openai_request(record: str) -> JobSpec:
    line = _decode(record)
    return JobSpec(id=line.custom_id, url=line.url, method=line.method, json=line.body)


def openai_output(result: Result) -> dict[str, Any]:
    response = error = None
    if result.status is not None:
        headers = stored_headers(result.headers)
        text = reply_text(result.body, headers)
        body = json_or_none(text.encode())
        response = {
            "status_code": result.status,
            "request_id": result.correlation_id,
            "body": text if body is None else body,
        }
    if problem := result.error:
        error = {"code": problem.kind, "message": problem.message}
    number = f"batch_req_{result.job + 1}"
    return {"id": number, "custom_id": result.id, "response": response, "error": error}
