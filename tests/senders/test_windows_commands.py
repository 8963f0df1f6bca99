"""What can be checked of Windows without it: real processes, and a stand-in for its kernel."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from scheduler.senders.command import job_object, process_trees, processes
from scheduler.senders.command.batch_files import command_line
from scheduler.senders.command.processes import CannotStart, Launch, Stop, run_process
from tests.support.trees import await_end_of, trees

CMD = r'"C:\Windows\System32\cmd.exe" /d /v:off /s /c '


class Kernel:
    """Job Objects as Microsoft documents them, with a process group for each."""

    def __init__(self):
        self.flags, self.members, self.open, self.failing = 0, [], set(), None

    def _call(self, name):
        if name == self.failing:
            raise OSError(13, "Access is denied")

    def CreateJobObjectW(self, security, name):
        self.open.add("job")
        return "job"

    def SetInformationJobObject(self, job, kind, limits, size):
        assert (kind, size) == (9, 144 if ctypes.sizeof(ctypes.c_void_p) == 8 else 112)
        self.flags = int.from_bytes(bytes(limits.contents)[16:20], sys.byteorder)

    def OpenProcess(self, rights, inherit, pid):
        self.open.add(pid)
        return pid

    def AssignProcessToJobObject(self, job, pid):
        self._call("assign")
        assert self.flags == 0x2000 and psutil.Process(pid).status() == psutil.STATUS_STOPPED
        self.members.append(pid)

    def TerminateJobObject(self, job, code):
        self._call("terminate")
        os.killpg(self.members[0], signal.SIGKILL)

    def CloseHandle(self, handle):
        self.open.remove(handle)


class SuspendedPopen(subprocess.Popen):
    def __init__(self, command, creationflags, **options):
        assert creationflags & 0x4
        stopped = ["sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command]
        super().__init__(stopped, start_new_session=True, **options)
        os.waitpid(self.pid, os.WUNTRACED)

    def send_signal(self, number):
        if number != signal.SIGKILL:
            raise SystemError("Ctrl+Break cannot reach a process with no window")
        super().send_signal(number)


@pytest.fixture
def kernel(monkeypatch):
    made = Kernel()
    monkeypatch.setattr(job_object, "_kernel32", lambda: made)
    monkeypatch.setattr(subprocess, "Popen", SuspendedPopen)
    monkeypatch.setattr(processes, "new_tree", process_trees.WindowsTree)
    yield made
    assert not made.open


@pytest.mark.parametrize("failing", [None, "terminate"])
def test_a_stop_kills_the_whole_tree_without_ctrl_break(kernel, failing):
    kernel.failing, stop = failing, Stop()
    command = ["sh", "-c", "sleep 100 & echo $! > pids; echo started; wait"]
    finished = run_process(Launch(command, None, {}, 100), stop, lambda _: stop.set())
    assert finished.code == -signal.SIGKILL
    pid = int(Path("pids").read_text())
    await_end_of([process for process in psutil.process_iter() if process.pid == pid])


def test_a_finished_commands_job_is_closed_without_killing(kernel):
    command = ["sh", "-c", "sleep 100 > /dev/null 2>&1 & echo $! > pids"]
    assert run_process(Launch(command, None, {}, 100), Stop()).code == 0
    with trees(1, size=1):
        assert kernel.members and kernel.flags == 0


def test_a_command_that_cannot_join_its_job_never_runs(kernel):
    kernel.failing = "assign"
    with pytest.raises(CannotStart, match="Access is denied"):
        run_process(Launch(["touch", "ran"], None, {}, 100), Stop())
    assert not Path("ran").exists()


@pytest.fixture
def line_for(tmp_path):
    (folder := tmp_path / "Cloud SDK (x86)").mkdir()
    for name in ("gcloud", "gcloud.cmd", "both.bat", "both.exe", "100%.cmd"):
        (folder / name).touch()

    def line_for(*command, cwd=None):
        line = command_line(list(command), cwd, {"PATH": "/nowhere", "Path": str(folder)})
        return line.replace(str(folder), "SDK") if isinstance(line, str) else line

    return line_for


@pytest.mark.parametrize(
    "name", ["gcloud", "gcloud.cmd", "gcloud.cmd. .", "Cloud SDK (x86)/gcloud"]
)
def test_a_batch_file_is_found_and_run_by_cmd(line_for, name):
    line = line_for(name, "auth", "print-access-token")
    assert line == CMD + '""SDK/gcloud.cmd" auth print-access-token"'


def test_a_program_is_run_directly(line_for):
    Path("planted.cmd").touch()
    for name in ("both", "both.exe", "absent", "planted"):
        assert line_for(name, 'a "b" & %c%') == [name, 'a "b" & %c%']
    with pytest.raises(OSError, match="no such batch file"):
        line_for("absent.cmd", "a & b")


def test_a_batch_files_arguments_are_quoted(line_for):
    line = line_for("gcloud", "", "a b", "--format=value(x,y)", "C:\\a b\\", "é")
    assert line == CMD + r'""SDK/gcloud.cmd" "" "a b" "--format=value(x,y)" "C:\a b\\" "é""'


@pytest.mark.parametrize("sign", '"%!^&|<>\r\n\x1a')
def test_text_that_cmd_would_act_on_is_refused(line_for, sign):
    with pytest.raises(OSError, match=r"cmd\.exe would act on the .* in argument 2"):
        line_for("gcloud", "fine", f"a{sign}b")


def test_what_cmd_would_change_or_cut_is_refused(line_for):
    with pytest.raises(OSError, match="'%' in its path"):
        line_for("100%")
    with pytest.raises(OSError, match="at most 8,191 characters"):
        line_for("gcloud", "a" * 9000)
