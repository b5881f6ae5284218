"""Search finds other spellings of dates, long numbers and words, and corrects a word that no file holds."""

import pytest

from pipeline.model import OPERATOR, Caller
from pipeline.search.analysis.analyzer import analyze
from pipeline.search.query.parser import parse
from pipeline.search.query.ranking_terms import split_ranking_terms
from postroom.demo.documents import mail

ONE_DATE = (
    "5 January 2027|January 5th, 2027|5th of January 2027|the 5th day of January, 2027|Jan. 5, 2027|5-Jan-27|05JAN2027"
    "|5 Jan '27|2027-01-05|2027/1/5|20270105|05.01.2027|5.1.27|5. 1. 2027|05/01/2027|1/5/27|05-01-2027|5. Januar 2027"
    "|5. Jänner 2027|5 janvier 2027|5 janv. 2027|5 de enero de 2027|5 ene 2027|5 gennaio 2027|5 januari 2027"
    "|5 de janeiro de 2027|5 stycznia 2027"
)
SAME = [
    ONE_DATE,
    "1 August 2026|1er août 2026|1º agosto 2026|1.º de agosto de 2026|1ste augustus 2026|August 1st 2026",
    "31 March 1999|31. März 1999|31. Mrz. 99|31 mrt 1999|31 de março de 1999|3/31/99",
    "DE89370400440532013000|DE89 3704 0044 0532 0130 00|de89 37040044 0532013000|DE 89 3704 0044 0532 0130 00",
    "GB29NWBK60161331926819|GB29 NWBK 6016 1331 9268 19",
    "FR1420041010050500013M02606|FR14 2004 1010 0505 0001 3M02 606",
    "+493012345678|+49 30 1234 5678|+49 (0)30 12345678|0049 30 123 456 78|030 / 1234-5678|(030) 12345678|03012345678",
    "0123456789|01 23 45 67 89|01.23.45.67.89|+33 1 23 45 67 89",
    "4155550123|(415) 555-0123|415.555.0123|+1 415 555 0123",
    "912345678|91 234 56 78|912 345 678|+34 912 345 678",
    "Rechnung|Rechnungen",
    "Vertrag|Verträge|Vertraege|Vertrages",
    "Büromiete|Bueromiete",
    "travail|travaux",
    "fattura|fatture",
    "factuur|facturen",
    "informação|informações",
    "dirección|direcciones",
]
MONTH_NAMES = [
    "January February March April May June July August September October November December",
    "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
]
ENGLISH = "This is the report of the board to you and the owners: "
GERMAN = "Wir bitten Sie, das mit der Bank zu klären: "


def finds(query, text):
    terms = f" {analyze(text)} "
    return all(term.is_in(terms) for term in split_ranking_terms(parse(query))[0])


@pytest.mark.parametrize("spellings", SAME, ids=lambda spellings: spellings.partition("|")[0])
def test_each_spelling_finds_every_other(spellings):
    forms = spellings.split("|")
    assert [(query, text) for query in forms for text in forms if not finds(query, f"Ref: {text}, ok")] == []


def test_every_month_is_known():
    for names in MONTH_NAMES:
        for month, name in enumerate(names.split(), 1):
            assert finds(f"2026-{month:02}-17", f"17 {name} 2026"), name


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("3 April 2026", "03/04/2026"),
        ("4 March 2026", "03/04/2026"),
        ("January 2027", "05.01.2027"),
        ("5 January", "2027-01-05T10:30"),
        ("31 January 2027", "01.01.2027-31.01.2027"),
        ("5 January 2027", "Rechnung_2027-01-05.pdf"),
        ("5 January 2027", "bis zum 5.\nJanuar 2027"),
        ("0301234567", "Hauptstr. 5 030 1234567\n10115 Berlin"),
        ("BE68539007547034", "BE68 5390 0754 7034 2026"),
        ("Kaution", "Mietkaution.pdf"),
        ("Rechnung", GERMAN + "Rechnungsnummer"),
        ("Lohn", GERMAN + "Stundenlohn"),
        ("Abrechnungen", GERMAN + "Nebenkostenabrechnung"),
        ("overeenkomst", "Wij sturen een huurovereenkomst voor het pand"),
        ("bail", "Les baux et les loyers du local sont pour vous"),
        ("Rechnungen", ENGLISH + "Rechnung"),
        ("Müller", ENGLISH + "Mueller"),
        ("Mueller", ENGLISH + "Müller"),
    ],
)
def test_a_looser_form_is_found(query, text):
    assert finds(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("1 May 2027", "05.01.2027"),
        ("5 January 2027", "15 January 2027"),
        ("5 January 2010", "5 January 10:30"),
        ("5 October", "5 out of 10"),
        ("1 February 2010", "10.1.2.10"),
        ("0171 1234567", "0151 1234567"),
        ("DE89 3704 0044 0532 0130 00", "DE89 3704 0044 0532 0130 01"),
        ("20182017", "2018 2017"),
        ("port", "report.pdf"),
        ("action", "transaction.pdf"),
        ("sport", "transport.pdf"),
        ("table", "accountable"),
        ("corn", "corner.pdf"),
        ("holder", ENGLISH + "shareholder"),
        ("quart", ENGLISH + "quarter"),
        ("Ertrag", GERMAN + "Mietvertrag"),
    ],
)
def test_something_else_is_not_found(query, text):
    assert not finds(query, text)


