"""Sluiceway's own job lines."""

import msgspec

from scheduler.spec import JobSpec, decode_spec


def job_line(record: str) -> JobSpec:
    try:
        return decode_spec(record)
    except msgspec.ValidationError as error:
        if "unknown field" not in str(error):
            raise
        fields = msgspec.json.decode(record)
        if fields.keys() & {"url", "command"}:
            name = str(error).split("`")[1]
            raise ValueError(f"unknown field {name!r}: data of your own goes in 'meta'") from None
        raise ValueError(
            "the line has no 'url' or 'command': for plain data or request bodies, give --url"
        ) from None
