"""Reads the folders and messages of a PST or OST file through libpff's C interface. Runs in the sandbox.

The `libpff-python` wheel supplies the library. Its Python classes cannot open a message that is attached to another.
"""

import ctypes
import os
import weakref
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import pypff

_LIBRARY = ctypes.CDLL(pypff.__file__)
AVAILABLE = hasattr(_LIBRARY, "libpff_file_open")  # the wheel for Windows does not export the C interface
if AVAILABLE:
    _LIBRARY.libpff_attachment_data_read_buffer.restype = c_ssize_t
READ_ACCESS = 1


class Damaged(Exception):
    pass


def _call(function: str, *arguments: Any) -> int:
    """libpff returns -1 for an error and 0 for an absent value. Its last argument is an optional error message."""
    result: int = getattr(_LIBRARY, f"libpff_{function}")(*arguments, None)
    if result < 0:
        raise Damaged(function)
    return result


def _number(function: str, kind: Any, handle: c_void_p) -> int:
    _call(function, handle, byref(value := kind()))
    return int(value.value)


def _handle(function: str, *arguments: Any) -> c_void_p:
    _call(function, *arguments, byref(handle := c_void_p()))
    return handle


class Item:
    """A folder, a message, an attachment or a table of recipients."""

    def __init__(self, handle: c_void_p, owner: object) -> None:
        if not handle:
            raise Damaged("absent item")
        self._handle, self._owner = handle, owner  # the owner must be freed after this item
        weakref.finalize(self, _call, "item_free", byref(handle)).atexit = False

    def count(self, children: str) -> int:
        """`children` is "folder_get_number_of_sub_folders" or a similar function."""
        return _number(children, c_int, self._handle)

    def child(self, function: str, *index: int) -> "Item":
        return Item(_handle(function, self._handle, *index), self)

    def recipients(self) -> "Item | None":
        handle = _handle("message_get_recipients", self._handle)
        return Item(handle, self) if handle else None

    @property
    def identifier(self) -> int:
        return _number("item_get_identifier", c_uint32, self._handle)

    def rows(self, skipped_tag: int | None = None) -> Iterator[dict[int, tuple[int, bytes]]]:
        """Yields the MAPI properties of each row, as tag -> (type, value). Only a table has more than one row."""
        for row_index in range(self.count("item_get_number_of_record_sets")):
            row, found = _handle("item_get_record_set_by_index", self._handle, row_index), {}
            for index in range(_number("record_set_get_number_of_entries", c_int, row)):
                entry = _handle("record_set_get_entry_by_index", row, index)  # the item owns rows and entries
                tag = _number("record_entry_get_entry_type", c_uint32, entry)
                if tag != skipped_tag and (size := _number("record_entry_get_data_size", c_size_t, entry)):
                    _call("record_entry_get_data", entry, buffer := ctypes.create_string_buffer(size), c_size_t(size))
                    found[tag] = (_number("record_entry_get_value_type", c_uint32, entry), buffer.raw)
            yield found

    def attachment_data(self) -> bytes:
        size = _number("attachment_get_data_size", c_uint64, self._handle)
        buffer = ctypes.create_string_buffer(size)
        if size and _call("attachment_data_read_buffer", self._handle, buffer, c_size_t(size)) != size:
            raise Damaged("short attachment")
        return buffer.raw


class File:
    def __init__(self, path: Path) -> None:
        self._handle = _handle("file_initialize")
        weakref.finalize(self, _call, "file_free", byref(self._handle)).atexit = False
        _call("file_open", self._handle, os.fsencode(path), READ_ACCESS)

    def is_damaged(self) -> bool:
        """True if libpff skipped parts of the file's index that it could not read."""
        return bool(_call("file_is_corrupted", self._handle))

    def root_folder(self) -> Item:
        return Item(_handle("file_get_root_folder", self._handle), self)

    def item(self, identifier: int) -> Item:
        return Item(_handle("file_get_item_by_identifier", self._handle, c_uint32(identifier)), self)