FILES = {
    "a.txt": "Kopfzeile\n" * 9 + "Fällig am 05.01.2027",
    "b.txt": "Payable on March 3rd, 2026",
    "c.txt": "IBAN DE89 3704 0044 0532 0130 00\nTel. +49 30 1234 5678",
    "d.txt": "NL91ABNA0417164300 or 02079460958",
    "e.txt": "Rechnung 17",
    "f.txt": "Devis pour les travaux",
    "g.txt": "Büromiete",
    "h.txt": "Gewerbemietvertrag\nDie Mietkaution beträgt 900 Euro",
    "i.txt": "CloudHarbor invoice 773100 for management",
    "j.txt": "Wir bitten Sie, das mit der Bank zu klären\n" * 9 + "Stundenlohn 40\nVollmacht",
}


def add_files(postroom, files, mailbox="ap"):
    postroom.add(mail(*((name, text.encode()) for name, text in files.items())), mailbox=mailbox)


def test_search_finds_and_quotes_what_list_does_not_match(postroom):
    add_files(postroom, FILES)
    for query, name, quoted in [
        ("due 5 January 2027", "a.txt", "05.01.2027"),
        ("03.03.2026", "b.txt", "March 3rd"),
        ("DE89370400440532013000", "c.txt", "DE89 3704"),
        ("03012345678", "c.txt", "+49 30"),
        ("NL91 ABNA 0417 1643 00", "d.txt", "NL91"),
        ("+44 20 7946 0958", "d.txt", "0207"),
        ("Rechnungen", "e.txt", "Rechnung"),
        ("travail", "f.txt", "travaux"),
        ("Bueromiete", "g.txt", "Büromiete"),
        ("Mietvertrag Kaution", "h.txt", "Mietkaution"),
        ("cloudharbour invoice", "i.txt", "CloudHarbor"),
        ("Lohn", "j.txt", "Stundenlohn"),
        ("Generalvollmacht", "j.txt", "Vollmacht"),
    ]:
        hits = postroom.library.search(OPERATOR, query).hits
        assert [hit.attachment.filename for hit in hits[:1]] == [name], query
        assert quoted in hits[0].passages[0].text, query
        assert not list(postroom.library.attachments(OPERATOR, query)), query
    assert not list(postroom.library.attachments(OPERATOR, "kaut* OR date2027* OR ~kaution"))


def test_a_word_is_corrected_only_from_visible_mail_and_a_number_never(postroom):
    add_files(postroom, {"i.txt": FILES["i.txt"]})
    add_files(postroom, {"secret.txt": "Project Nightingale"}, mailbox="hr")
    clerk = Caller("clerk", mailboxes=frozenset({"ap"}))

    def corrections(query, caller=clerk):
        return [note for note in postroom.library.search(caller, query).notes if "instead" in note]

    for typed, meant in [("cloudharbour", "cloudharbor"), ("invocie", "invoice"), ("managx", "management")]:
        assert corrections(typed) == [f'No file has "{typed}", so "{meant}" was searched instead.']
    assert corrections("nightingal3 773101 fore nihgtingale") == []
    assert corrections("nihgtingale", OPERATOR)


@pytest.mark.parametrize("query", ['"fee zebra" fees', "fee-zebra fees"])
def test_a_word_of_an_absent_phrase_may_be_another_form_of_a_later_word(postroom, query):
    add_files(postroom, {"a.txt": "The fee is due."})
    assert [hit.attachment.filename for hit in postroom.library.search(OPERATOR, query).hits] == ["a.txt"]
