"""Running Windows batch files, such as `gcloud` and `npm`, so that their arguments stay text.

Only cmd.exe can run one, and it reads each argument again wherever the script uses it. No quoting
survives every such use, so an argument that cmd.exe could act on is refused.
"""

import os
import re
from collections.abc import Mapping

_SUFFIXES = (".bat", ".cmd")
_ACTED_ON = re.compile(r'["%!^&|<>\x00-\x08\x0a-\x1f]')
_ACTED_ON_IN_PATH = re.compile(r'["%\x00-\x1f]')
_NEEDS_NO_QUOTES = re.compile(r"[\w@+:./\\-]+", re.ASCII)
_LONGEST_LINE = 8191


def command_line(command: list[str], cwd: str | None, env: Mapping[str, str]) -> list[str] | str:
    """What to hand to `Popen`. Raises OSError if a batch file cannot be given it safely."""
    path = next((value for name, value in reversed([*env.items()]) if name.upper() == "PATH"), "")
    script = _batch_file(command[0], cwd, path)
    if script is None:
        return command
    if found := _ACTED_ON_IN_PATH.search(script):
        raise OSError(f"it is a batch file, and cmd.exe would act on the {found[0]!r} in its path")
    words = [f'"{script}"', *(_quoted(word, n) for n, word in enumerate(command[1:], 1))]
    # By its full path, since Windows would look in the current folder first.
    shell = os.environ.get("SYSTEMROOT", r"C:\Windows") + r"\System32\cmd.exe"
    line = f'"{shell}" /d /v:off /s /c "{" ".join(words)}"'
    if len(line) > _LONGEST_LINE:
        raise OSError(f"it is a batch file, which takes at most {_LONGEST_LINE:,} characters")
    return line


def _batch_file(program: str, cwd: str | None, path: str) -> str | None:
    """Its full path, if `program` is one. Windows itself looks only for an .exe, which wins."""
    program = program.rstrip(". ")  # Windows ignores these.
    is_named = program.lower().endswith(_SUFFIXES)
    folders = [folder.strip('"') for folder in path.split(os.pathsep) if folder]
    if os.path.dirname(program):
        folders = [cwd or "."]
    elif is_named:
        folders.append(cwd or ".")
    places = [os.path.abspath(os.path.join(folder, program)) for folder in folders]
    if is_named:
        if script := next(filter(os.path.isfile, places), None):
            return script
        raise FileNotFoundError("no such batch file")
    if program.lower().endswith(".exe") or any(os.path.isfile(f"{p}.exe") for p in places):
        return None
    return next(filter(os.path.isfile, (p + end for p in places for end in _SUFFIXES)), None)


def _quoted(word: str, number: int) -> str:
    if found := _ACTED_ON.search(word):
        raise OSError(
            f"it is a batch file, and cmd.exe would act on the {found[0]!r} in argument {number}; "
            "run the program that the batch file starts, or pass that text in a file"
        )
    if _NEEDS_NO_QUOTES.fullmatch(word):
        return word
    # Doubled, or the program behind the script would read the closing quote as escaped.
    backslashes = word[len(word.rstrip("\\")) :]
    return f'"{word}{backslashes}"'
