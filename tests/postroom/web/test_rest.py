"""Listing, searching and reading over REST."""

import re
from datetime import UTC, datetime

import httpx
import pytest

from pipeline.model import MB, OPERATOR, Scope
from postroom.demo.documents import mail, pdf
from postroom.web.api import schemas
from tests.support.driver import Postroom
from tests.support.rest import bearer, erase, get, refused, serving

CONTRACT = pdf("Fee of 40 €", "Second page", "Third page")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with Postroom(tmp_path_factory.mktemp("rest")) as home:
        home.add(mail(("Vertrag ü.pdf", CONTRACT), ("copy.pdf", CONTRACT), ("bad.pdf", b"%PDF-1.4 torn")), "ap")
        home.add(mail(("salary.txt", b"Fee of a person")), "hr")
        home.ids = {each.filename: each.id for each in home.attachments()}
        yield home


@pytest.fixture(scope="module")
def api(home):
    with serving(home) as api:
        yield api


def test_record_text_and_content(home, api):
    id = home.ids["Vertrag ü.pdf"]
    assert get(api, f"/attachments/{id}") == home.library.attachment(OPERATOR, id).record()
    pages = [page.record() for page in home.library.pages(OPERATOR, id)]
    assert get(api, f"/attachments/{id}/text") == {"id": id, "pages": pages}
    assert get(api, f"/attachments/{id}/text", pages="1,3")["pages"] == [pages[0], pages[2]]
    redirect = api.get(f"/attachments/{id}/content")
    assert redirect.status_code == 307
    assert httpx.get(redirect.headers["Location"]).content == CONTRACT


def test_text_that_was_cut_short_says_so(postroom):
    postroom.env["POSTROOM_MAX_PAGES"] = "2"
    (found,) = postroom.add(CONTRACT, name="long.pdf")
    with serving(postroom) as api:
        text = get(api, f"/attachments/{found.id}/text")
    assert len(text["pages"]) == 2 and text["notes"] == ["The text is incomplete.", found.reason]


def test_a_token_sees_only_its_mailboxes(home, api):
    hr = bearer(home, "hr")
    for path in ("/attachments", "/search"):
        assert [each["filename"] for each in get(api, path, hr, q="fee")["items"]] == ["salary.txt"]
    assert get(api, "/search", hr, q="fee").items() >= {"total": 1, "total_is_estimate": False}.items()
    assert [each["data"]["filename"] for each in get(api, "/events", hr)["items"]] == ["salary.txt"]
    for ending in ("", "/text", "/content"):
        assert refused(api.get(f"/attachments/{home.ids['copy.pdf']}{ending}", headers=hr)) == (404, "NOT_FOUND")


def test_every_route_needs_a_token_that_may_read(home, api):
    uploader, one = bearer(home, scope=Scope.UPLOAD), f"/attachments/{home.ids['copy.pdf']}"
    for path in ("/attachments", "/search", "/events", one, f"{one}/text", f"{one}/content"):
        assert refused(api.get(path, headers={"Authorization": ""})) == (401, "UNAUTHENTICATED")
        assert refused(api.get(path, headers=uploader)) == (403, "FORBIDDEN")


