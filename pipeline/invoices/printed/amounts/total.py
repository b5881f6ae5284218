"""Chooses the total, including tax and before any prepayment, among the amounts that claim to be one."""

from decimal import Decimal

from pipeline.invoices.printed.amounts.breakdown import explains, proven_breakdown
from pipeline.invoices.printed.amounts.labelled import Figures, Labelled, is_tax_on, largest_amount, net_tax_total
from pipeline.invoices.printed.amounts.numbers import Amount, percentages
from pipeline.invoices.printed.lines import label_pattern

_CASH_ROUNDING = Decimal("0.05")
_TITLE_LINES = 25


def choose_total(figures: Figures, receipt: bool) -> Amount | None:
    """Returns None if the document leaves a doubt."""
    claims = [each for each in figures.having("gross", "total") + figures.having("due") if each.value]
    if receipt:
        claims = sorted(claims + _net_totals(figures), key=lambda claim: claim.index)
    parts = [claim for claim in claims if any(_leads_to(figures, claim, later, receipt) for later in claims)]
    claims = [claim for claim in claims if claim not in parts and not _is_remainder(figures, claim, claims)]
    proven = [claim for claim in claims if (proof := proven_breakdown(figures, claim.amount)) and proof[1].value]
    total = _by_label(figures, claims, proven)
    if receipt:
        return _checked_against_payment(figures, total, proven)
    if total and _may_be_whole_order(figures, total):
        return None
    return total or (None if any(claim.exact and claim.role != "due" for claim in claims) else _by_arithmetic(figures))


def _may_be_whole_order(figures: Figures, total: Amount) -> bool:
    """An invoice for a deposit may print the order's total, and ask for less."""
    title = label_pattern("identity", "part_invoice")
    asks_for_less = any(0 < each.value < total.value for each in figures.having("due"))
    return asks_for_less and any(title.search(line.folded) for line in figures.lines[:_TITLE_LINES])


def _net_totals(figures: Figures) -> list[Labelled]:
    """A till may print "Net total" for the sum after tax, discounts and rounding."""
    paid, sums = _amount_paid(figures), figures.having("subtotal", "total", "gross")
    return [
        Labelled("total", net.exact, net.amount)
        for net in figures.having("net")
        if net.value == paid or any(_leads_to(figures, each, net, True) for each in sums)
        if not _is_taxed(net, [tax for tax in figures.having("tax") if tax.index > net.index])
    ]


def _leads_to(figures: Figures, claim: Labelled, later: Labelled, receipt: bool) -> bool:
    """Whether taxes, charges, discounts or rounding turn this sum into a later one."""
    if later.index <= claim.index or later.value == claim.value:
        return False
    if receipt and abs(later.value - claim.value) < _CASH_ROUNDING and later.value % _CASH_ROUNDING == 0:
        return True
    steps = [
        each for each in figures.having("tax", "adjustment", "rounding") if claim.index < each.index <= later.index
    ]
    taxes = [each for each in steps if each.role == "tax" and each.value]
    if later.value < claim.value and not any(each.role != "tax" for each in steps):
        return False
    if explains(later.value - claim.value, [each.value for each in steps]):
        return True
    return later.exact and later.value > claim.value and _is_taxed(claim, taxes)


def _is_taxed(claim: Labelled, taxes: list[Labelled]) -> bool:
    """Whether one of the taxes is a percentage of this sum, which is then a net amount."""
    return any(
        is_tax_on(claim.value, rate, tax.value) and not is_tax_on(claim.value - tax.value, rate, tax.value)
        for tax in taxes
        for rate in percentages(tax.amount.line.text)
    )


def _is_remainder(figures: Figures, claim: Labelled, claims: list[Labelled]) -> bool:
    """Whether this is what is left of another sum after a payment, or another sum plus an earlier balance."""
    for other in claims:
        if other.role != "due" and other.index < claim.index and other.value != claim.value:
            steps = [each for each in figures.having("paid", "carried") if other.index < each.index < claim.index]
            if explains(claim.value - other.value, [each.value for each in steps]):
                return True
    return False


