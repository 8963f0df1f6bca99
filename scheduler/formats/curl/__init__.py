"""Pasted cURL commands, read as curl 7.88 reads them.

The shell's quoting comes off first (`script`), then the words become `options`, and those the
`request`. Each option is honoured, changes nothing that is sent, gets a note, or is refused.
"""

from scheduler.formats.curl.script import curl_items, read_curl

__all__ = ["curl_items", "read_curl"]
