from datetime import date
from io import BytesIO

import pytest
import xlsxwriter

from mcp_server.size_limits.budget import byte_size
from tests.support.rest import bearer, get, refused, serving

LEDGER = """Date,Category,Payee,Amount
2026-01-15,Travel,Nordic Air,"1,234.56"
2026-02-03,Office,Total Office Ltd,"1,234.56"
2026-02-20,travel,City Rail,(34.06)
"""
GERMAN = """Ausgaben 2026;;;

Date;Category;Payee;Amount
15.01.2026;Travel;Nordic Air;1.234,56
Zwischensumme;;;1.234,56
Date;Category;Payee;Amount
03.02.2026;Office;Total Office Ltd;1.234,56

20.02.2026;travel;City Rail;34,06-
;;;2.435,06
"""
AMERICAN = """Date\tCategory\tPayee\tAmount
Grand total\t\t\t2435.06
1/15/2026\tTravel\tNordic Air\t1234.56
2/3/2026\tOffice\tTotal Office Ltd\t1234.56
2/20/2026\ttravel\tCity Rail\t-34.06
"""


def workbook():
    with xlsxwriter.Workbook(data := BytesIO()) as book:
        money, day = book.add_format({"num_format": "#,##0.00"}), book.add_format({"num_format": "d mmm yyyy"})
        sheet = book.add_worksheet("Spend, 2026")
        sheet.write("A1", "Expenses")
        sheet.write_row("A3", ["Date", "Category", "Payee", "Amount"])
        rows = [
            (1, 15, "Travel", "Nordic | Air", 1234.56),
            (2, 3, "Office", "Total", 1234.56),
            (2, 20, "travel", "Rail", -34.06),
        ]
        for at, (month, number, category, payee, amount) in enumerate(rows, 3):
            sheet.write_datetime(at, 0, date(2026, month, number), day)
            sheet.write_row(at, 1, [category, payee])
            sheet.write(at, 3, amount, money)
        sheet.write("C7", "Total")
        sheet.write_formula("D7", "=SUM(D4:D6)", money, 2435.06)
        sheet.write_comment("D4", "Was 9 | 99")
        book.add_worksheet("Notes").write("A1", "None")
    return data.getvalue()


@pytest.mark.parametrize("saved", [LEDGER, GERMAN, AMERICAN, None], ids=["plain", "german", "american", "xlsx"])
def test_a_ledger_gives_the_same_sums_however_it_was_saved(add, agent, saved):
    table = {"id": add("a.csv", saved.encode())} if saved else {"id": add("a.xlsx", workbook()), "sheet": "spend, 2026"}
    text = agent.text("query_table", **table, group_by="category", sum="Amount")
    assert text.startswith("Used 3 of 3 rows.")
    assert "\nsum: 2435.06\nOffice | 1 row | 1234.56\nTravel | 2 rows | 1200.50\n" in text
    text = agent.text("query_table", **table, where=["Date >= 2026-02-01", "D < 2000"], group_by="Date:month", sum="D")
    assert "\n2026-02 | 2 rows | 1200.50\n" in text
    assert "sum: 1234.56\n" in agent.text("query_table", **table, where=["Payee contains AIR"], sum="Amount")


BUDGET = "Item,Amount\nRoof,700.50\nWalls,200.25\nDirect cost,900.75\nReserve,90\nWorks,990.75\nFee,10\n"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (f"{BUDGET}Total budget,1000.75\n", "sum: 1000.75\n3 rows left out as rows of totals: Direct cost | 900.75; "),
        (BUDGET, "sum: 2892.25\n2 rows included, but equal to the sum of rows above, so perhaps a subtotal: Direct"),
        (
            "Item,Amount\nDesk,100\nLamp,200\nSofa,300\nTotal,600\n",
            "sum: 600\n1 row left out as rows of totals: Total | 600\n<",
        ),
        ("Day,Amount\n2026-01-05,100\n2026-01-06,200\n2026-01-07,300\n", "sum: 600\n<"),
    ],
    ids=["confirmed", "unsure", "refuted", "dated"],
)
def test_a_subtotal_with_any_label_is_left_out_if_the_sheets_total_confirms_it(add, agent, rows, expected):
    assert expected in agent.text("query_table", id=add("a.csv", rows.encode()), sum="Amount")


