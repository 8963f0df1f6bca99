"""The entry point: `python main.py` is the `sluiceway` command."""

from sluiceway.__main__ import main

if __name__ == "__main__":
    main()