def test_errors_have_one_shape(home, api, monkeypatch):
    text = f"/attachments/{home.ids['copy.pdf']}/text"
    for path in ("/attachments", "/search", "/events"):
        for bad in ("limit=0", "limit=1001", "limit=ten", "cursor=%00%ff", "q=after:soon"):
            assert refused(api.get(f"{path}?{bad}")) == (400, "INVALID_ARGUMENT")
    for bad in ("/events?wait=61", "/events?wait=nan", f"{text}?pages=9", f"{text}?pages=x"):
        assert refused(api.get(bad)) == (400, "INVALID_ARGUMENT")
    assert refused(api.get(f"/attachments/{home.ids['bad.pdf']}/text")) == (422, "NOT_SUPPORTED")
    assert refused(api.get("/attachments/%00")) == refused(api.get("/nothing")) == (404, "NOT_FOUND")
    for path in ("/api/v1", "/api/v1/", "/api/v2/search", "/sse", "/static/nothing"):
        answer = api.get(api.base_url.join(path))
        assert refused(answer) == (404, "NOT_FOUND") and "/api/v1/docs" in answer.text
    assert refused(api.put("/search")) == (405, "NOT_SUPPORTED")
    assert refused(api.request("GET", "/search", content=bytes(3 * MB))) == (413, "TOO_LARGE")
    monkeypatch.setattr(home.library, "search", lambda *_: {}["a secret"])
    answer = api.get("/search")
    assert refused(answer) == (500, "UNAVAILABLE") and "secret" not in answer.text


def test_a_misspelt_or_repeated_parameter_is_refused(home, api):
    text = f"/attachments/{home.ids['copy.pdf']}/text"
    for bad in ("/attachments?query=absent", "/search?q=fee&q=absent", "/events?next_cursor=now", f"{text}?page=2"):
        assert refused(api.get(bad)) == (400, "INVALID_ARGUMENT")
        assert refused(api.get(bad, headers={"Authorization": ""})) == (401, "UNAUTHENTICATED")
    assert "This route takes cursor, q, limit, wait." in api.get("/events?after=1").text


def test_an_unknown_operator_is_said(api):
    for path in ("/attachments", "/search", "/events"):
        assert "no operator: form:" in get(api, path, q="form:dana")["notes"][0]


def test_the_description_has_every_field_of_every_answer(home, api):
    one = f"/attachments/{home.ids['copy.pdf']}"
    for path, shape in {
        "/attachments": schemas.Attachments,
        "/search?q=fee": schemas.Hits,
        "/events": schemas.Events,
        one: schemas.Attachment,
        f"{one}/text": schemas.Text,
    }.items():
        answer = api.get(path)
        parsed = shape.model_validate_json(answer.text, strict=True)
        assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == answer.json()


def test_the_description_needs_no_token_and_no_other_host(api):
    described = httpx.get(f"{api.base_url}openapi.json").json()
    assert described["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert described["paths"]["/events"]["get"]["security"] == [{"token": []}]
    assert "HTTPValidationError" not in described["components"]["schemas"]
    page = httpx.get(f"{api.base_url}docs").text
    assert all(f"/api/v1{path}</h3>" in page for path in described["paths"])
    assert not re.search("<script|<link|src=|https?:", page.replace(str(api.base_url), ""))


@pytest.mark.both_databases
def test_pages_stay_put_while_mail_arrives(postroom):
    def arrive(name, count, year):
        files = [(f"{name}{n}.txt", f"{'fee ' * (n % 5 + 1)} {name} {year} {n}".encode()) for n in range(count)]
        return {each.id for each in postroom.add(mail(*files, date=datetime(year, 1, 1, tzinfo=UTC)))}

    arrive("old", 12, 2001)
    arrive("new", 12, 2002)
    years = iter(range(2003, 2020))
    with serving(postroom) as api:
        for path, q in (("/attachments", "fee"), ("/search", "fee"), ("/search", "type:txt")):
            whole = [each["id"] for each in get(api, path, q=q, limit=100)["items"]]
            page = get(api, path, q=q, limit=9)
            first, seen = page["next_cursor"], [each["id"] for each in page["items"]]
            assert refused(api.get(path, params={"q": "other", "cursor": first})) == (400, "INVALID_ARGUMENT")
            while page["next_cursor"]:
                arrive("fee ", 1, next(years))
                page = get(api, path, q=q, limit=9, cursor=page["next_cursor"])
                seen += [each["id"] for each in page["items"]]
            assert seen == whole
        erase(postroom, "filename:fee")
        assert "Search again" in api.get("/search", params={"q": "type:txt", "cursor": first}).text
