"""The folders in which the user's desktop applications keep their configuration."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class UserFolders:
    home: Path
    applications: Path
    packages: Path | None = None  # Windows gives each packaged (MSIX) application a private folder in here


def user_folders() -> UserFolders:
    """Follows Electron's rules. platformdirs differs from them: it obeys XDG variables on macOS too."""
    home = Path.home()
    if sys.platform == "win32":
        roaming = Path(os.environ.get("APPDATA") or home / "AppData/Roaming")
        folders = UserFolders(home, roaming, Path(os.environ.get("LOCALAPPDATA") or home / "AppData/Local", "Packages"))
    elif sys.platform == "darwin":
        folders = UserFolders(home, home / "Library/Application Support")
    else:
        folders = UserFolders(home, Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config"))
    return folders
