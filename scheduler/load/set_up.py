"""A load test's set-up in words, for whoever reads its result. It names no folder and no secret."""

import os
import platform
from pathlib import PurePath

import msgspec

from scheduler import __version__
from scheduler.config.routing import Router
from scheduler.load.targets import Targets
from scheduler.model.load_test import LoadTest
from scheduler.model.wording import counted, duration

_LONGEST = 1000


def set_up_in_words(
    test: LoadTest, targets: Targets, router: Router, timeout: float
) -> list[tuple[str, str]]:
    profile, recipe, masker = test.profile, test.options.recipe, router.secrets.masker
    first = targets.requests[0]
    options = router.config(first.lane).options
    headers = masker.pairs({**options.headers, **recipe.headers})
    model, count = recipe.model, len(targets.requests)
    noun = "row" if targets.is_of_rows else "request"
    rows = {
        "Request": targets.request_line,
        "Model": model and f"{model.name}, at most {counted(model.max_tokens, 'token')}",
        "System prompt": model and model.system,
        "Prompt": model and model.prompt,
        "Headers": "\n".join(f"{name}: {value}" for name, value in headers.items()),
        "Body": not model and recipe.body,
        "Data": targets.file and f"{PurePath(targets.file).name}, {counted(count, noun)}",
        "Success": options.success and msgspec.json.encode(options.success).decode(),
        "Load": profile.describe(),
        "Model of load": "Open: requests go out on time, however slow the server is"
        if profile.is_open
        else "Closed: a slot sends again when its reply has come",
        "Most at once": profile.is_open and profile.slots and f"{profile.slots:,}",
        "Think time": profile.think_time and duration(profile.think_time),
        "Warm-up": profile.warm_up and duration(profile.warm_up),
        "Timeout": duration(timeout),
        "HTTP": profile.http != "auto" and f"HTTP/{profile.http}",
        "Connections": not profile.reuse and "A new one for each request",
        "Sent by": f"Sluiceway {__version__} on {platform.system()}, "
        f"{counted(os.cpu_count() or 1, 'core')}",
    }
    return [(label, _short(masker.credentials(text))) for label, text in rows.items() if text]


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
