"""A plain list of commands, one to a line, as people give to GNU parallel or xargs.

A line of plain words becomes a list of arguments. One that needs a shell, for a pipe or a variable,
is given to `sh` or `bash`, and `check` shows that. Each line is a job by itself, so lines that mean
something only to the lines after them are refused.
"""

import re
import shutil
import sys
from collections.abc import Iterator

from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.template import split_command
from scheduler.formats.text import Text
from scheduler.model.spec import JobSpec

_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\$`]++|\\[^$`])*+\"""")
_FOR_A_SHELL = re.compile(
    r'["|&;<>()$`*?\[]|\{\{|(^|\s)[~#]|^\w+=|^(exit|command|exec|type|!)(\s|$)'
)
# `$'text'` is `$_` by then.
_FOR_BASH = re.compile(r"\{(?>[^{}\s]*?(,|\.\.))[^{}\s]*+\}|&>|\|&|\[\[|<<<|[<>]\(|\$_|\$RANDOM")
_FOR_CMD = re.compile(r"[|&<>]|%\w+%")
_PART_OF_A_SCRIPT = re.compile(
    r"(then|do|done|fi|else|elif|esac|[{}])(\s|;|$)|(cd|export|set|source|\.|unset)\s[^;&|]*$"
    r"|\w+=\S*$|(for|while|until|if|case)\s(?!.*\b(done|fi|esac)\b)|[^<]*<<(?!<)"
)


def looks_like_commands(lines: list[str]) -> bool:
    """Whether most of these begin with a program that is here, or a path."""
    programs = [line.split()[0][:255] for line in lines[:20]]
    known = {name: name.startswith(("./", "../")) or _exists(name) for name in set(programs)}
    return sum(known[name] for name in programs) * 2 > len(programs)


def _exists(program: str) -> bool:
    return "\0" not in program and shutil.which(program) is not None


def read_commands(text: Text) -> Iterator[Item]:
    shell = "bash" if re.match(r"#!.*\bbash\b", text.head(200)) else "sh"
    for number, line in _joined_lines(text):
        try:
            yield ParsedJob(number, JobSpec(command=_words(line, shell)))
        except ValueError as error:
            yield BadRow(number, str(error))


def _joined_lines(text: Text) -> Iterator[tuple[int, str]]:
    begun: list[str] = []
    first = 0
    for number, line in text.lines():
        if not begun and (not line.strip() or line.lstrip().startswith("#")):
            continue
        first = first if begun else number
        if line.rstrip().endswith(" \\"):
            begun.append(line.rstrip()[:-1])
        else:
            yield first, "".join([*begun, line]).strip()
            begun = []
    if begun:
        yield first, "".join(begun).strip()


def _words(line: str, shell: str) -> list[str]:
    words, bare = split_command(line), _QUOTED.sub("_", line)
    if _PART_OF_A_SCRIPT.match(bare):
        raise ValueError(
            "this is a part of a script, but each line runs by itself: "
            "join the lines that belong together with &&"
        )
    if sys.platform == "win32":
        if _FOR_CMD.search(bare):
            raise ValueError("this line needs a shell: put it in a .cmd file, and name that here")
    elif _FOR_BASH.search(bare):
        return ["bash", "-c", line]
    elif _FOR_A_SHELL.search(bare):
        return [shell, "-c", line]
    return words
