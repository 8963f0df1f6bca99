"""Ending commands with their owner on Linux and macOS, even when the owner is killed outright.

The owner tells one small process, the guardian, which trees are running. However the owner ends,
the system closes their connection, and the guardian kills the trees that are still listed.

The guardian is a shell script because `sys.executable` may be a frozen app or a program that
embeds Python, and so that killing by the owner's name does not kill the guardian too.
"""

import logging
import os
import socket
import subprocess
import sys
import threading

log = logging.getLogger("sluiceway")
# In the environment of a whole tree, so that a process that has left its parent is still known.
TREE_VARIABLE = "SLUICEWAY_TREE"
_SEND_TIMEOUT = 5.0

# It reads "TREE PID" when a tree starts (the pid is 0 until known), and "TREE" when it has ended.
# Processes are stopped before any is killed, so that none can fork or lose its parent unseen.
_SCRIPT = r"""
trap '' HUP INT TERM
while read -r tree pid; do
    if [ "$pid" ]; then eval "tree_$tree=$pid"; else unset "tree_$tree"; fi
done

marks= groups= found=
for tree in $(set | sed -n 's/^tree_\([0-9a-f]*\)=.*/\1/p'); do
    marks="$marks|$tree"
    eval "pid=\$tree_$tree"
    if [ "$pid" != 0 ]; then groups="$groups -$pid" found="$found $pid"; fi
done
[ "$marks" ] || exit 0
marks="$VARIABLE=(${marks#|})"

if [ "$TABLE" = proc ]; then
    marked() { grep -laE "$marks" /proc/[0-9]*/environ | cut -d/ -f3; }
    home_of() { sed 's/.*) //' "/proc/$1/stat" | cut -d' ' -f4; }
    parents() { grep '^PPid:' /proc/[0-9]*/status | sed 's|/proc/\([0-9]*\)/[^0-9]*|\1:|'; }
else
    marked() { ps axeww -o pid= -o command= | grep -E "$marks" | sed 's/^ *//; s/ .*//'; }
    home_of() { ps -o pgid= -p "$1" | tr -d ' '; }
    parents() { ps ax -o pid= -o ppid= | sed 's/^ *//; s/  */:/'; }
fi
add() {
    case "$found " in *" $1 "*) return ;; esac
    if [ -z "$ONLY_IN" ] || [ "$(home_of "$1")" = "$ONLY_IN" ]; then found="$found $1"; fi
}

for round in 1 2 3 4 5 6 7 8 9 10; do
    kill -s STOP -- $groups $found
    before=$found
    for pid in $(marked); do add "$pid"; done
    for pair in $(parents); do
        case "$found " in *" ${pair#*:} "*) add "${pair%:*}" ;; esac
    done
    [ "$found" = "$before" ] && break
done
kill -s KILL -- $groups $found
"""


class Guardian:
    """The owner's side of a guardian, which is started on first use and replaced if it dies."""

    def __init__(
        self,
        table: str = "proc" if sys.platform == "linux" else "ps",
        *,
        spares_daemons: bool = False,
    ) -> None:
        self._spares_daemons = spares_daemons  # those that have left the owner's session
        self._table = table  # where it finds the system's processes
        self._lock = threading.Lock()
        self._trees: dict[str, int] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._connection: socket.socket | None = None
        self._has_warned = False
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._disown)

    def guard(self, tree: str, pid: int = 0) -> None:
        """`tree` is in hexadecimal. Call it before the tree starts, and again with its pid."""
        with self._lock:
            self._trees[tree] = pid
            self._tell(f"{tree} {pid}\n")

    def release(self, tree: str) -> None:
        with self._lock:
            self._trees.pop(tree, None)
            self._tell(f"{tree}\n")

    def _tell(self, line: str) -> None:
        if self._connection and self._process and self._process.poll() is None:
            try:
                self._connection.sendall(line.encode())
                return
            except OSError:
                log.info("The guardian of commands has stopped listening, and is replaced")
        try:
            self._replace()
        except OSError as error:
            if not self._has_warned:
                log.warning("If this program is killed, its commands will run on: %s", error)
            self._has_warned = True

    def _replace(self) -> None:
        if self._process:
            self._process.kill()  # First, or it would take the closing for its owner's end.
            self._process.wait()
        if self._connection:
            self._connection.close()
        self._process = self._connection = None
        self._connection, theirs = socket.socketpair()
        with theirs:
            theirs.setblocking(True)
            path = os.pathsep.join(("/usr/bin", "/bin", os.environ.get("PATH", "")))
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", 'eval "$GUARDIAN"'],
                env={
                    "GUARDIAN": _SCRIPT,
                    "VARIABLE": TREE_VARIABLE,
                    "TABLE": self._table,
                    "ONLY_IN": self._home(),
                    "PATH": path,
                },
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._connection.settimeout(_SEND_TIMEOUT)
        self._connection.sendall("".join(f"{t} {p}\n" for t, p in self._trees.items()).encode())

    def _home(self) -> str:
        """macOS's `ps` shows no sessions, so there the process group stands in."""
        if sys.platform != "win32" and self._spares_daemons:
            return str(os.getsid(0) if self._table == "proc" else os.getpgrp())
        return ""

    def _disown(self) -> None:
        """A forked copy of the owner must not keep the connection open after the owner's end."""
        if self._connection:
            self._connection.close()
        self._lock, self._trees = threading.Lock(), {}
        self._process = self._connection = None
