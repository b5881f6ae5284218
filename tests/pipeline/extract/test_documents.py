import gzip
import io
import random
import zipfile
from pathlib import Path

import pytest
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI

from pipeline.extract import read
from pipeline.extract.office import open_document
from pipeline.extract.sections import MAX_SECTION_CHARACTERS
from pipeline.extract.slides import presentation
from pipeline.extract.word import rtf, word_file
from pipeline.model import Limits, Status
from pipeline.sandbox import Sandbox
from pipeline.unpack.detect import media_types
from tests.support.samples import office_files as made
from tests.support.samples.office_files import CHANGE, clause, deleted, heading, paragraph, row, saved, table

READERS = {"doc": word_file, "ppt": presentation, "rtf": rtf, "odt": open_document, "odp": open_document}
EVERY_FORMAT = ["contract.docx", "contract.doc", "contract.rtf", "contract.odt", "deck.pptx", "deck.ppt", "deck.odp"]


def sample_bytes(name):
    stem, kind = name.split(".")
    if kind.endswith("x"):
        return saved(getattr(made, stem)())
    return gzip.decompress((Path(__file__).parent / "files" / f"{name}.gz").read_bytes())


@pytest.fixture
def reading(tmp_path):
    def reading(name, data=None, **limits):
        (tmp_path / "file").write_bytes(sample_bytes(name) if data is None else data)
        return READERS[name.split(".")[-1][:3]].read(tmp_path / "file", None, Limits(**limits))

    return reading


def lines(reading):
    return [line for page in reading.pages for line in page.text.split("\n") if line]


