"""A sender process. Only a load test starts one."""

import sys


def main() -> None:
    # httpx goes without its own command line, whose imports are a quarter of the time to start.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    from scheduler.senders.load.serving import serve

    serve()


if __name__ == "__main__":
    main()
