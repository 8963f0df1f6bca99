"""A frozen app has no Python to start, so a load test starts the app itself as its sender.

This runs before PyInstaller's own hooks, one of which would load Qt.
"""

import sys

if sys.argv[1:] == ["--load-sender"]:
    from scheduler.senders.load.__main__ import main

    main()
    sys.exit()
