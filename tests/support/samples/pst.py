"""Writes a small Unicode PST file (MS-PST). Every property list and table must fit one block of 8 KB."""

import struct
import zlib
from itertools import count

ROOT_FOLDER, ATTACHMENT_TABLE, ROW_ID = 0x122, 0x671, 0x67F2
FOLDER, MESSAGE, ATTACHMENT, SUBFOLDER_TABLE, MESSAGE_TABLE, ASSOCIATED_TABLE = 0x02, 0x04, 0x05, 0x0D, 0x0E, 0x0F


def message(subject, *attachments, read=False):
    """An attachment is a (name, bytes) pair, or another message."""
    return {"subject": subject, "attachments": attachments, "read": read}


def folder(*messages, folders=()):
    return {"messages": messages, "folders": folders}


def pst(root, content_type=b"SM"):
    """An OST file has the content type b"SO"."""
    writer = _Writer()
    writer.nodes.append((0x21, writer.block(_properties({0x3001: "Archive"})), 0, 0))
    writer.folder(root, ROOT_FOLDER, ROOT_FOLDER)
    nodes = writer.index(0x81, 32, [struct.pack("<4Q", *node) for node in sorted(writer.nodes)])
    blocks = writer.index(0x80, 24, writer.blocks)
    header = bytearray(564)
    struct.pack_into("<4s4x2sHHBB", header, 0, b"!BDN", content_type, 23, 19, 1, 1)
    struct.pack_into("<Q24x4Q", header, 184, len(writer.data), *nodes, *blocks)
    header[512] = 0x80
    struct.pack_into("<I", header, 4, _crc(header[8:479]))
    struct.pack_into("<I", header, 524, _crc(header[8:524]))
    return bytes(header + writer.data[564:])


class _Writer:
    def __init__(self):
        self.data, self.blocks, self.nodes, self.numbers = bytearray(1024), [], [], count(0x500)

    def node_id(self, kind):
        return next(self.numbers) << 5 | kind

    def block(self, data, internal=False):
        block_id = next(self.numbers) << 2 | 2 * internal
        self.blocks.append(struct.pack("<QQHH4x", block_id, len(self.data), len(data), 2))
        self.data += data + bytes(-(len(data) + 16) % 64) + struct.pack("<HHIQ", len(data), 0, _crc(data), block_id)
        return block_id

    def subnodes(self, entries):
        rows = b"".join(struct.pack("<3Q", *entry) for entry in sorted(entries))
        return self.block(struct.pack("<BBH4x", 2, 0, len(entries)) + rows, internal=True)

    def index(self, kind, width, entries, level=0):
        """Writes a B-tree from its leaves upwards, and returns the id and position of its root."""
        per_page, pages = 488 // width, []
        for start in range(0, len(entries), per_page):
            rows, page_id = entries[start : start + per_page], next(self.numbers) << 2
            self.data += bytes(-len(self.data) % 512)
            pages.append(rows[0][:8] + struct.pack("<QQ", page_id, len(self.data)))
            page = struct.pack("<488s4B4x", b"".join(rows), len(rows), per_page, width, level)
            self.data += page + struct.pack("<BBHIQ", kind, kind, 0, _crc(page), page_id)
        return struct.unpack("<8xQQ", pages[0]) if len(pages) == 1 else self.index(kind, 24, pages, level + 1)

    def folder(self, content, own_id, parent_id):
        values = {0x3001: "Folder", 0x3602: len(content["messages"]), 0x360A: int(bool(content["folders"]))}
        self.nodes.append((own_id, self.block(_properties(values)), 0, parent_id))
        folders = {self.node_id(FOLDER): each for each in content["folders"]}
        messages = {self.node_id(MESSAGE): each for each in content["messages"]}
        for kind, ids in (SUBFOLDER_TABLE, folders), (MESSAGE_TABLE, messages), (ASSOCIATED_TABLE, ()):
            self.nodes.append((own_id & ~0x1F | kind, self.block(_table(ids)), 0, 0))
        for folder_id, each in folders.items():
            self.folder(each, folder_id, own_id)
        for message_id, each in messages.items():
            self.nodes.append((message_id, *self.message(each), own_id))

    def message(self, content):
        values = {0x001A: "IPM.Note", 0x0037: "\1\1" + content["subject"], 0x0C1F: "ann@example.com", 0x1000: "Hello"}
        values[0x0E07] = content["read"] | 0x10 * bool(content["attachments"])
        entries = [(self.node_id(ATTACHMENT), *self.attachment(each)) for each in content["attachments"]]
        if entries:
            entries.append((ATTACHMENT_TABLE, self.block(_table([entry[0] for entry in entries])), 0))
        return self.block(_properties(values)), self.subnodes(entries) if entries else 0

    def attachment(self, content):
        if isinstance(content, tuple):
            return self.block(_properties({0x3701: content[1], 0x3705: 1, 0x3707: content[0]})), 0
        inner_id = self.node_id(MESSAGE)
        values = {0x3001: content["subject"], 0x3701: (inner_id, 0), 0x3705: 5}
        return self.block(_properties(values)), self.subnodes([(inner_id, *self.message(content))])


def _crc(data):
    return zlib.crc32(data, 0xFFFFFFFF) ^ 0xFFFFFFFF


def _heap(kind, items):
    """The id of the n-th item is n << 5, counting from 1. The first item is the root."""
    offsets = [12]
    for item in items:
        offsets.append(offsets[-1] + len(item))
    body = b"".join(items) + bytes(offsets[-1] % 2)
    page_map = struct.pack(f"<HH{len(offsets)}H", len(items), 0, *offsets)
    return struct.pack("<HBBI4x", 12 + len(body), 0xEC, kind, 1 << 5) + body + page_map


def _properties(values):
    rows, items = b"", []
    for tag, value in sorted(values.items()):
        kind = {int: 0x03, str: 0x1F, bytes: 0x102, tuple: 0x0D}[type(value)]
        if kind != 0x03:
            items.append(
                value.encode("utf-16-le") if kind == 0x1F else struct.pack("<II", *value) if kind == 0x0D else value
            )
            value = len(items) + 2 << 5
        rows += struct.pack("<HHI", tag, kind, value)
    return _heap(0xBC, [struct.pack("<4BI", 0xB5, 2, 6, 0, 2 << 5), rows, *items])


def _table(ids):
    """The table has one column, the row's id."""
    header = struct.pack("<BB4H3I", 0x7C, 1, 4, 4, 4, 5, 2 << 5, 4 << 5 if ids else 0, 0)
    items = [
        header + struct.pack("<HHHBB", 3, ROW_ID, 0, 4, 0),
        struct.pack("<4BI", 0xB5, 4, 4, 0, 3 << 5 if ids else 0),
    ]
    if ids:
        items.append(b"".join(struct.pack("<II", each, number) for number, each in enumerate(ids)))
        items.append(b"".join(struct.pack("<IB", each, 0x80) for each in ids))
    return _heap(0x7C, items)
