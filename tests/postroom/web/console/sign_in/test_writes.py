"""Walks every route of the console that is not a GET, so that no new form can miss a check."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from pipeline.model import Scope
from pipeline.store.catalog.schema import metadata
from postroom.web.app import build_app
from postroom.web.console.pages import console_router
from tests.postroom.web.console.sign_in.released_session import released_session
from tests.postroom.web.console.site import console, csrf_token, document, texts

# These two change only the browser's own session. test_sessions.py holds that another site cannot send them.
SESSION_ROUTES = {"/login", "/logout"}


def write_paths(site):
    paths = set()
    for route in iter_route_contexts(build_app(site.postroom.program, "127.0.0.1").routes):
        methods = (route.methods or set()) - {"GET", "HEAD"}
        if isinstance(route.original_route, console_router().route_class):
            assert methods <= {"POST"}
            paths |= {re.sub(r"{[^}]+}", "x", route.path) for _ in methods}
        else:
            assert not methods or route.path.startswith(("/hooks/", "/uploads")), route.path
    assert paths > SESSION_ROUTES and any(each.startswith("/settings/") for each in paths)
    return sorted(paths - SESSION_ROUTES)


def assert_refused(client, paths, words, csrf, headers=None):
    for path in paths:
        for form in ({"data": {"csrf": csrf}}, {"data": {"csrf": csrf}, "files": {"file": ("a.txt", b"text")}}):
            answer = client.post(path, headers=headers, **form)
            assert answer.status_code == 403 and words in texts(document(answer, 403), "//main")[0], path


def stored(site):
    names = sorted(metadata.tables.keys() - {"audit"})
    return [site.postroom.rows(f'SELECT * FROM "{name}"') for name in names]


@pytest.mark.parametrize("read_only", [False, True], ids=["", "read-only"])
def test_every_form_is_refused_without_the_right_to_write(postroom, read_only):
    postroom.env["POSTROOM_READ_ONLY"] = str(read_only)
    with console(postroom) as site:
        paths, operator, old = write_paths(site), site.visitor(), released_session(site)
        reader = site.visitor(site.token(name="reader"))
        partial_admin = site.visitor(site.token("ours", scope=Scope.ADMIN))
        bearer = {"Authorization": f"Bearer {site.token(scope=Scope.ADMIN)}"}
        csrf = csrf_token(operator)
        before = stored(site)
        if read_only:
            assert_refused(operator, paths, "POSTROOM_READ_ONLY", csrf)
            audited = "operator"
        else:
            for wrong in ("", "é", csrf_token(reader)):
                assert_refused(operator, paths, "out of date", wrong)
            for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}):
                assert_refused(operator, paths, "Another site", csrf, headers)
            assert_refused(reader, paths, "only", csrf_token(reader))
            assert_refused(old, paths, "sign in again", csrf_token(old))
            settings = [each for each in paths if each.startswith("/settings")]
            assert_refused(partial_admin, settings, "all mailboxes", csrf_token(partial_admin))
            stranger, came_from = site.stranger(), {"Referer": f"{site.url}/health"}
            for path in paths:
                assert stranger.post(path, headers=came_from).headers["Location"] == "/login?next=%2Fhealth"
                assert stranger.post(path, headers=bearer).status_code == 401
            audited = "token:reader"
        assert stored(site) == before
        refusals = postroom.rows(f"SELECT subject FROM audit WHERE caller = '{audited}' AND detail LIKE '%refused%'")
        assert {subject for (subject,) in refusals} == set(paths)