def repacked(data, name, change):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(output := io.BytesIO(), "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return output.getvalue()


def test_every_format_is_read_in_the_sandbox(tmp_path):
    with Sandbox(Limits()) as sandbox:
        for name in EVERY_FORMAT:
            (tmp_path / "file").write_bytes(sample_bytes(name))
            result = read(tmp_path / "file", getattr(media_types, name.split(".")[1].upper()), None, sandbox)
            assert result.status == Status.READY, name
            assert "a_b*c" in result.pages[0].text, name


@pytest.mark.parametrize("kind", ["docx", "doc"])
def test_a_word_file_gives_all_its_current_text_as_typed(reading, kind):
    result = reading(f"contract.{kind}")
    assert (result.status, result.reason) == (Status.READY, None)
    assert [(page.kind, page.title) for page in result.pages] == [("section", "Services agreement")]
    found = lines(result)
    found.remove("Boxed notice")  # its place differs between the two formats
    assert found == [
        "[header] Confidential draft",
        "Services agreement",
        "Pay 1,250.00 to a_b*c [net] #4 <x> Müller",
        "The fee is 7% a year.",
        "Stays.",
        "Moved here.",
        "1. Scope",
        "1.1 Custody",
        "(a) of shares",
        "Words between clauses.",
        "1.2 Reporting",
        "2. Term",
        "Item | Period | Amount",
        "Audit and review |  | 4,100.00",
        "Travel | May | 80.00",
        "| June | 90.00",
        "Total |  | 4,270.00",
        'Split | "North | 60; South | 40" | 100',
        "Client: Harbour Ltd",
        "☒ Paperless",
        "Account: DE02 1203",
        "☒ Debit",
        "☐ Cash",
        "Billing: Yearly",
        "Before box",
        "Ref AB-12\tdue",
        "Rate 5[footnote 1]",
        "Cap 6[endnote 1]",
        "[footnote 1] Before tax",
        "[endnote 1] Reviewed yearly",
        "[comment by Ann] Is this agreed?",
        "[footer] Registered in Leeds",
    ]


@pytest.mark.parametrize("kind", ["docx", "doc"])
def test_ticks_raised_digits_and_late_starting_rows_keep_their_meaning(reading, kind):
    assert lines(reading(f"fine_print.{kind}")) == [
        "[header] Letterhead",
        "[header] Annex",
        "☑ Agreed 😀 (both)",
        "Area 10²",
        "See the terms",
        "Item | Net | Tax",
        "| 50 | 10",
        "1. Sign",
        "2. Return",
        "The end",
    ]


def test_what_is_deleted_takes_its_number_its_cells_and_its_note_with_it(reading):
    mark = f"<w:rPr><w:del {CHANGE}/></w:rPr>"
    document = made.word(
        clause("Scope"),
        paragraph(deleted("Fees"), properties=f'<w:numPr><w:numId w:val="70"/></w:numPr>{mark}'),
        clause("Term"),
        paragraph("One ", properties=mark),
        paragraph("sentence", f'<w:del {CHANGE}><w:r><w:footnoteReference w:id="2"/></w:r></w:del>'),
        table(row("Audit", "10"), row("Travel", "20", properties=f"<w:del {CHANGE}/>"), columns=2),
    )
    made.add_note(document, "footnote", "Before tax")
    assert lines(reading("docx", saved(document))) == ["1. Scope", "2. Term", "One sentence", "Audit | 10"]


def test_columns_of_prose_stay_in_order(reading):
    document = made.word(paragraph("Left"), paragraph('<w:r><w:br w:type="column"/></w:r>', "Right"))
    columns = document.element.body.sectPr.find("{*}cols")
    columns.set(columns.tag.replace("cols", "num"), "2")
    assert lines(reading("docx", saved(document))) == ["Left", "Right"]


@pytest.mark.parametrize(("header", "marked"), [("Fees 2026", "<w:tblHeader/>"), ("Fees", "")])
def test_long_text_is_cut_under_its_heading_and_a_cut_table_repeats_its_header(reading, header, marked):
    rows = [f"Service {n} | {n}.00" for n in range(400)]
    fees = table(row("Item", header, properties=marked), *(row(*text.split(" | ")) for text in rows), columns=2)
    data = saved(made.word(heading("Terms"), paragraph("word " * 1400), heading("Prices"), fees))
    result = reading("docx", data)
    assert [page.title for page in result.pages] == ["Terms", "Terms", "Terms", "Prices", "Prices"]
    assert result.pages[0].text.startswith("Terms\n\nword")
    assert all(len(page.text) <= MAX_SECTION_CHARACTERS for page in result.pages)
    assert all(page.text.startswith(f"Item | {header}\nService") for page in result.pages[-2:])
    assert [line for line in lines(result) if line.startswith("Service")] == rows
    assert " ".join(lines(result)).count("word") == 1400
    cut = reading("docx", data, pages=2)
    assert (len(cut.pages), cut.truncated, "first 2 sections" in cut.reason) == (2, True, True)


@pytest.mark.parametrize("kind", ["docx", "doc"])
def test_a_document_of_pictures_says_so(reading, kind):
    result = reading(f"scan.{kind}")
    assert (result.status, "only pictures" in result.reason) == (Status.NO_TEXT, True)


def test_a_letterhead_does_not_hide_that_the_body_is_a_picture(reading):
    document = made.scan()
    document.sections[0].header.paragraphs[0].text = "Harbour Ltd"
    result = reading("docx", saved(document))
    assert (lines(result), "only pictures" in result.reason) == (["[header] Harbour Ltd"], True)
    assert "no text" in reading("docx", saved(made.word())).reason


@pytest.mark.parametrize("kind", ["pptx", "ppt"])
def test_each_slide_is_a_page_and_blank_and_hidden_ones_keep_their_number(reading, kind):
    result = reading(f"deck.{kind}")
    first, blank, hidden, pictured = result.pages
    assert [(page.number, page.kind) for page in result.pages] == [(n, "slide") for n in (1, 2, 3, 4)]
    assert (first.title, blank.text, pictured.text) == ("Results", "", "")
    assert all(text in first.text for text in ("a_b*c 1,250.00", "Grouped remark", "[speaker notes] Mention the audit"))
    assert hidden.text.startswith("[hidden slide]")
    assert "only pictures, which are not read: 4." in result.reason
    assert reading(f"deck.{kind}", pages=2).truncated


def test_a_slide_gives_its_table_rows_and_comments(reading):
    deck = made.deck()
    xml = (
        b'<cmLst xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><cm><text>Why?</text></cm></cmLst>'
    )
    kind = "application/vnd.openxmlformats-officedocument.presentationml.comments+xml"
    comments = Part(PackURI("/ppt/comments/comment1.xml"), kind, deck.part.package, xml)
    deck.slides[2].part.relate_to(
        comments, "http://schemas.openxmlformats.org/officeDocument/2006/relationships/comments"
    )
    rows = ["Item | Period | Amount", "Audit and review |  | 4,100", "Total |  | 4,270"]
    assert lines(reading("pptx", saved(deck)))[-4:] == [*rows, "[comment] Why?"]


def test_an_rtf_with_tracked_deletions_opens_with_a_warning(reading):
    result = reading("contract.rtf")
    assert "tracked deletions" in result.reason
    assert lines(result)[0] == f"[{result.reason}]"
    assert {"Audit and review |  | 4,100.00", "1.2 Reporting", "2. Term"} <= set(lines(result))
    plain = reading("rtf", rb"{\rtf1\ansi\deleted0 C:\\deleted \{ Geb\'fchr\par}")
    assert (lines(plain), plain.reason) == (["C:\\deleted { Gebühr"], None)


def test_an_odt_leaves_deletions_out_and_warns_of_what_it_gets_wrong(reading):
    result = reading("contract.odt")
    assert "GONE" not in "".join(lines(result))
    assert {"The fee is 7% a year.", "Total |  | 4,270.00", "[footnote 1] Before tax"} <= set(lines(result))
    assert lines(result)[-2:] == ["[comment by Ann] Is this agreed?", "[footer] Registered in Leeds"]
    assert "clause numbers" in result.reason


def test_encrypted_files_are_locked(reading):
    doc = bytearray(sample_bytes("contract.doc"))
    doc[doc.index(b"\xec\xa5") + 11] |= 1
    ppt = sample_bytes("deck.ppt").replace(b"\x5f\xc0\x91\xe3", b"\xdf\xc4\xd1\xf3")
    docx = bytearray(sample_bytes("scan.doc"))  # encrypted OOXML is a compound file with a stream of this name
    entry = docx.index("WordDocument".encode("utf-16-le"))
    docx[entry : entry + 66] = "EncryptedPackage".encode("utf-16-le").ljust(64, b"\0") + bytes([34, 0])
    odt = repacked(
        sample_bytes("contract.odt"), "META-INF/manifest.xml", lambda xml: xml + b"<manifest:encryption-data/>"
    )
    for kind, data in {"doc": doc, "ppt": ppt, "docx": docx, "pptx": docx, "odt": odt}.items():
        assert reading(kind, data).status == Status.LOCKED, kind


@pytest.mark.parametrize("name", ["contract.docx", "deck.pptx", "contract.odt"])
def test_a_file_that_unpacks_past_the_limit_is_too_large(reading, name):
    assert reading(name, unpacked_bytes=10_000).status == Status.TOO_LARGE


@pytest.mark.parametrize(
    ("name", "part"),
    [("contract.docx", "word/footnotes.xml"), ("deck.pptx", "ppt/slides/slide3.xml"), ("deck.odp", "content.xml")],
)
def test_a_damaged_part_is_not_passed_over(reading, name, part):
    assert reading(name, repacked(sample_bytes(name), part, lambda xml: xml[:-200])).status == Status.CORRUPT


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_half_a_file_is_corrupt_and_a_mutated_one_never_raises(reading, name):
    data, chance = sample_bytes(name), random.Random(3)
    assert reading(name, data[: len(data) // 2]).status == Status.CORRUPT
    for _ in range(15):
        mutated = bytearray(data)
        for _ in range(10):
            mutated[chance.randrange(len(data))] = chance.randrange(256)
        result = reading(name, mutated)
        assert result.status == Status.READY or result.reason
