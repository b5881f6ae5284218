"""Names the formats whose library is not installed. pyproject.toml leaves a library out where it has no wheel."""

from importlib.util import find_spec

from pipeline.unpack.detect.media_types import HEIC, SEVEN_ZIP

_LIBRARIES = {HEIC: ("HEIC photos", "pi_heif"), SEVEN_ZIP: ("7z archives", "py7zr")}


def missing_library(media_type: str | None) -> str | None:
    """Returns the reason for the status `unsupported`, or None if no library is missing for this type."""
    if media_type not in _LIBRARIES:
        return None
    files, module = _LIBRARIES[media_type]
    if find_spec(module):
        return None
    return (
        f"{files} need the library {module}, which is not installed. Download the file to open it, "
        "or install Postroom on Python 3.11 to 3.14 and run `postroom reprocess --all status:unsupported`."
    )
