"""A command's words as options, in all the spellings that curl takes."""

from collections.abc import Callable, Iterator

from scheduler.formats.curl.known_options import LETTERS, OPTIONS, Option


class Options:
    """The options between two `--next`s, in their order and under their long names."""

    def __init__(self) -> None:
        self._given: list[tuple[str, str]] = []
        self.last: dict[str, str] = {}  # A switch is here while it is on.

    def add(self, name: str, value: str | None) -> None:
        if value is None:
            self.last.pop(name, None)
        else:
            self._given.append((name, value))
            self.last[name] = value

    def each(self, *names: str) -> list[tuple[str, str]]:
        return [(name, value) for name, value in self._given if name in names]

    def values(self, name: str) -> list[str]:
        return [value for _, value in self.each(name)]


def option_groups(words: list[str], note: Callable[[str], None]) -> list[Options]:
    groups = [Options()]
    for name, value in _parsed(iter(words)):
        if name == "next":
            groups.append(Options())
        else:
            groups[-1].add(name, value)
    for group in groups:
        for name, value in group.last.items():
            option = OPTIONS[name]
            if option.refusal and (value or name != "proxy"):  # `-x ''` asks for none.
                raise ValueError(f"curl's {_spelled(name)} is not supported: {option.refusal}")
            if option.note:
                note(f"curl's {_spelled(name)} is left out: {option.note}.")
    return groups


def _spelled(name: str) -> str:
    letter = next((letter for letter, long in LETTERS.items() if long == name), None)
    return f"-{letter} (--{name})" if letter else f"--{name}"


def _parsed(words: Iterator[str]) -> Iterator[tuple[str, str | None]]:
    """A switch has an empty value, or None where it is turned off."""
    for word in words:
        if word == "--":
            yield from (("url", url) for url in words)
        elif word.startswith("--"):
            yield _long(word, words)
        elif word.startswith("-") and word != "-":
            yield from _cluster(word, words)
        else:
            yield "url", word


def _long(word: str, rest: Iterator[str]) -> tuple[str, str | None]:
    name, equals, value = word[2:].partition("=")
    option = _named(name.removeprefix("no-"))
    if option.takes_value and name.startswith("no-"):
        raise ValueError(f"curl has no option --{name}")
    if option.takes_value:
        return option.name, value if equals else _value_of(word, rest)
    if equals:
        raise ValueError(f"curl's --{name} takes no value")
    return option.name, None if name.startswith("no-") else ""


def _named(name: str) -> Option:
    """curl takes the start of a name, if only one begins so."""
    if name in OPTIONS:
        return OPTIONS[name]
    found = [option for option in OPTIONS.values() if option.name.startswith(name)]
    if len(found) != 1:
        raise ValueError(f"curl's option --{name[:40]} is {'ambiguous' if found else 'not known'}")
    return found[0]


def _cluster(word: str, rest: Iterator[str]) -> Iterator[tuple[str, str | None]]:
    for after, letter in enumerate(word[1:], 2):
        if letter not in LETTERS:
            raise ValueError(f"curl's option -{letter} is not known")
        if (option := OPTIONS.get(LETTERS[letter])) and option.takes_value:
            yield option.name, word[after:] or _value_of(f"-{letter}", rest)
            return
        yield _long(f"--{LETTERS[letter]}", rest)


def _value_of(option: str, rest: Iterator[str]) -> str:
    if (value := next(rest, None)) is None:
        raise ValueError(f"{option} lacks its value")
    return value
