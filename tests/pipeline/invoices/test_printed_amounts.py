import pytest

from pipeline.invoices import from_pages
from pipeline.model import Page

HEADS = {
    "invoice": "Harbour Tools Ltd\nINVOICE\nInvoice number: 7731\nInvoice date: 14 March 2026\nBill to: Alder Homes\n",
    "credit_note": "Harbour Tools Ltd\nCREDIT NOTE\nCredit note number: 7731\nDate: 14 March 2026\n",
    "receipt": "Corner Shop\nRECEIPT\nReceipt no: 7731\n14/03/2026 10:22\nCashier: Ann\n",
}


def read(text, kind="invoice"):
    """A semicolon in the text starts a new line."""
    invoice = from_pages([Page(1, HEADS[kind] + text.replace("; ", "\n"), "page", None, kind == "receipt")])
    assert invoice.kind == kind
    return invoice


def sums(invoice):
    return " ".join(value or "-" for value in (invoice.net, invoice.tax, invoice.total))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1,234.56", "1234.56"),
        ("1.234,56 €", "1234.56"),
        ("1 234,56 €", "1234.56"),
        ("1\u202f234,56\u00a0€", "1234.56"),
        ("CHF 1'234.50", "1234.50"),
        ("₹1,23,456.00", "123456.00"),
        ("€ 1.234,-", "1234.00"),
        ("1.234 €", "1234.00"),
        ("JPY 12,000", "12000"),
        ("KWD 12.345", "12.345"),
        ("EUR 1190", "1190.00"),
        ("EUR 226.1", "226.10"),
        ("-€50.00", "-50.00"),
        ("($50.00)", "-50.00"),
        ("50,00-", "-50.00"),
        ("........ 50.00", "50.00"),
    ],
)
def test_each_notation_of_an_amount_is_read(written, value):
    assert read(f"Total: {written}").total == value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Subtotal 100.00; VAT 20% 20.00; Total 120.00", "100.00 20.00 120.00"),
        ("Summe 100,00; zzgl. 19 % MwSt. 19,00; Zu zahlen 119,00", "100.00 19.00 119.00"),
        ("Gesamtbetrag 119,00; darin enthaltene MwSt. 19,00", "- 19.00 119.00"),
        ("Total H.T. 1 000,00; T.V.A. 20 % 200,00; Net à payer 1 200,00; Capital 10.000,00", "1000.00 200.00 1200.00"),
        ("Base imponible 1.000,00; IVA 21% 210,00; IRPF 15% -150,00; Total 1.060,00", "1000.00 210.00 1060.00"),
        (
            "Imponibile 100,00; IVA 22,00; Totale 122,00; Ritenuta d'acconto 20,00; Netto a pagare 102,00",
            "100.00 22.00 122.00",
        ),
        ("Totaal excl. btw 200,00; Btw 21% 21,00; Btw 9% 9,00; Totaal incl. btw 230,00", "200.00 30.00 230.00"),
        ("Subtotal 200.00; CGST 9% 18.00; SGST 9% 18.00; Total 236.00", "200.00 36.00 236.00"),
        (
            "Subtotal 100.00; VAT 20% on 100.00 20.00; Total 120.00; Deposit -50.00; Total due 70.00",
            "100.00 20.00 120.00",
        ),
        ("Total 120.00; Amount paid 120.00; Balance due 0.00", "- - 120.00"),
        ("Total 120.00; Deposit 50.00; Total 70.00", "- - 120.00"),
        ("Previous balance 80.00; Invoice total 120.00; Amount due 200.00", "- - 120.00"),
        ("Rechnungsbetrag 119,00; 2% Skonto 2,38; Zahlbetrag 116,62", "- - 119.00"),
        ("Total 100.00; Discount 10.00; Shipping 5.00; Total 95.00", "- - 95.00"),
        ("Subtotal 100.00; Shipping 5.00; Sales tax 8.00; Total 113.00", "- 8.00 113.00"),
        ("Total care plan 1 500.00; Tax advice 100.00; Total hours 12.50; Total 600.00", "- - 600.00"),
        ("Net\tVAT\tTotal; 100.00\t20.00\t120.00", "100.00 20.00 120.00"),
        ("Total HT TVA 20 % Total TTC Acompte Net à payer; 100,00 20,00 120,00 50,00 70,00", "100.00 20.00 120.00"),
        ("Subtotal; VAT; Total; 100.00; 20.00; 120.00", "100.00 20.00 120.00"),
        ("Amount due; $120.00", "- - 120.00"),
        ("Subtotal | 1002 |; VAT | 190.38 |; Total | 1192.38 |", "1002.00 190.38 1192.38"),
        ("Gloves\t12.50; Total\t1190", "- - 1190.00"),
        ("Gesamtbetrag 119,00 € (inkl. 19,00 € MwSt.)", "- - 119.00"),
        ("Subtotal 100.00; VAT 20.00; Total 120.00; Total (USD) 150.00", "100.00 20.00 120.00"),
        ("Total 226.00; Rate Net VAT; 19% 100.00 19.00; 7% 100.00 7.00", "200.00 26.00 226.00"),
        ("Net VAT Gross; 100.00 19.00 119.00; 100.00 7.00 107.00; Total 226.00", "200.00 26.00 226.00"),
        ("Subtotal $100.00; VAT $20.00; Total $120.00; Total in EUR 110.00", "100.00 20.00 120.00"),
        ("Thank you for your order\tSubtotal 100.00; Pay by transfer\tVAT 20.00; Total 120.00", "100.00 20.00 120.00"),
    ],
)
def test_net_tax_and_total_are_found(text, expected):
    invoice = read(text)
    assert (sums(invoice), invoice.warnings) == (expected, ())


