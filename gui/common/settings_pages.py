"""Every setting that the window shows: its page, its label, what it does, and its default."""

from typing import Literal, NamedTuple

Kind = Literal[
    "text",
    "proxy",
    "file",
    "folder",
    "handler",
    "json",
    "words",
    "pairs",
    "list",
    "rates",
    "wholes",
    "whole",
    "percent",
    "bytes",
    "dollars",
    "switch",
    "choice",
    "spread",
]


class Field(NamedTuple):
    """How one setting is shown in a form, and how its text is read."""

    name: str  # with a dot for one inside a table
    title: str
    kind: Kind
    help: str
    default: str
    only: Literal["", "run", "lane"] = ""


def _price(name: str, title: str, charged_for: str) -> Field:
    return Field(f"prices.{name}", title, "dollars", f"What you pay for {charged_for}.", "$0")


def _tokens(side: str, what: str) -> Field:
    text = f"A limit on {what} alone, for a provider that counts them apart."
    return Field(f"{side}_tokens", f"{side.capitalize()} tokens", "rates", text, "no limit")


# fmt: off
PAGES = {
    "Limits": (
        Field("slots", "Slots", "whole", "How many jobs may run at once.", "no limit"),
        Field("rates", "Rate", "rates",
              "How many jobs may start in a period. Several can apply, as in 50/min, 10000/day.",
              "no limit"),
        Field("burst", "Spread evenly", "spread",
              "Space the starts out over the rate's period, for a server that refuses bursts.",
              "off, so jobs start as soon as the rate allows"),
        Field("tokens", "Tokens", "rates",
              "How many tokens of a language model may be used in a period, as in 90000/min.",
              "no limit"),
        _tokens("input", "the tokens of prompts"),
        _tokens("output", "the tokens of answers"),
        Field("shares", "Shares limits with", "list",
              "Other lanes whose limits also bind this one, with commas between their names.",
              "none", "lane"),
        Field("aging", "Raise priority every", "text",
              "A waiting job moves up one priority step this often, as in 10s.", "never", "run"),
        Field("learn_limits", "Obey the server's limits", "switch",
              "Keep to the limits that the server announces, or that its refusals show.", "yes"),
        Field("use_at_most", "Share to use", "percent",
              "How much of the server's announced limits to use, leaving the rest for others.",
              "100%"),
        Field("adaptive", "Raise the slots", "switch",
              "Use more and more of the slots, for as long as the server keeps up.",
              "no"),
    ),
    "Retries": (
        Field("retries", "Retries", "whole",
              "How many more tries a job gets after a failure that may pass.", "2"),
        Field("timeout", "Timeout", "text", "How long one try may take, as in 30s or 5min.",
              "60s, or 1h for a command"),
        Field("repeatable", "Safe to send twice", "switch",
              "Retry a job even if its last try may have taken effect, as after a timeout.",
              "only GET and the like"),
        Field("idempotency_key", "Send an Idempotency-Key", "switch",
              "Mark each job's tries with one header, so that the server can ignore a repeat.",
              "no"),
        Field("breaker", "Wait out an outage", "switch",
              "While the server is down, jobs keep their retries and one at a time tests it.",
              "yes"),
        Field("give_up_after", "Longest outage", "text",
              "How long a run with no window waits for a server that is down. "
              "A run in a window keeps trying.", "5min"),
    ),
    "Success": (
        Field("success.statuses", "Status is one of", "wholes",
              "The HTTP statuses or exit codes that count as success, as in 200, 404.",
              "200 to 299, or exit code 0"),
        Field("success.text", "Reply contains", "text",
              "A reply without this text counts as a failure.", "any text will do"),
        Field("success.json_field", "Reply has the field", "text",
              "A field that a JSON reply must have, as in data.ok.", "none is needed"),
        Field("success.equals", "That field equals", "json", "The value that the field must have.",
              "anything but null or false"),
    ),
    "Connection": (
        Field("provider", "Provider", "choice",
              "Fills in the address, the key's header and what the provider's errors mean.",
              "recognised by the address"),
        Field("base_url", "Base URL", "text",
              "Goes before each URL that has no host, as in https://api.example.com.", "none"),
        Field("headers", "Headers", "pairs",
              "Sent with every request, one to a line, as in Authorization: Bearer abc123. "
              "A key is hidden once applied, and is never stored.", "none"),
        Field("token_command", "Command for a token", "words",
              "A command that prints a short-lived access token. It runs again when that expires.",
              "none"),
        Field("proxy", "Proxy", "proxy",
              "As in http://proxy.example.com:3128. Type none to connect directly.",
              "the system's proxy"),
        Field("ca_file", "Trusted certificates", "file",
              "A PEM file of certificate authorities to trust as well.", "only the system's"),
        Field("client_cert", "Client certificate", "file",
              "A PEM file that proves who you are, for a server that asks.", "none"),
        Field("client_key", "Certificate's key", "file",
              "A PEM file with the private key of the client certificate.",
              "it is in the certificate's file"),
        Field("follow_redirects", "Follow redirects", "switch",
              "Go on to the address that a redirect names. Each hop counts as a request.", "yes"),
        Field("http2", "Use HTTP/2", "switch", "Use it with servers that offer it.", "yes"),
        Field("transport", "HTTP library", "choice",
              "httpx is slower, but hangs up at once when a request is cancelled.", "pyreqwest"),
        Field("max_reply_bytes", "Largest reply", "bytes", "A job whose reply is larger fails.",
              "64 MB"),
        Field("save_to", "Save replies in", "folder",
              "A folder. Each good reply goes there as a file, whatever its size.",
              "only in the run"),
        Field("arrival_margin", "Time to arrive", "text",
              "How long a request may take to reach the server, as in 200ms. "
              "Left empty, it fits the rate's period, and widens if the server refuses.",
              "automatic"),
    ),
    "Cost": (
        Field("budget", "Budget", "dollars",
              "The most that the run may spend, as in $10. It needs prices, here or on the lanes.",
              "no budget", "run"),
        _price("input_per_million", "Price of input", "a million tokens of prompts"),
        _price("output_per_million", "Price of output", "a million tokens of answers"),
        _price("per_request", "Price of a request", "each request"),
        _price("per_slot_minute", "Price of a minute", "each minute that a job runs"),
        Field("prices.free", "Free", "switch",
              "Its jobs cost nothing, so a budget needs no prices for them.",
              "no"),
        Field("max_job_tokens", "Most tokens in a job", "whole",
              "What the budget sets aside for a job that does not say how much it can use.",
              "a budget refuses such jobs"),
        Field("accounting", "Token limits count", "choice",
              "What the provider counts against its token limits for each job.",
              "the provider's rule, or the tokens used"),
    ),
    "Commands": (
        Field("handler", "Python function", "handler",
              "The function that is given each row: its file and name, as in work.py:handle.",
              "none"),
        Field("env", "Environment", "pairs",
              "Variables that each command gets, one to a line, as in REGION: eu.", "none extra"),
        Field("retry_codes", "Exit codes to retry", "wholes",
              "A command that ends with one of these is tried again, as in 75, 111.", "none"),
        Field("throttle_codes", "Exit codes for too fast", "wholes",
              "One of these makes the lane wait, and the job keeps its place and its retries.",
              "none"),
    ),
    "Other machines": (
        Field("share", "Redis server", "text",
              "Runs that name the same server share their limits, as in redis://host:6379/0.",
              "limits are not shared", "run"),
        Field("share_as", "Group name", "text",
              "Only runs with the same group name share their limits.",
              "the group called default", "run"),
        Field("workers", "Dask scheduler", "text",
              "Commands and Python functions run on its workers, as in tcp://host:8786.",
              "they run on this machine", "run"),
        Field("metrics", "Prometheus port", "text",
              "Serves the run's metrics on this machine at this port, as in 9464.", "off", "run"),
    ),
}
# fmt: on
FIELDS = {field.name: field for page in PAGES.values() for field in page}
