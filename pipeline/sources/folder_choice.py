"""Decides which folders of a mailbox are ingested, from the --include and --exclude options."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.errors import InvalidArgument

Role = Literal["inbox", "sent", "archive", "spam", "trash", "drafts"]

SKIPPED_BY_DEFAULT: tuple[Role, ...] = ("spam", "trash", "drafts")
ALL_FOLDERS = "*"


@dataclass(frozen=True)
class ListedFolder:
    """A folder that the provider has now."""

    path: str
    role: Role | None
    wanted: bool  # under the mailbox's current choice
    wanted_by_default: bool


@dataclass(frozen=True)
class FolderChoice:
    """Each name is a role or a full path such as `Inbox/Suppliers`, and also covers that folder's subfolders."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def updated(self, newer: "FolderChoice") -> "FolderChoice":
        """Adds the names of `newer`, each of which replaces an earlier choice for the same folder."""
        named = set(map(_path_segments, (*newer.include, *newer.exclude)))
        include, exclude = (
            tuple(name for name in names if _path_segments(name) not in named) for names in (self.include, self.exclude)
        )
        return FolderChoice(include + newer.include, exclude + newer.exclude)

    def with_ticked(self, listed: Sequence[ListedFolder], ticked: Collection[str], others: bool) -> "FolderChoice":
        """Returns a choice that takes exactly the ticked paths among `listed`, and unlisted folders if `others`.

        A name that covers no listed folder is kept, because its folder may be created later.
        """
        if others != (ALL_FOLDERS in self.exclude) and all(each.wanted == (each.path in ticked) for each in listed):
            return self

        def covers_none(name: str) -> bool:
            return name != ALL_FOLDERS and not any(FolderChoice((name,)).match(each.path, each.role) for each in listed)

        include, exclude = list(filter(covers_none, self.include)), list(filter(covers_none, self.exclude))
        for folder in sorted(listed, key=lambda each: each.path.count("/")):
            wanted = folder.path in ticked
            inherits = FolderChoice(tuple(include), tuple(exclude)).match(folder.path, folder.role) is not None
            if inherits or wanted != (others and folder.wanted_by_default):
                (include if wanted else exclude).append(folder.path)
        choice = FolderChoice(tuple(include), tuple(exclude if others else [*exclude, ALL_FOLDERS]))
        for folder in listed:
            if choice.match(folder.path, folder.role) not in (None, folder.path in ticked):
                raise InvalidArgument(f"{folder.path} shares its name with another folder. Take both or neither.")
        return choice

    def listed(self, path: str, role: Role | None) -> ListedFolder:
        return ListedFolder(path, role, self.wants(path, role), role not in SKIPPED_BY_DEFAULT)

    def wants(self, path: str, role: Role | None = None) -> bool:
        """`role` is the folder's own role, or the role that it inherits from a parent folder."""
        verdict = self.match(path, role)
        return role not in SKIPPED_BY_DEFAULT and ALL_FOLDERS not in self.exclude if verdict is None else verdict

    def match(self, path: str, role: Role | None = None) -> bool | None:
        """Returns whether the most specific matching name includes the folder, or None if no name matches."""
        segments = _path_segments(path)
        for depth in range(len(segments), 0, -1):
            aliases = {segments[:depth], (role, *segments[1:depth]) if role else ()}
            for names, wanted in ((self.exclude, False), (self.include, True)):
                if any(_path_segments(name) in aliases for name in names):
                    return wanted
        return None


def _path_segments(path: str) -> tuple[str, ...]:
    return tuple(segment.strip() for segment in path.casefold().strip("/").split("/"))