@pytest.mark.parametrize(
    "text",
    [
        "Subtotal 100.00; VAT 20.00; Deposit -50.00; Balance due 70.00",
        "Subtotal 100.00; VAT 20.00; Deposit -50.00; Total 70.00",
        "Previous balance 80.00; Amount due 200.00",
        "Total 100.00; VAT 20% 20.00",
        "Total 100.00; VAT 20.00; Altogether 120.00",
        "Total 100.00 + VAT",
        "Total 100,00 € HT",
        "Summe 50,00; Summe 70,00; Netto 120,00; MwSt 19% 22,80; Alles 142,80",
        "Total 300.00; Total 120.00",
        "Description\tQty\tTotal; Gloves\t2\t40.00; Boots\t1\t90.00; Total due on 14.04.2026",
        "Gloves 105,00; Total 3 105,00",
    ],
)
def test_a_total_that_is_not_printed_or_is_doubtful_stays_null(text):
    assert read(text).total is None


@pytest.mark.parametrize(
    "text",
    [
        "Net 100.00; VAT 20% 20.00; Total 130.00",
        "Total 100.00; VAT 20% 20.00; Amount due 130.00",
        "Net VAT Total; 100.00 20.00 130.00",
    ],
)
def test_a_sum_that_fails_is_reported_with_the_printed_values(text):
    invoice = read(text)
    assert sums(invoice) == "100.00 20.00 130.00"
    assert [warning.code for warning in invoice.warnings] == ["sum_mismatch"]


def test_an_unknown_charge_is_no_mismatch():
    invoice = read("Net 100.00; VAT 20.00; Crate hire 10.00; Total 130.00")
    assert (invoice.total, invoice.warnings) == ("130.00", ())


@pytest.mark.parametrize("minus", ["", "-"])
def test_a_credit_note_is_positive_however_it_is_printed(minus):
    assert (
        sums(read(f"Net {minus}100.00; VAT {minus}20.00; Total {minus}120.00", "credit_note")) == "100.00 20.00 120.00"
    )


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("Total 7.60; Cash 10.00; Change 2.40", "7.60"),
        ("Total 12.42; Rounding -0.02; Total 12.40; Cash 20.00", "12.40"),
        ("Total 12.42; Rounding adj -0.02; Rounding 12.40; Cash 20.00; Change 7.60", "12.40"),
        ("Subtotal 50.00; GST 6% 3.00; Net total 53.00", "53.00"),
        ("Total 50.00; Discount 5.00; Nett total 45.00", "45.00"),
        ("Total qty 3.00; T0TAL 12. 40; Total savings 2.00", "12.40"),
        ("Subtotal 12.40; Cash 20.00; Change 7.60", "12.40"),
        ("Subtotal 12.40; Total 72.40; Cash 20.00; Change 7.60", "12.40"),
        ("GST 6% 0.07; Total 1.23", "1.23"),
        ("Total 72.40; Cash 20.00; Change 7.60", None),
        ("Total 1240; Tea 4.40; Cash 20.00", None),
        ("Total 10.60; Cash 10.60; GST summary; Total 10.00 0.60", "10.60"),
    ],
)
def test_a_receipts_total_is_not_the_cash_or_a_misreading(text, total):
    assert read(text, "receipt").total == total


@pytest.mark.parametrize(
    ("text", "currency"),
    [
        ("Total $10.00", "USD"),
        ("Total $10.00; All amounts are in CAD", "CAD"),
        ("Total $10.00; ABN 51 824 753 556", "AUD"),
        ("Total $10.00; Toronto, Canada", None),
        ("Total $10.00; Guelph, ON N1H 3A4", None),
        ("Total $10.00; Bondi NSW 2026", None),
        ("Total $10.00; ann@example.co.nz", None),
        ("Total $10.00; Seattle, WA 98101", "USD"),
        ("Total 10,00 kr", None),
        ("Total 10,00 kr; IBAN DK50 0040 0440 1162 43", "DKK"),
        ("Currency: CHF; Total 10.00; Capital 5.000,00 €", "CHF"),
        ("Total (GBP) 10.00", "GBP"),
        ("CAD drawings, ALL sizes; Total 10.00", None),
    ],
)
def test_a_currency_is_stated_only_if_the_document_settles_it(text, currency):
    assert read(text).currency == currency


def test_each_amount_has_the_line_that_prints_it():
    evidence = read("Net 100.00; VAT 20.00; Total; £120.00").evidence
    assert [evidence[name].text for name in ("net", "tax", "total", "currency")] == [
        "Net 100.00",
        "VAT 20.00",
        "£120.00",
        "£120.00",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Deposit invoice; Order total £12,000.00; Deposit 25% £2,500.00; VAT £500.00; Total due £3,000.00", "- - -"),
        ("Logo £1,500; Less 50% deposit paid -£750; Total £750", "- - -"),
        ("Room $189.00; Room tax $32.89; Room $189.00; Room tax $32.89; Total $443.78", "- - 443.78"),
    ],
)
def test_a_part_or_the_whole_order_is_not_stated_as_the_sum(text, expected):
    assert sums(read(text)) == expected


def test_a_spreadsheet_with_only_whole_numbers_is_an_invoice():
    assert read("Item\tQty\tRate\tAmount; Cleaning\t10\t40\t400; Windows\t2\t50\t100; Total\t\t\t500").total == "500.00"


@pytest.mark.parametrize("title", ["Payment confirmation", "Invoice approval form", "DRAFT INVOICE"])
def test_a_document_about_an_invoice_has_no_amounts(title):
    text = f"Harbour Tools Ltd\n{title}\nInvoice number: 4471\nDate: 2 March 2026\nTotal £1,200.00"
    assert from_pages([Page(1, text, "page", None, False)]) is None