def _by_label(figures: Figures, claims: list[Labelled], proven: list[Labelled]) -> Amount | None:
    claims = [
        claim for claim in claims if claim in proven or not (_is_before_tax(figures, claim) or _deducts(figures, claim))
    ]
    sums = [claim for claim in claims if claim.exact and claim.role != "due"]
    due = [claim for claim in claims if claim.exact and claim.role == "due"]
    if proven:
        best = max(reversed(proven), key=lambda claim: (claim.value, claim.exact, claim.role != "due"))
        # A larger total further down adds something to a proven one, or covers several sections.
        if not any(claim.value > best.value and claim.index > best.index for claim in sums):
            return best.amount
    if len({claim.value for claim in sums}) > 1:
        largest = max(claim.value for claim in sums)
        confirmed = [claim for claim in sums if claim.value in {each.value for each in due}]
        gross = [claim for claim in sums if claim.role == "gross"]
        last = sums[-1:] if sums[-1].value == largest else []
        return _agreed(confirmed) or _agreed(last if gross == [] or gross[-1] is sums[-1] else gross)
    if sums and due and all(claim.role == "total" and claim.value < due[-1].value for claim in sums):
        return sums[-1].amount if figures.having("carried") else None
    if sums or due:
        return _agreed(sums or due)
    weak = [claim for claim in claims if claim.amount.sure]
    largest = largest_amount(figures.amounts)
    return _agreed([claim for claim in weak if claim.role != "total" and claim.value == largest])


def _is_before_tax(figures: Figures, claim: Labelled) -> bool:
    """Whether this is a net amount or a part of one, in a document whose real total was not recognised."""
    if _is_taxed(claim, figures.having("tax")):
        return True
    if claim.role != "total":
        return False
    later = [each for each in figures.having("tax", "net") if each.exact and each.index > claim.index]
    return any(
        each.value > claim.value + _CASH_ROUNDING
        if each.role == "net"
        else each.value > 2 and each.value == round(claim.value * round(100 * each.value / claim.value) / 100, 2)
        for each in later
    )


def _deducts(figures: Figures, claim: Labelled) -> bool:
    """Whether a prepayment or an earlier balance is part of this amount, which is then not the invoice's own total."""
    steps = [each for each in figures.having("paid", "carried") if each.value and each.amount.sure]
    if claim.role == "due":
        steps = [each for each in steps if each.value != claim.value and each.exact]
        return any(each.index < claim.index or each.role == "paid" for each in steps)
    above = [each for each in steps if each.role == "paid" and each.amount.line.index == claim.amount.line.index - 1]
    if claim.role == "total" and any(
        each.exact and each.amount.negative and not claim.amount.negative for each in above
    ):
        return not any(each.value == 0 for each in figures.having("due"))  # A hotel's bill lists its own settlement.
    sums = [
        each for each in figures.having("net", "subtotal") if each.index < claim.index and each.value != claim.value
    ]
    return bool(sums) and any(
        each.role == "paid" and each.exact and sums[-1].index < each.index < claim.index for each in steps
    )


def _agreed(claims: list[Labelled]) -> Amount | None:
    return claims[-1].amount if len({claim.value for claim in claims}) == 1 else None


def _by_arithmetic(figures: Figures) -> Amount | None:
    """Finds a total that has no label of its own: a row under the heads of net, tax and total, or an amount paid."""
    largest = largest_amount([row[-1:] for row in figures.amounts])
    rows = [parts[2] for row in figures.amounts if (parts := net_tax_total(row))]
    if len({total.value for total in rows}) == 1 and rows[0].value >= largest:
        words = figures.words_above(rows[0].line.index, 2)
        if "tax" in words and words & {"gross", "total", "due"} and "item" not in words:
            return rows[0]
    for each in reversed(figures.having("paid", "net", "subtotal")):
        if each.value >= largest and (proof := proven_breakdown(figures, each.amount)) and proof[1].value:
            return each.amount
    return None


def _amount_paid(figures: Figures) -> Decimal | None:
    """What a receipt's only payment comes to, after the change."""
    paid, change = ({each.value for each in figures.having(role) if each.amount.sure} for role in ("paid", "change"))
    paid.discard(Decimal(0))
    return paid.pop() - sum(change) if len(paid) == 1 and len(change) <= 1 else None


def _checked_against_payment(figures: Figures, total: Amount | None, proven: list[Labelled]) -> Amount | None:
    """The payment less the change is a second reading of a receipt's total, which OCR may have misread."""
    paid = _amount_paid(figures)
    if total and paid and 0 < abs(total.value - paid) < _CASH_ROUNDING:
        # A till may print the rounded total with no other label than "Rounding".
        return next((each.amount for each in figures.having("rounding") if each.value == paid), total)
    if total and (not paid or total.value == paid or any(each.amount is total for each in proven)):
        return total
    has_change = any(each.amount.sure for each in figures.having("change"))
    sums = [each.amount for each in figures.having("gross", "total", "due", "subtotal", "net") if each.value == paid]
    if sums and (has_change or not total):
        return sums[-1]
    printed = [each for row in figures.amounts for each in row if each.sure]
    if total:
        return total if not has_change or sum(each.value == total.value for each in printed) > 1 else None
    same = [each for each in printed if each.value == paid]
    if same and (has_change or (len(same) > 1 and same[0].value == max(each.value for each in printed))):
        return same[-1]
    return _by_arithmetic(figures)
