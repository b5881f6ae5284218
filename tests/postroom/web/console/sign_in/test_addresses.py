"""A browser gets a page for every address, and a program gets JSON."""

from tests.postroom.web.console.site import document, texts
from tests.support.rest import refused

BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}


def test_a_trailing_slash_redirects_within_the_site(site, operator):
    for path, target in {"/health/?span=day": "/health?span=day", "/login/": "/login", "//a.invalid/": "/"}.items():
        assert operator.get(site.url + path, headers=BROWSER).headers["Location"] == target


def test_an_unknown_address_is_a_page_for_a_browser_and_json_for_a_program(site, operator):
    for path in ("/nothing", "/static/nothing.css", "/api/v1/nothing", "/health/more"):
        for client in (operator, site.stranger()):
            answer = client.get(path, headers=BROWSER)
            assert texts(document(answer, 404), "//h1") == ["Not found"]
            assert ("Sign out" in answer.text) == (client is operator)
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        for headers in ({}, BROWSER | {"Authorization": f"Bearer {site.token()}"}):
            assert refused(operator.get(path, headers=headers)) == (404, "NOT_FOUND")
    assert refused(operator.get("/api/v1/nothing", headers={"Accept": "text/html, */*"})) == (404, "NOT_FOUND")


def test_a_bad_download_link_and_an_unexpected_failure_are_pages(site, monkeypatch):
    document(site.stranger().get("/files/att_1/a.pdf?expires=1&signature=0", headers=BROWSER), 403)
    monkeypatch.setattr(site.postroom.program.sign_ins, "with_code", lambda code: 1 / 0)
    assert "failed unexpectedly" in texts(document(site.stranger().get(site.link(), headers=BROWSER), 500), "//p")[0]


def test_opening_the_sign_out_address_only_asks(site, operator):
    assert texts(document(operator.get("/logout")), "//h1") == ["Sign out?"]
    assert operator.get("/health").status_code == 200
    assert site.stranger().get("/logout").headers["Location"] == "/login"


def test_the_api_page_is_linked_and_says_how_to_get_a_token(operator):
    [address] = document(operator.get("/health")).xpath("//footer/a/@href")
    page = document(operator.get(address))
    assert "`" not in page.text_content() and "postroom token create" in page.text_content()
    assert all(operator.get(each).status_code == 200 for each in page.xpath("//a[starts-with(@href, '/')]/@href"))
