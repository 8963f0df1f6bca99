"""The work that every sender is given, as a function, a coroutine and a program.

It notes its beginning and its end in a file, which is how a test learns what really happened.
"""

import asyncio
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

SECRET = "correct-horse-battery-staple"


@contextmanager
def noting(folder):
    def note(word):
        with Path(folder, "log").open("a") as log:
            log.write(f"{word}\n")

    note("began")
    try:
        yield
    finally:
        note("ended")


def is_held(row):
    return row["behaviour"] == "wait" and not Path(row["folder"], "go").exists()


def answer(row):
    if row["behaviour"] == "fail":
        raise ValueError(f"no luck with {SECRET}")
    return "the answer"


def function(row):
    with noting(row["folder"]):
        while is_held(row):
            time.sleep(0.005)
        return answer(row)


async def coroutine(row):
    with noting(row["folder"]):
        while is_held(row):
            await asyncio.sleep(0.005)
        return answer(row)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(function({"behaviour": sys.argv[1], "folder": sys.argv[2]}), end="")
