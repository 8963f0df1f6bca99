"""Which sender does which kind of work."""

from collections.abc import Callable
from concurrent.futures import Executor

from scheduler.model.masking import Masker
from scheduler.model.work import Work
from scheduler.senders.command.sender import CommandSender
from scheduler.senders.http.sender import HttpSender
from scheduler.senders.python.callables import CallableSender, SubmitJob
from scheduler.senders.python.handlers import HandlerSender
from scheduler.senders.sender import Sender
from scheduler.system.threads import DaemonThreads


class Senders:
    """One sender of each kind, for one run.

    `submit_job` takes the jobs that Python work adds, `on_interrupt` a Ctrl+C that lands in such
    work, and `on_host_answered` the host and port of each new connection that brought a reply.
    """

    def __init__(
        self,
        masker: Masker,
        *,
        submit_job: SubmitJob,
        on_interrupt: Callable[[KeyboardInterrupt], object],
        on_host_answered: Callable[[str, int], None],
    ) -> None:
        self.threads = DaemonThreads()
        self.remote: Sender | None = None  # runs commands and handlers on other machines
        self.callables = CallableSender(masker, self.threads, submit_job, on_interrupt)
        self.http = HttpSender(masker, self.threads, on_host_answered)
        self.commands = CommandSender(masker, self.threads)
        self.handlers = HandlerSender(masker, submit_job)

    @property
    def executor(self) -> Executor:
        """Where the library's plain callables run."""
        return self.callables.executor

    @executor.setter
    def executor(self, executor: Executor) -> None:
        self.callables.executor = executor

    def sender_for(self, work: Work) -> Sender:
        spec = work.spec
        if spec is None:
            return self.callables
        if spec.url is not None:
            return self.http
        if self.remote is not None:
            return self.remote
        return self.handlers if spec.command is None else self.commands

    async def close(self) -> None:
        """Whoever set `remote` closes it."""
        self.threads.shutdown()
        for sender in (self.callables, self.commands, self.handlers, self.http):
            await sender.close()
