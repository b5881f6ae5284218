"""The invoices that the tests of `/invoices` use."""

from datetime import UTC, datetime

from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.site import document, texts
from tests.support.samples.ledger import IBAN, OTHER_IBAN, invoice_mail

ACME, FORMULA = "Acme GmbH", "=1+1 <b>Ltd</b>"


def printed_invoice(number, iban, day, letterhead="Nordlicht GmbH"):
    """The total and the IBAN are on the second page."""
    first = f"{letterhead}\nHafenweg 3, 24103 Kiel\nInvoice\nInvoice number: {number}\nInvoice date: 2026-02-{day}"
    first += "\nDue date: 2026-03-20"
    second = f"Net: 1,000.00 EUR\nVAT 19%: 190.00 EUR\nTotal: 1,190.00 EUR\nPlease pay to IBAN {iban}"
    return mail((f"{number}.pdf", pdf(first, second)), date=datetime(2026, 2, day, tzinfo=UTC))


def fill(site):
    for each in (
        printed_invoice("N-9", IBAN, 10),
        printed_invoice("N-10", OTHER_IBAN, 20),
        invoice_mail(ACME, "A-1", "9.50", date="2025-12-30", due="2026-01-30", received="2026-02-28T23:59:59"),
        invoice_mail("ACME GmbH", "A-2", "100.00", received="2026-03-01"),
        invoice_mail(ACME, "A-3", "50.00", currency="USD", date="2026-03-03", received="2026-03-02"),
        invoice_mail(ACME, "C-1", "10.00", root="CreditNote", date="2026-03-04", received="2026-03-03"),
        invoice_mail(ACME, "A-1", "9.50", note="Reminder", date="2025-12-30", due="2026-01-30", received="2026-03-04"),
        invoice_mail(ACME, "A-2", "999.00", received="2026-03-05"),
        invoice_mail(FORMULA, "00123", None, date="2026-03-05", due="2999-01-01", received="2026-03-07"),
        invoice_mail("", "X-1", "7.00", currency="", date="", due="", received="2026-03-08"),
        mail(("hello.txt", b"Hello")),
    ):
        site.add(each)
    site.add(invoice_mail(ACME, "T-1", "5.00", iban=OTHER_IBAN, date="2026-01-05", received="2026-04-09"), "theirs")
    return site


def numbers(client, url):
    """Returns the invoice numbers of a table, from all its pages."""
    page = document(client.get(url))
    rest = [each for link in page.xpath("//a[@rel='next']/@href") for each in numbers(client, link)]
    return texts(page, "//td[@class='number']/bdi") + rest
