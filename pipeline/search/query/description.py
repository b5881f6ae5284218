"""Describes a parsed query in plain English."""

from pipeline.search.query.operators import is_address
from pipeline.search.query.parser import Filter, Query, TextTerm

_OPERATOR_WORDING = {
    "from": "from a sender whose name or address holds {}",
    "to": "to a recipient whose name or address holds {}",
    "subject": "from a mail whose subject holds {}",
    "filename": "named with {}",
    "type": "of the type {}",
    "after": "received on or after {} (UTC)",
    "before": "received before {} (UTC)",
    "larger": "larger than {}",
    "smaller": "smaller than {}",
    "mailbox": "in the mailbox {}",
    "folder": "from a mail in the folder or under the label {}",
    "thread": "in the thread {}",
    "copyof": "another file with the same bytes as {}",
    "status": "in the status {}",
    "auth": "from a mail whose sender check gave {}",
    "direction": "from a mail with the direction {}",
    "has": "an attachment, and not a message's body",
    "supplier": "an invoice whose supplier's name holds, or whose VAT id is, {}",
    "total": "an invoice with the total {}, in any currency",
    "due": "an invoice with the due date {}",
    "dated": "an invoice with the date {}",
}
_IS_WORDING = {
    "invoice": "an invoice, a credit note or a receipt",
    "duplicate": "a later copy of an invoice",
    "body": "the body of a message that has no attachment",
    "decoration": "decoration, such as a signature's logo",
    "warned": "an invoice with a warning",
}


def describe(query: Query) -> list[str]:
    """Returns one line for each clause. Each line completes a sentence that starts with "The file"."""
    return [", or ".join(map(_describe_term, clause)) for clause in query.clauses]


def _describe_term(term: TextTerm | Filter) -> str:
    value = f'"{term.written}"'
    if isinstance(term, TextTerm):
        kind = "phrase" if " " in term.written else "word"
        verb = "does not hold" if term.negated else "holds"
        if term.written.endswith("*"):
            return f'{verb} a {kind} that starts with "{term.written.rstrip("*")}"'
        return f"{verb} the {kind} {value}"
    wording = _OPERATOR_WORDING.get(term.name, f"matched by {term.name}:{{}}")
    if term.name == "is":
        wording = _IS_WORDING[term.written.lower()]
    if term.name in ("from", "to") and is_address(term.written):
        wording = f"{term.name} the address or domain {{}}"
    return f"{'is not' if term.negated else 'is'} {wording.format(value)}"
