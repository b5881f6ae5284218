import pytest

from mcp_server.wording.hits import FORGERY_WARNING
from pipeline.store.catalog.schema import message, page
from postroom.demo.documents import mail, pdf

pytestmark = pytest.mark.both_databases


def test_mail_that_failed_dmarc_is_flagged_outside_the_fence(postroom, agent):
    postroom.add(mail(("a.txt", b"honest")))
    (forged,) = postroom.add(mail(("b.txt", b"forged")))
    with postroom.program.catalog.write() as db:  # Imported mail never has a DMARC result.
        db.execute(message.update().where(message.c.id == forged.message.id).values(sender_auth="fail"))
    assert FORGERY_WARNING not in agent.text("search_attachments", query="honest")
    for text in agent.text("search_attachments", query="forged"), agent.text("get_email", id=forged.id):
        assert f"{FORGERY_WARNING}\n<untrusted" in text


def test_a_linked_file_shows_its_whole_url(postroom, agent):
    url = "https://drive.google.com/file/d/1AbCdEfGhIjKlMnOp/view?usp=drive_web"
    (linked,) = postroom.add(mail(note=f"budget.pdf\n<{url}>\n"))
    assert f"link: {url}\n" in agent.text("search_attachments", query="budget")
    assert f"link: {url}\n" in agent.text("get_email", id=linked.id)


def test_only_a_page_that_ocr_read_is_labelled_so(postroom, add, agent):
    add("a.pdf", pdf("Typed lease", "Scanned lease"))
    with postroom.program.catalog.write() as db:  # Setting the flag avoids running the OCR engine.
        db.execute(page.update().where(page.c.text.contains("Scanned")).values(ocr=True))
    text = agent.text("search_attachments", query="lease")
    assert "[page 1] Typed lease" in text
    assert "[page 2, read by OCR] Scanned lease" in text


def test_a_hit_names_its_container_and_says_when_only_the_email_matches(postroom, agent):
    found = postroom.add(mail(("fwd.eml", mail(("a.txt", b"Total 12"))), subject="Rent"))
    container = next(each for each in found if each.parent_id is None)
    by_text = agent.text("search_attachments", query="total")
    assert by_text.startswith("1 hit, and no more.")
    assert f"Contained in {container.id}" in by_text
    assert "Only its name or its email" not in by_text
    assert "Only its name or its email" in agent.text("search_attachments", query="rent filename:a.txt")


def test_a_hit_without_text_promises_no_passage(postroom, agent):
    postroom.add(mail(("tool.bin", b"\0\1\2\3"), subject="Rent"))
    assert "Only its name or its email matches.\n" in agent.text("search_attachments", query="rent")


def test_finding_no_unpaid_invoice_does_not_say_that_nothing_is_owed(postroom, agent):
    assert "Postroom sees no payments" in agent.text("list_invoices", query="unpaid")
