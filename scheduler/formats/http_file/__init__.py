"""`.http` and `.rest` files, read as VS Code's REST Client reads them.

Lines of `###` part the requests. Each has a request line, headers, a blank line and a body, and may
be preceded by `@name = value` definitions. Comments are taken out first, then variables are filled
in, and only then is the request parsed.
"""

from scheduler.formats.http_file.blocks import DEFINITION, read_http

__all__ = ["DEFINITION", "read_http"]
