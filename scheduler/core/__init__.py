"""The rules of scheduling. No I/O and no asyncio: the time is always an argument.

Start with `scheduler`, which joins the parts. `backlog` finds the best waiting job, `limiter` says
whether there is room for it, and `outcome_policy` says what follows from an attempt. `steering`
holds what an operator can do.
"""
