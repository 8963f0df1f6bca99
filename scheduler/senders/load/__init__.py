"""The sender of load tests: processes that send what the dispatcher grants them.

On the dispatcher's side, start at `processes`, which spreads grants over each `child`. They speak
in `messages`. A process starts at `serving`: `pacing` says when a request goes, `mix` which one,
`exchanges` sends it, on a `plain` connection if it can, and `judging` has its reply judged.
"""
