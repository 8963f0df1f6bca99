"""Jobs that are HTTP requests, sent through httpx.

Start at `sender`, which makes one attempt: `connections` lends a `client` on one of the two
transports, `requests` builds the request, `bodies` reads the reply, `replies` judges it, and
`masking` hides the secrets in a failure. `senders.load` uses the same parts.
"""
