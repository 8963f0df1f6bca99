"""One run: it carries out commands, reads jobs in, restores, builds snapshots and exports.

A face gets in by three doors. `opening` gives it the `Control` of a run that this process owns,
`attaching` that of a run in another process, and `offline` deals with files that are not open.
"""
