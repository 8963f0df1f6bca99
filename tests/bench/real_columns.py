"""Twenty rows to three columns, with the first model that a real server lists. Not part of CI.

llama-server -m SmolLM2-135M-Instruct.gguf --host 127.0.0.1 --port 8100
python -m tests.bench.real_columns http://127.0.0.1:8100 tickets.xlsx

The table needs the columns Subject and Body.
"""

import asyncio
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scheduler.api import queries
from scheduler.api.commands import AddJobs, Begin, TryRows
from scheduler.api.plan import Plan
from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import Input, ModelCall, ReadOptions
from scheduler.providers.prompts import model_recipe
from scheduler.session.opening import open_run

PROVIDER, ROWS = "openai-compatible", 20
PROMPT = "Classify this support ticket.\nSubject: {{Subject}}\n{{Body}}"
COLUMNS = [
    AnswerColumn("category", one_of=("bug", "billing", "other")),
    AnswerColumn("urgency", one_of=("low", "normal", "high")),
    AnswerColumn("summary"),
]


async def classify(url, table, **how):
    control = await open_run(Plan())
    try:
        await control.apply(Begin())
        settings = {"provider": PROVIDER, "base_url": url, "slots": 2}
        [model, *_] = await control.query(queries.Models(settings, PROVIDER))
        call = ModelCall(provider=PROVIDER, name=model, prompt=PROMPT, max_tokens=120, **how)
        options = ReadOptions(recipe=model_recipe(call, COLUMNS), sheet="Tickets")
        batch = AddJobs([Input(table.name, table)], options, settings)
        receipt = await control.apply(TryRows(batch, list(range(2, ROWS + 2))))
        while True:
            rows = await control.query(queries.BatchRows(receipt.batch))
            if all(row.answer for row in rows):
                break
            await asyncio.sleep(0.5)
        print(model, how, dict(Counter(row.flag or row.state.label for row in rows)))
        for problem, count in Counter(row.answer.problem for row in rows).most_common():
            print(f"  {count:2} {problem or 'every cell filled'}")
    finally:
        await control.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SLUICEWAY_HOME"] = folder
        for how in ({}, {"stream": True}, {"structured": False}):
            asyncio.run(classify(sys.argv[1], Path(sys.argv[2]).absolute(), **how))
