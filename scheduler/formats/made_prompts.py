"""Prompts of a chosen length, for `{{$prompt 500}}`.

Each word, comma and full stop here is one token for the common tokenizers, so counting them is
enough. A prompt begins with random names and nouns, since a server skips a start that it has seen.
"""

# ruff: noqa: SIM905

import random

FEWEST_TOKENS, MOST_TOKENS = 25, 200_000

_NAMES = """Adam Alex Alice Anna Ben Charles Daniel David Edward Elizabeth Frank George Henry
    Jack James Jane John Joseph Lee Maria Mark Martin Mary Michael Paul Peter Richard
    Robert Sam Sarah Simon Thomas Tom William""".split()
_PEOPLE = """artist author captain child doctor driver engineer farmer friend guard guest judge king
    manager mother nurse officer painter pilot poet queen scientist soldier student teacher worker
    writer""".split()
_THINGS = """bag basket bell boat book bottle box camera car chair clock coat coin cup desk door
    engine flag hat horse key knife lamp letter machine map mirror painting photograph plate radio
    report ring rope ship stone table ticket wheel window""".split()
_PLACES = """airport bank beach bridge camp castle church city coast factory farm field forest
    garden gate hill hospital hotel island kitchen lake library market mountain museum office park
    river road school shop station street tower valley village""".split()
_QUALITIES = """beautiful big black blue bright broken brown cheap clean dark famous golden green
    heavy huge large little modern narrow new plain rare red simple small strange tiny white
    wooden yellow""".split()
_DEEDS = """bought brought built carried checked chose described discovered dropped examined fixed
    found kept left lost measured moved noticed painted remembered saw sold studied took wanted
    watched""".split()
_NEAR = ["at", "behind", "beside", "beyond", "by", "near", "outside"]
_JOINS = [", and", ", but", ", so", ", while", ". Later", ". Then", ". Soon", ". Meanwhile"]
# One of each length that is less than a clause.
_ENDINGS = (
    *("", " again", " that night", " in the rain", " on the next day"),
    *(" before the sun went down", " on the last day of winter"),
    *(" as the day came to an end", " as the long day came to an end"),
    *(" as the first snow of the year was falling", " as the first snow of the year began to fall"),
)

_A_CLAUSE = (
    _JOINS,
    ["the"],
    _PEOPLE,
    _DEEDS,
    ["the"],
    _QUALITIES,
    _THINGS,
    _NEAR,
    ["the"],
    _PLACES,
)
_CLAUSE_TOKENS = len(_A_CLAUSE) + 1  # A join is two.
_OPENING = (_NAMES, ["and"], _NAMES, _DEEDS, ["the"], _QUALITIES, _THINGS, _NEAR, ["the"], _PLACES)
_REQUEST = ". Continue this story at great length, in detail."
_REQUEST_TOKENS = 11


def made_prompt(tokens: int) -> str:
    """The start of a story, and a request to go on. Its first clause is one of 9 billion."""
    clauses, spare = divmod(tokens - len(_OPENING) - _REQUEST_TOKENS, _CLAUSE_TOKENS)
    opening = list(map(random.choice, _OPENING))
    columns = [random.choices(words, k=clauses) for words in _A_CLAUSE]
    story = "".join(map(" ".join, zip(*columns, strict=True)))
    return f"{' '.join(opening)}{story}{_ENDINGS[spare]}{_REQUEST}"
