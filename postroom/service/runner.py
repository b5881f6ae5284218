"""The program that the service manager starts: `postroom serve`, with its output in the log file."""

import os
import sys
import time

from filelock import FileLock

from postroom.service.definition import Service
from postroom.service.log_file import redirect_output

LOCK_SECONDS = 30


def main() -> None:
    service = Service.from_options(sys.argv[1:])
    service.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    redirect_output(service.log_file)
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} INFO The service is starting.", file=sys.stderr)
    from postroom import cli  # imported here, so that an import error reaches the log

    os.environ["POSTROOM_HOME"] = str(service.home)
    sys.argv[1:] = ["serve", f"--host={service.host}", f"--port={service.port}"]
    with FileLock(service.lock_file, timeout=LOCK_SECONDS):
        cli.main()


if __name__ == "__main__":
    main()
