"""What filling columns and the first look-up of a price cost the window's loop.

QT_QPA_PLATFORM=offscreen python -m tests.bench.columns
"""

import asyncio
import json
import sys
import time
import timeit

import psutil
import qasync
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import QApplication, QTableView

from scheduler.model.columns import AnswerColumn
from scheduler.providers.answer_columns import LARGEST_REPLY, fill_columns
from scheduler.providers.prices import listed_prices
from scheduler.system.taking_turns import in_turns

COLUMNS = [
    AnswerColumn("category", one_of=("bug", "billing")),
    AnswerColumn("score", "number"),
    AnswerColumn("summary"),
]
ANSWER = '{"category": "bug", "score": 2, "summary": "Cannot log in"}'
RECORD = '{"id": 1, "name": "a"},'


def said(text):
    return json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})


REPLIES = {
    "bare": said(ANSWER),
    "in prose": said(f"Here it is:\n```json\n{ANSWER}\n```\nAnything else?"),
    "the largest reply": f"[{RECORD * (LARGEST_REPLY // len(RECORD) - 1)}1]",
    "the same, with a NaN": f"[{RECORD * (LARGEST_REPLY // len(RECORD) - 1)}NaN]",
    "open brackets": said('{"a":' * 39_000),
    "braces": said("{ " * 99_000 + "."),
    "many names": said(json.dumps([{f"k{n}_{m}": 1 for n in range(700)} for m in range(20)])),
    "broken": said(("{a:" + '"",' * 3000 + "}") * 20),
}


class Cells(QStandardItemModel):
    """As in the window, each cell that is painted calls Python."""

    def data(self, index, role=0):
        return "cell" if role == 0 else None


async def first_price():
    table, cells = QTableView(), Cells(20, 10)
    table.setModel(cells)
    table.resize(1200, 700)
    table.show()
    await asyncio.sleep(0.2)
    memory, began, longest = psutil.Process().memory_info().rss, time.perf_counter(), 0.0
    looking = asyncio.ensure_future(in_turns(listed_prices, "openai", "gpt-4o"))
    painted = 0.0
    while not looking.done():
        start = time.perf_counter()
        if start - painted > 0.1:
            painted = start
            table.viewport().repaint()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    grown = (psutil.Process().memory_info().rss - memory) / 2**20
    print(
        f"first price: {time.perf_counter() - began:.2f} s, {grown:.0f} MB, "
        f"longest stall {longest * 1000:.0f} ms"
    )


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    application = QApplication([])
    with qasync.QEventLoop(application) as loop:
        loop.run_until_complete(first_price())
    for name, text in REPLIES.items():
        body = text.encode()
        times = timeit.repeat(lambda body=body: fill_columns(COLUMNS, body), number=1, repeat=9)
        print(f"{name}: {min(times) * 1000:.3f} ms")
