"""The signals that ask a process to stop."""

import signal
import sys

if sys.platform == "win32":
    # Windows sends SIGBREAK for Ctrl-Break, and when the console window closes.
    TERMINATE_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
    STOP_SIGNALS = (signal.SIGINT, *TERMINATE_SIGNALS)
else:
    TERMINATE_SIGNALS = (signal.SIGTERM,)
    STOP_SIGNALS = (signal.SIGINT, *TERMINATE_SIGNALS, signal.SIGHUP)
