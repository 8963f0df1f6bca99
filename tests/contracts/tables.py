"""A table of stock, a shop that takes its rows, and the steps that tests of batches share."""

import csv
from pathlib import Path

import pytest

from scheduler.api import commands, queries
from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.support.server import Reply

HEADER = ["sku", "price", "note"]
ONLY_LOCAL = pytest.mark.parametrize("run", ["local"], indirect=True)


def table(rows, name="in.csv", header=HEADER):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return Input.of(name)


def stock(count):
    return [[f"s{n}", str(n), "old"] for n in range(count)]


def shop(request):
    price = request.path.rpartition("/")[2]
    return Reply(200, {"price": int(price), "ok": True}) if price.isdecimal() else Reply(422)


def recipe(server, step="a", **more):
    return Recipe(url=f"{server.url}/{step}/{{{{sku}}}}/{{{{price}}}}", method="PATCH", **more)


def adding(origin, recipe, **more):
    return commands.AddJobs([origin], ReadOptions(recipe=recipe), **more)


async def settled(run, command):
    receipt = await run.apply(command)
    await run.query(queries.Stopped())
    return receipt


async def exported(run, name="out.csv", jobs=None):
    await run.apply(commands.ExportResults(Export(Path(name)), jobs))
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
