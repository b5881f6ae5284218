"""Builds tar, 7z and RAR files from (name, content) pairs."""

import io
import tarfile

import pytest


def tarred(*files, compression="", **options):
    """A file may be given as a TarInfo, for a folder or a link."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=f"w:{compression}", **options) as archive:
        for file in files:
            if isinstance(file, tarfile.TarInfo):
                archive.addfile(file)
            else:
                info = tarfile.TarInfo(file[0])
                info.size = len(file[1])
                archive.addfile(info, io.BytesIO(file[1]))
    return out.getvalue()


def seven_zipped(*files, **options):
    py7zr = pytest.importorskip("py7zr")  # it has no wheels for Python 3.15
    if "password" not in options:
        options.setdefault("filters", [{"id": py7zr.FILTER_LZMA2, "preset": 0}])
    with py7zr.SevenZipFile(out := io.BytesIO(), "w", **options) as archive:
        for name, data in files:
            archive.writestr(data, name)
    return out.getvalue()


def rarred(*files, **options):
    import rars

    builder = rars.RarBuilder(**{"compression": 1} | options)
    for name, data in files:
        builder.add_bytes(data, name)
    return bytes(builder.to_bytes())
