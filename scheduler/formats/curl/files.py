"""What a command reads: files, and its standard input under the name `-`."""

from scheduler.formats.captured import Reading
from scheduler.formats.shell_words import Command, to_bytes

STANDARD_INPUT = ("-", "/dev/stdin")


class Files:
    """`before` is the command that pipes into this one. Of those, `echo` and `cat` are known."""

    def __init__(self, reading: Reading, command: Command, before: Command | None) -> None:
        self.reading = reading
        self._text, self._file = command.input_text, command.input_file
        if self._text is not None or self._file is not None or before is None:
            return
        program, *words = before.words
        if any(word.startswith("-") for word in words[words[:1] == ["-n"] :]):
            return
        if program == "echo":
            self._text = " ".join(words[1:]) if words[:1] == ["-n"] else " ".join(words) + "\n"
        elif program == "cat" and not words:
            self._text, self._file = before.input_text, before.input_file
        elif program == "cat" and len(words) == 1:
            self._file = words[0]

    def on_disk(self, name: str) -> str | None:
        """The file that `name` stands for, unless it is text that the command holds."""
        return self._file if name in STANDARD_INPUT else name

    def read(self, name: str) -> bytes:
        if name not in STANDARD_INPUT:
            return self.reading.read(name)
        if self._file is not None:
            data = self.reading.read(self._file)
        elif self._text is not None:
            data = to_bytes(self._text)
        else:
            raise ValueError("it reads standard input: give it a file's name or a here-document")
        self._text, self._file = "", None  # It can be read once.
        return data
