"""Errors whose message is meant for the user."""

from collections.abc import Sequence

PROBLEMS_SHOWN = 20


class InputError(ValueError):
    """Bad usage or input. The message names the place and the cause."""


class BadRows(InputError):
    """Some rows of otherwise readable files are wrong. The user may choose to skip them."""

    def __init__(self, problems: Sequence[str], count: int, good: int) -> None:
        lines = list(problems[:PROBLEMS_SHOWN])
        if count > len(lines):
            lines.append(f"... and {count - len(lines):,} more ({count:,} bad rows in all)")
        super().__init__("\n".join(lines))
        self.count = count
        self.good = good


class MissingSecrets(InputError):
    def __init__(self, names: Sequence[str]) -> None:
        listed = ", ".join(names)
        super().__init__(f"no value for {listed}: set it in the environment or the system keyring")
        self.names = list(names)


class NeedsConsent(InputError):
    """A file asks for something that the user has to allow. `option` is what allows it."""

    def __init__(self, message: str, option: str, examples: Sequence[str]) -> None:
        super().__init__(message)
        self.option = option
        self.examples = list(examples)


class WhichSheet(InputError):
    def __init__(self, message: str, sheets: Sequence[str]) -> None:
        super().__init__(message)
        self.sheets = list(sheets)


class NoDisplay(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. `sluiceway run FILE` needs no window")
        self.cause = cause


def describe_os_error(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]
