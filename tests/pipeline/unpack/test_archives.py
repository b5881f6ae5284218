import bz2
import gzip
import io
import lzma
import random
import tarfile
import tracemalloc
from functools import partial

import pytest

from pipeline.extract.containers import archive_listing
from pipeline.model import MB, Limits, Status
from pipeline.sandbox import Sandbox
from pipeline.unpack import unpack_document
from pipeline.unpack.containers import openers
from pipeline.unpack.detect import media_types
from postroom.demo.documents import mail, pdf
from tests.support.samples.archives import rarred, seven_zipped, tarred

FILES = [("BM/März 請求.txt", b"Invoice 7731\n" * 50), ("empty.txt", b""), ("b.dat", random.Random(1).randbytes(3000))]
TGZ = partial(tarred, compression="gz")
KINDS = {
    "tar": tarred,
    "gnu tar": partial(tarred, format=tarfile.GNU_FORMAT),
    "tgz": TGZ,
    "tbz2": partial(tarred, compression="bz2"),
    "txz": partial(tarred, compression="xz", preset=0),
    "7z": seven_zipped,
    "rar": rarred,
    "solid rar": partial(rarred, solid=True),
    "rar 4": partial(rarred, format="rar40", store=True),
}
every_kind = pytest.mark.parametrize("build", KINDS.values(), ids=KINDS)
main_kinds = pytest.mark.parametrize("build", [tarred, TGZ, seven_zipped, rarred], ids=["tar", "tgz", "7z", "rar"])


@pytest.fixture
def opened(tmp_path):
    def opened(data, passwords=(), **limits):
        (file := tmp_path / "input").write_bytes(data)
        kind = media_types.detect(data[:8192], None, None)
        return openers.open_container(kind, file, tmp_path / "spool", Limits(**limits), passwords).contents

    return opened


def files_of(contents):
    return [(part.original_filename, part.file.read_bytes()) for part in contents.parts if part.file]


def entry(name, kind, **fields):
    info = tarfile.TarInfo(name)
    for key, value in (fields | {"type": kind}).items():
        setattr(info, key, value)
    return info


@every_kind
def test_every_kind_of_archive_gives_the_same_files_and_text(opened, build, tmp_path):
    contents = opened(build(*FILES))
    assert (files_of(contents), contents.reason) == (FILES, None)
    assert [part.path for part in contents.parts] == ["1", "2", "3"]
    (page,) = archive_listing.read(tmp_path / "input", None, Limits()).pages
    assert page.text == "BM/März 請求.txt (650 bytes)\nempty.txt (0 bytes)\nb.dat (3,000 bytes)"


@every_kind
def test_an_archive_that_is_cut_short_says_so(opened, build):
    data = build(*FILES)
    contents = opened(data[: min(len(data), 5000) - 600])
    assert contents.status == Status.CORRUPT and contents.reason
    assert all(file in FILES for file in files_of(contents))


@pytest.mark.parametrize("build", [TGZ, seven_zipped, rarred], ids=["tgz", "7z", "rar"])
def test_a_changed_byte_gives_exact_contents_or_a_reason(opened, build):
    chance, sound = random.Random(2), build(*FILES)
    for _ in range(15):
        data = bytearray(sound)
        data[chance.randrange(10, len(data))] ^= 1 << chance.randrange(8)
        contents = opened(bytes(data))
        assert contents.reason or files_of(contents) == FILES


def test_a_damaged_tar_header_is_not_taken_for_the_end(opened):
    data = bytearray(tarred(("a.txt", b"A"), ("b.txt", b"B")))
    data[1024] ^= 1
    contents = opened(bytes(data))
    assert (files_of(contents), contents.status) == ([("a.txt", b"A")], Status.CORRUPT)


def test_a_hard_link_has_the_content_of_its_target_and_a_symbolic_link_is_not_followed(opened):
    links = [entry("./b.txt", tarfile.LNKTYPE, linkname="./a.txt"), entry("c", tarfile.SYMTYPE, linkname="input")]
    contents = opened(tarred(entry("./", tarfile.DIRTYPE), ("./a.txt", b"A"), *links))
    assert (files_of(contents), contents.reason) == ([("a.txt", b"A"), ("b.txt", b"A")], None)


@main_kinds
def test_the_limit_on_files_applies(opened, build):
    contents = opened(build(*FILES), parts=2)
    assert contents.status == Status.TOO_LARGE and len(contents.parts) <= 2


@main_kinds
def test_a_file_over_the_limit_is_listed_and_costs_no_other(opened, build):
    contents = opened(build(*FILES[::-1]), file_bytes=1000)
    assert (contents.parts[0].status, contents.parts[0].size) == (Status.TOO_LARGE, 3000)
    assert files_of(contents) == FILES[1::-1]


def test_a_bomb_in_a_tar_is_refused_by_its_header(opened):
    """The archives end after the header, so reading on would report them as corrupt."""
    first = tarred(("a.txt", b"A"))[:1024]
    for kind in tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE:
        contents = opened(gzip.compress(first + entry("bomb", kind, size=2**40).tobuf(tarfile.GNU_FORMAT)))
        assert (files_of(contents), contents.status) == ([("a.txt", b"A")], Status.TOO_LARGE)