def test_an_id_alone_describes_the_file_and_a_sum_needs_its_sheet(add, agent):
    id = add("a.xlsx", workbook())
    text = agent.text("query_table", id=id)
    assert "Spend, 2026 | Notes\ncolumns: Date | Category | Payee | Amount\nfirst rows:\n15 Jan 2026 | Travel" in text
    assert "name of one sheet" in agent.error("query_table", id=id, sum="Amount")


def test_a_value_with_two_readings_is_refused_until_the_caller_settles_it(add, agent):
    id = add("a.csv", b"Day;Fee\n03/04/2026;1.234\n05/04/2026;2.000\n")
    assert "decimal_mark" in agent.error("query_table", id=id, sum="Fee")
    assert "date_order" in agent.error("query_table", id=id, group_by="Day:month")
    text = agent.text("query_table", id=id, sum="Fee", group_by="Day:month", decimal_mark=",", date_order="day")
    assert "2026-04 | 2 rows | 3234\n" in text


def test_currencies_are_kept_apart_and_cells_that_are_no_number_are_counted(add, agent):
    id = add("a.csv", "Item;Fee\nAudit;€ 5,50\nTax;$２．２５\nRent;1 000,25 €\nWater;ask Ann\nGas;\n".encode())
    text = agent.text("query_table", id=id, sum="Fee")
    assert "sum: 1005.75 €, 2.25 $\n1 row not summed, because the cell is no number: ask Ann\n1 row with no" in text
    id = add("b.csv", b"Item,Fee,Currency\nAudit,5,eur\nTax,2,USD\n")
    assert "sum: 5 EUR, 2 USD\n" in agent.text("query_table", id=id, sum="Fee")


@pytest.mark.parametrize(
    "wrong", [{"sum": "Cost"}, {"where": ["__import__('os')"]}, {"where": ["Payee > x"]}, {"group_by": "1; DROP TABLE"}]
)
def test_a_query_that_names_no_column_or_comparison_is_refused(add, agent, wrong):
    assert agent.error("query_table", id=add("a.csv", LEDGER.encode()), **wrong).startswith("INVALID_ARGUMENT")


def test_a_file_without_cells_is_refused(add, agent):
    assert agent.error("query_table", id=add("a.txt", b"text")).startswith("NOT_SUPPORTED")


def test_a_sum_over_a_file_that_was_read_in_part_carries_a_warning(request, postroom):
    postroom.env["POSTROOM_MAX_PAGES"] = "1"
    id = request.getfixturevalue("add")("a.csv", b"Item,Fee\n" + b"Audit,5\n" * 1000)
    assert "rows may be missing" in request.getfixturevalue("agent").text("query_table", id=id, sum="Fee")


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_sum_over_50000_rows_takes_one_short_answer(add, agent):
    rows = "".join(f"Customer {number % 500},{number}.25\n" for number in range(50_000))
    text = agent.text("query_table", id=add("a.csv", f"Name,Amount\n{rows}".encode()), group_by="Name", sum="Amount")
    assert text.startswith("Used 50,000 of 50,000 rows.")
    assert f"sum: {sum(range(50_000)) + 12_500}.00\n" in text
    assert byte_size(text) < 3000


def test_the_route_gives_the_same_and_only_for_the_callers_mailboxes(postroom, add):
    path = f"/attachments/{add('a.csv', GERMAN.encode())}/table"
    with serving(postroom) as api:
        found = get(api, path, where=["Category = travel", "Amount > 0"], sum="Amount")
        assert (found["rows"], found["used"]) == (3, {"key": None, "rows": 1, "sums": {"": "1234.56"}})
        assert found["remarks"][0]["rows"] == 2
        assert refused(api.get(path, headers=bearer(postroom, "other"))) == (404, "NOT_FOUND")
