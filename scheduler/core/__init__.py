"""The rules of scheduling. No I/O and no asyncio: the time is always an argument."""
