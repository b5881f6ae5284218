"""Formats an upload URL with instructions for using it."""

from urllib.parse import urlsplit

from mcp.types import CallToolResult

from mcp_server.wording import tool_result
from pipeline.actions.uploads import UploadUrl
from pipeline.model import timestamp
from pipeline.settings import is_loopback


def format_upload_url(upload: UploadUrl) -> CallToolResult:
    lines = [
        upload.url,
        "PUT the file's bytes there, with no token: curl -T FILE 'URL'",
        f"It works once, until {timestamp(upload.expires_at)}, for up to {upload.max_bytes:,} bytes.",
        f"The reply is the file's record, with its id. Days until the upload is erased: {upload.kept_days:g}.",
    ]
    if upload.warning:
        lines.append(f"Warning: {upload.warning}")
    if is_loopback(urlsplit(upload.url).hostname):
        lines.append("It works only on the computer that Postroom runs on.")
    return tool_result("\n".join(lines))
