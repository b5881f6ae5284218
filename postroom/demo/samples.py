"""The demo's mail: an engagement letter, its draft, files with similar words, and invoices. All names are made up."""

from dataclasses import dataclass

from postroom.demo import letter
from postroom.demo.documents import mail, pdf

ADDRESSES = {"Gmail": "office@nelson-orchards.example", "Outlook": "accounts@nelson-orchards.example"}


@dataclass(frozen=True)
class Sample:
    provider: str
    sender: str
    subject: str
    note: str
    filename: str
    pages: tuple[str, ...]
    follows: "Sample | None" = None  # the message that this one replies to

    def content(self) -> bytes:
        return pdf(*self.pages)

    def message(self) -> bytes:
        attachment, to = (self.filename, self.content()), ADDRESSES[self.provider]
        headers = {"Message-ID": self._message_id()}
        if self.follows:
            headers |= dict.fromkeys(("In-Reply-To", "References"), self.follows._message_id())
        return mail(attachment, sender=self.sender, to=to, subject=self.subject, note=self.note, headers=headers)

    def _message_id(self) -> str:
        return f"<{self.filename.replace(' ', '-')}@demo.example>"


DRAFT = Sample(
    "Gmail",
    "Imogen Alder <imogen@alder-finch.example>",
    "Packing house: our terms",
    "Ruth, here is a draft of the letter we discussed on site. Call me if anything is unclear.",
    "Nelson engagement letter draft.pdf",
    letter.DRAFT,
)
LETTER = Sample(
    "Gmail",
    DRAFT.sender,
    f"Re: {DRAFT.subject}",
    "Ruth, thank you for the call. This one has the changes you asked for, and is ready to sign.",
    "Nelson engagement letter.pdf",
    letter.PAGES,
    follows=DRAFT,
)
SAMPLES = (
    DRAFT,
    Sample(
        "Outlook",
        "Brightwater Surveying <billing@brightwater.example>",
        "Invoice 20418",
        "Our invoice for the boundary survey is attached.",
        "Invoice 20418.pdf",
        (
            "Brightwater Surveying LLC\n18 Quarry Lane, Hood River, OR 97031\n\n"
            "Invoice 20418\nInvoice date: January 12, 2026\nBill to: Nelson Orchards LLC\n\n"
            "Boundary survey, Cider Mill Road   $3,400.00\nCounty recording fee   $85.00\nTotal   $3,485.00\n\n"
            "Payment is due within thirty days",
        ),
    ),
    Sample(
        "Gmail",
        "Tomas Okafor <tomas@okafor-cpa.example>",
        "This year's audit",
        "The terms are the same as last year, apart from the date of the stock count.",
        "Audit engagement letter.pdf",
        (
            "Okafor & Company, Accountants\nEngagement letter\n\nTo the board of the Valley Growers Cooperative\n\n"
            "We will audit the cooperative's financial statements and attend the stock count.",
            "Our fee for the audit is $12,750, half of it due when fieldwork begins.\n\n"
            "Please sign and return one copy",
        ),
    ),
    Sample(
        "Outlook",
        "Larkspur Crates <invoices@larkspur-crates.example>",
        "Your order has shipped",
        "The bins left our yard this morning. The invoice and delivery note are attached.",
        "Invoice LC-7731.pdf",
        (
            "Larkspur Crates Inc.\n402 Depot Street, Yakima, WA 98901\n\n"
            "Invoice LC-7731\nInvoice date: January 26, 2026\nBill to: Nelson Orchards LLC\n\n"
            "120 harvest bins at $64.00   $7,680.00\nDelivery fee   $240.00\nTotal   $7,920.00",
            "Delivery note\n\n120 harvest bins, to the east gate.\nReport any damage within five days",
        ),
    ),
    LETTER,
)


def _press_invoice(domain: str, number: str, month: str, iban: str) -> Sample:
    text = (
        f"Kelterwerk Hallberg GmbH\nPressenweg 4, 74523 Hall, Germany\n\nInvoice {number}\n"
        f"Invoice date: 2 {month} 2026\nBill to: Nelson Orchards LLC\n\n"
        "Monthly lease of a belt press   EUR 2,400.00\nSubtotal   EUR 2,400.00\nVAT 19%   EUR 456.00\n"
        f"Total   EUR 2,856.00\n\nTerms: Net 30\nIBAN: {iban}\n\nThank you for your business"
    )
    sender, note = f"Kelterwerk Hallberg <billing@{domain}>", "Our invoice for this month is attached."
    return Sample("Gmail", sender, f"Invoice {number}", note, f"Invoice {number}.pdf", (text,))


GENUINE_INVOICE = _press_invoice("hallberg.example", "KH-1042", "February", "DE89 3704 0044 0532 0130 00")
LOOKALIKE_INVOICE = _press_invoice("halberg.example", "KH-1077", "March", "GB29 NWBK 6016 1331 9268 19")
