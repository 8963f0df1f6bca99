"""Sluiceway's own job lines."""

import msgspec

from scheduler.model.spec import JobSpec, decode_spec


def job_line(record: str) -> JobSpec:
    try:
        return decode_spec(record)
    except msgspec.ValidationError as error:
        fields = msgspec.json.decode(record)
        if str(error).endswith(("`$.priority`", "`$.tokens`", "`$.requests`")):
            # Data frames write 1 as 1.0 or "1", and nothing as null.
            stated = {name: value for name, value in fields.items() if value is not None}
            return msgspec.json.decode(msgspec.json.encode(stated), type=JobSpec, strict=False)
        if "unknown field" not in str(error):
            raise
        if fields.keys() & {"url", "command"}:
            name = str(error).split("`")[1]
            raise ValueError(f"unknown field {name!r}: data of your own goes in 'meta'") from None
        raise ValueError(
            "the line has no 'url' or 'command': for plain data or request bodies, give a URL"
        ) from None
