"""A plain list of commands."""

import subprocess
import sys

import pytest

from scheduler.model.errors import InputError, NeedsConsent
from tests.support.reading import read

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="they need sh")
LIST = 'echo one\necho "two words"\nsleep 1\n'


def test_the_first_command_is_a_job_too():
    jobs = read(LIST, allow_commands=True)
    assert [job.command for job in jobs] == [["echo", "one"], ["echo", "two words"], ["sleep", "1"]]
    with pytest.raises(NeedsConsent):
        read(LIST)


def test_each_line_prints_what_a_shell_would():
    lines = [
        *("printf '%s|' 'a|b' \"c;d\" e\\ f", "printf %s $((1+2))", 'printf %s "$((2+2))"'),
        *("printf a | tr a b", "printf %s a # why", "A=1 printenv A", "cd / && pwd", "printf %s ~"),
        *("printf '%s|' a \\\n  b", "printf %s /de*", "printf %s 'it''s' \"\\$x\" a#b", "exit 0"),
        *("for n in 1 2; do printf $n; done", "printf %s '{{a}}' {{ b }}", "printf %s `printf c`"),
    ]
    jobs = read("#!/bin/sh\n\n" + "\n".join(lines), allow_commands=True)
    assert jobs[0].command[0] == "printf"
    for line, job in zip(lines, jobs, strict=True):
        assert subprocess.check_output(job.command) == subprocess.check_output(["sh", "-c", line])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((line, "part of a script") for line in ("cd work", "N=3", "for n in 1 2; do", "done")),
        ("cat <<END", "part of a script"),
        ("echo 'open", "a quote is not closed"),
    ],
)
def test_a_line_that_cannot_run_by_itself_is_a_bad_row(line, cause):
    with pytest.raises(InputError, match=f"^f:4: .*{cause}"):
        read(f"{LIST}{line}\n", allow_commands=True)


def test_a_table_whose_header_is_a_programs_name_is_not_a_list_of_commands():
    with pytest.raises(InputError, match="no column is named 'url'; the header has 'id'"):
        read("id\n7\n8\n")


@pytest.mark.parametrize("separator", ",\t")
def test_a_table_whose_rows_begin_like_commands_is_a_table(separator):
    text = "name,url\ntest one,http://localhost/1\ntest two,http://localhost/2\n"
    assert [job.url for job in read(text.replace(",", separator), allow_commands=True)] == [
        "http://localhost/1",
        "http://localhost/2",
    ]


def test_bash_runs_what_only_bash_can():
    jobs = read("touch f{1,2}\necho a &> b\necho $'a'\necho a > b\n", allow_commands=True)
    assert [job.command[0] for job in jobs] == ["bash", "bash", "bash", "sh"]
    assert read("#!/usr/bin/env bash\necho a > b", allow_commands=True)[0].command[0] == "bash"