@pytest.mark.parametrize("build", [seven_zipped, partial(rarred, solid=True)], ids=["7z", "rar"])
def test_a_bomb_is_not_decompressed_to_reach_the_file_after_it(opened, build):
    contents = opened(build(("a.txt", b"A"), ("bomb", bytes(50_000)), ("b.txt", b"B")), unpacked_bytes=10_000)
    assert [part.status for part in contents.parts] == [Status.PENDING, Status.TOO_LARGE, Status.TOO_LARGE]
    assert "compressed together" in contents.parts[2].reason


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, partial(lzma.compress, preset=0)])
def test_a_compressed_file_comes_out_whole_or_not_at_all(opened, compress, tmp_path):
    data = compress(b"A" * 5000) + compress(b"B")
    assert opened(data, unpacked_bytes=5000).status == Status.TOO_LARGE
    assert opened(data[:-3]).status == Status.CORRUPT
    assert not any((tmp_path / "spool").iterdir())
    assert files_of(opened(data)) == [(None, b"A" * 5000 + b"B")]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, partial(lzma.compress, preset=0)])
def test_a_later_stream_is_never_dropped_silently(opened, compress):
    first, second = compress(b"A"), compress(b"B")
    assert files_of(opened(first + bytes(100_000) + second + b"\r\n")) == [(None, b"AB")]
    assert opened(first + b"?" + second[1:]).status == Status.CORRUPT


def test_the_label_and_folder_lists_of_a_gnu_tar_are_not_files(opened):
    data = tarred(entry("Backup", b"V"), entry("2026/", b"D"), ("a.txt", b"A"))
    assert files_of(opened(data)) == [("a.txt", b"A")]


def test_a_line_break_after_gzip_data_is_ignored(opened):
    assert files_of(opened(gzip.compress(b"<feedback/>") + b"\r\n")) == [(None, b"<feedback/>")]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["LZMA", "LZMA2", "BZIP2", "DEFLATE", "COPY", "PPMD", "ZSTD", "X86 LZMA"])
def test_each_compression_method_of_7z_is_read(opened, method):
    files = [("a.txt", b"Invoice 7731\n" * 200_000), ("b.dat", random.Random(1).randbytes(300_000)), *FILES]
    py7zr = pytest.importorskip("py7zr")
    filters = [{"id": getattr(py7zr, f"FILTER_{name}")} for name in method.split()]
    assert files_of(opened(seven_zipped(*files, filters=filters))) == files


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        seven_zipped,
        partial(seven_zipped, header_encryption=True),
        rarred,
        partial(rarred, encrypt_headers=True),
        partial(rarred, format="rar40"),
    ],
)
def test_a_locked_archive_opens_only_with_its_password(opened, build, tmp_path):
    files = [FILES[0], ("long.txt", b"Invoice 7731\n" * 200_000), FILES[2]]
    data = build(*files, password="sésame")
    for passwords in [], ["wrong"]:
        contents = opened(data, passwords)
        assert (contents.status, files_of(contents)) == (Status.LOCKED, [])
    assert files_of(opened(data, ["wrong", "sésame"])) == files
    assert "b.dat" in archive_listing.read(tmp_path / "input", None, Limits(), ["wrong", "sésame"]).pages[0].text


@pytest.mark.slow
@pytest.mark.parametrize("build", [tarred, TGZ, seven_zipped], ids=["tar", "tgz", "7z"])
def test_memory_does_not_grow_with_the_archive(opened, build):
    chance = random.Random(1)
    data = build(("a.dat", b"".join(chance.randbytes(MB // 4) + bytes(MB) for _ in range(40))))
    opened(build(("a.dat", b"a")))  # the first use imports libraries, whose memory must not count
    tracemalloc.start()
    try:
        contents, peak = opened(data), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert contents.parts[0].file.stat().st_size == 50 * MB
    assert peak < 20 * MB  # the header of a 7z file is compressed with a dictionary of 16 MB


@pytest.mark.slow
def test_the_limit_on_nesting_applies(tmp_path):
    (tmp_path / "input").write_bytes(TGZ(("a.7z", seven_zipped(("a.rar", rarred(("a.txt", b"A")))))))
    with Sandbox(Limits(depth=2)) as sandbox:
        parts = unpack_document(tmp_path / "input", "a.tgz", tmp_path / "spool", sandbox).parts
    assert [part.status for part in parts] == [Status.PENDING, Status.PENDING, Status.TOO_LARGE]


def test_the_files_in_archives_are_attachments(postroom):
    files = [("sales.csv.gz", gzip.compress(b"a,b\n1,2\n")), ("papers.tgz", TGZ(("2026/a.pdf", pdf("Invoice 7731"))))]
    found = {each.filename: each for each in postroom.add(mail(*files))}
    assert {name: each.status for name, each in found.items()} == dict.fromkeys(
        ["sales.csv.gz", "sales.csv", "papers.tgz", "a.pdf"], "ready"
    )
    assert (found["sales.csv"].media_type, found["sales.csv"].parent_id) == ("text/csv", found["sales.csv.gz"].id)
    assert "2026/a.pdf" in postroom.text(found["papers.tgz"])
    assert "7731" in postroom.text(found["a.pdf"])


def test_damage_in_one_block_of_a_7z_costs_no_other_block(opened):
    py7zr = pytest.importorskip("py7zr")
    stored = [{"id": py7zr.FILTER_COPY}]
    archive = io.BytesIO(seven_zipped(("a.txt", b"First block"), filters=stored))
    with py7zr.SevenZipFile(archive, "a", filters=stored) as longer:
        longer.writestr(b"Second block", "b.txt")
    assert files_of(opened(archive.getvalue())) == [("a.txt", b"First block"), ("b.txt", b"Second block")]
    contents = opened(archive.getvalue().replace(b"First", b"Fixed"))
    assert (contents.parts[0].status, files_of(contents)) == (Status.CORRUPT, [("b.txt", b"Second block")])
