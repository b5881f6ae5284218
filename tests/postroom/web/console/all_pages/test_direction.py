"""A sender cannot reverse the text of a page."""

import re

from postroom.demo.documents import mail


def test_no_direction_override_reaches_a_page(postroom, empty):
    text = "Dana \u2069\u202efdp.exe"  # the first character ends a <bdi>'s isolation
    postroom.add(mail(("a.txt", f"Quokka {text}".encode()), sender=f"{text} <dana@example.com>", subject=text))
    [found] = postroom.attachments()
    visitor = empty.visitor()
    results = visitor.get("/", params={"q": "quokka"}, follow_redirects=True).text
    path = re.search(rf'href="([^"?#]*{found.id})', results)[1]
    for page in (results, visitor.get(path).text):
        assert "Dana fdp.exe" in page
        assert not re.search("[\u202a-\u202e\u2066-\u2069]", page)
