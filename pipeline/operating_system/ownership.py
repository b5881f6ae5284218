"""Gives a file that will replace another one the same owner and permissions."""

import os
import shutil
import sys
from pathlib import Path


def copy_ownership(source: Path, target: Path) -> None:
    """Changes only what differs, as a Windows drive in WSL may refuse. On Windows, the folder's access list applies."""
    wanted, present = source.stat(), target.stat()
    if sys.platform != "win32" and (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        os.chown(target, wanted.st_uid, wanted.st_gid)
    if wanted.st_mode != present.st_mode:
        shutil.copymode(source, target)
