"""What another program, such as an MCP client or a service manager, needs to start Postroom without this shell."""

import os
import sys
import sysconfig
from pathlib import Path

from pipeline.env_file import read_env_file
from pipeline.settings import Settings


def postroom_command() -> list[str]:
    """Uses absolute paths, as the caller has its own PATH. -P stops modules in its folder from shadowing ours."""
    started_as = Path(sys.argv[0]).absolute()
    # On Windows the script is postroom.exe, and its launcher may remove the ending from sys.argv.
    script = started_as.with_name("postroom" + (sysconfig.get_config_var("EXE") or ""))
    if started_as.stem.lower() == "postroom" and script.is_file():
        return [str(script)]
    return [sys.executable, "-P", "-m", "postroom"]


def find_unsaved_settings(env_file: Path) -> list[str]:
    """Lists the settings that differ between the environment and `env_file`. It omits values, which may be secret."""
    saved = read_env_file(env_file)
    ours = {name.upper(): value for name, value in os.environ.items() if name.upper().startswith("POSTROOM_")}
    return sorted(
        name for name, value in ours.items() if name != "POSTROOM_HOME" and value not in ("", saved.get(name))
    )


def unsaved_settings_warnings(settings: Settings, starter: str = "the client") -> list[str]:
    """Returns one sentence for each kind of variable that this shell has and `starter` may lack."""
    warnings = []
    if names := find_unsaved_settings(settings.home / ".env"):
        warnings.append(
            f"Warning: {starter} may not see what is set only in this shell: {', '.join(names)}. "
            f"Put each into {settings.home / '.env'}."
        )
    if settings.store_url and "AWS_ACCESS_KEY_ID" in os.environ:
        warnings.append(
            f"Warning: {starter} may not see this shell's AWS_ variables. Put the keys into ~/.aws/credentials."
        )
    return warnings
