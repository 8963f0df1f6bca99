"""Finding the curl commands in pasted text, and what their neighbours in a pipeline give them."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from scheduler.formats.captured import Reading
from scheduler.formats.curl.files import Files
from scheduler.formats.curl.options import option_groups
from scheduler.formats.curl.request import requests_of
from scheduler.formats.curl.windows import cmd_commands, powershell_commands
from scheduler.formats.shell_words import Command, bash_commands, to_bytes
from scheduler.formats.source import BadRow, Item, ParsedJob, Source
from scheduler.formats.text import Text
from scheduler.model.errors import NeedsConsent
from scheduler.model.inputs import Input, ReadOptions

_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_PROGRAM = re.compile(r"(?:.*[/\\])?curl(?:\.exe)?")
_START = r"^[^\S\n]*+curl"
_BASH_FORM = re.compile(_START + r"\.exe .* \\$", re.MULTILINE)
_POWERSHELL_FORM = re.compile(
    _START + r"""(?:(?:\.exe)?(?: .*)? `$|\.exe (?:[^"'^\n]|"[^"\n]*+")*+(?<= )')""", re.MULTILINE
)
_CMD_FORM = re.compile(_START + r"""(\.exe | \^"| (?:[^'\n]* )?\^$)""", re.MULTILINE)
_CMD_VARIABLE = re.compile(r"%(?![0-9A-F]{2})[A-Z_][A-Z0-9_]++%")


def read_curl(text: Text, origin: Input, options: ReadOptions) -> Source:
    reading = Reading(origin, options)
    return Source("curl", curl_items(_without_fence(text.whole()), reading), notes=reading.notes)


def _without_fence(script: str) -> str:
    """Markdown's, around an example from some docs. Elsewhere it may be a part of a body."""
    if not script.lstrip().startswith("```"):
        return script
    start, _, end = _FENCE.sub("", script, count=1).rpartition("\n```")
    return start if start and not end.strip() else _FENCE.sub("", script, count=1)


def curl_items(script: str, reading: Reading) -> Iterator[Item]:
    pipelines = _pipelines(_commands(script, reading))
    for pipeline, following in pairwise(chain(pipelines, [[]])):
        if following and following[0].words[0].startswith("-") and not pipeline[-1].fault:
            pipeline[-1].fault = "the next line goes on with its options, so end this one with \\"
        if not any(map(_is_curl, pipeline)):
            yield BadRow(pipeline[0].line, _why_not_curl(pipeline[0]))
            continue
        for before, command in zip([None, *pipeline], pipeline, strict=False):
            try:
                yield from _jobs(command, before, reading)
            except NeedsConsent:
                raise
            except ValueError as error:
                yield BadRow(command.line, to_bytes(str(error)).decode(errors="replace"))


def _commands(script: str, reading: Reading) -> Iterator[Command]:
    if _POWERSHELL_FORM.search(script) and not _BASH_FORM.search(script):
        return powershell_commands(script)
    if _CMD_FORM.search(script) and not _BASH_FORM.search(script):
        if _CMD_VARIABLE.search(script):
            reading.note("A %NAME% is sent as it is written, since a job file expands nothing.")
        return cmd_commands(script)
    return bash_commands(script)


def _pipelines(commands: Iterator[Command]) -> Iterator[list[Command]]:
    pipeline: list[Command] = []
    for command in commands:
        if pipeline and not command.follows:
            yield pipeline
            pipeline = []
        if command.words[0] == "$" and command.words[1:]:  # a prompt
            del command.words[0]
        pipeline.append(command)
    if pipeline:
        yield pipeline


def _is_curl(command: Command) -> bool:
    return bool(_PROGRAM.fullmatch(command.words[0]))


def _why_not_curl(command: Command) -> str:
    if command.words[0].startswith("-"):
        return "this is not a curl command; to go on with the line above, end that with \\"
    if "=" in command.words[0]:
        return "this is not a curl command; a URL with & in it needs quotes"
    return "this is not a curl command"


def _jobs(command: Command, before: Command | None, reading: Reading) -> Iterator[Item]:
    if not _is_curl(command):
        if before is not None:
            reading.note("What follows curl in a pipeline is not run. Replies are in the results.")
        return
    if fault := command.fault or (before and before.fault):
        raise ValueError(fault)
    if command.follows == "||":
        raise ValueError("after ||, it would run only if another command failed")
    if command.saves_output:
        reading.note("Output that is redirected with > is not saved there, but in the results.")
    if command.is_cut_at_nul:
        reading.note("A $'...' text ends at its first NUL character, as it does in bash.")
    files = Files(reading, command, before)
    groups = [requests_of(each, files) for each in option_groups(command.words[1:], reading.note)]
    for specs in groups:
        for spec in specs:
            yield ParsedJob(command.line, spec)
