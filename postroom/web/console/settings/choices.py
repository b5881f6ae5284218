"""What the forms for rules, tokens, passwords and agents share."""

import re
from collections.abc import Mapping

from pipeline.errors import PostroomError
from pipeline.library import Library
from pipeline.model import Caller, Scope
from pipeline.store.catalog.tables.mailboxes import UPLOADS_PREFIX

MAX_LISTED_FILES = 500
SCOPE_DESCRIPTIONS = {
    Scope.READ: "search and read files",
    Scope.UPLOAD: "upload files, and delete its own",
    Scope.SEND: "draft and send mail",
    Scope.ORGANIZE: "tag files, and move or flag mail",
    Scope.ADMIN: "all of these and erasing; with all mailboxes, also these settings",
}


def grantable_mailboxes(library: Library, caller: Caller) -> list[str]:
    return [name for name in library.mailbox_names(caller) if not name.startswith(UPLOADS_PREFIX)]


def split_list(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def with_field_labels(error: PostroomError, labels: Mapping[str, str]) -> str:
    """An action's error names the options of the command line. This names the form's fields instead."""
    return re.sub(r"--[a-z]+", lambda found: f"“{labels[found[0]]}”" if found[0] in labels else found[0], str(error))
