"""Checks the console's counts against the lists that they open. templates/counts.html describes the markup."""

import re
from collections import Counter
from copy import deepcopy
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

from tests.postroom.web.console.site import document

MAX_VISITS_PER_ROUTE, MAX_VISITS_PER_VARIANT = 12, 3
NOUNS = (
    "attachments?|files?|results?|match(?:es)?|hits?|cop(?:y|ies)|versions?|changes?|invoices?|duplicates?|warnings?|"
    "suppliers?|messages?|mails?|mailbox(?:es)?|jobs?|deliver(?:y|ies)|actions?|events?|rules?|tokens?|passwords?"
)
COUNT_IN_TEXT = re.compile(
    rf"(?<!About )(?<![\w,.:/-])[1-9][\d,]* (?:(?:[a-z]+ ){{0,2}}(?:{NOUNS})|more(?! (?:pages?|rows?))|could not)\b"
)
COUNT_ALONE = re.compile(r"\s*[1-9][\d,]*\s*")
# The text of users and senders, and the Library's sentences, may hold any number.
NOT_THE_CONSOLES_WORDS = (
    "//bdi | //code | //pre | //time | //textarea | //option | //head | //*[@dir='auto'] | "
    "//*[contains(@class, 'notes') or contains(@class, 'notice') or contains(@class, 'reason')]"
)


class Pages:
    """Fetches each page once for one visitor."""

    def __init__(self, client):
        self._client, self._fetched = client, {}

    def get(self, url):
        """Returns None if the answer is no page, or is a refusal."""
        if url not in self._fetched:
            answer = self._client.get(url, follow_redirects=True)
            assert answer.status_code < 500, url
            is_page = answer.is_success and answer.headers["Content-Type"].startswith("text/html")
            self._fetched[url] = document(answer) if is_page else None
        return self._fetched[url]

    def turned(self, url, page, direction):
        """Returns the pages that the links of this `rel` lead to, one after the other."""
        pages, seen = [], {url}
        while links := page.xpath("//a[@rel=$direction]/@href", direction=direction):
            url = urldefrag(urljoin(url, links[0])).url
            assert url not in seen, f"The pages of {url} form a circle."
            seen.add(url)
            pages.append(page := self.get(url))
        return pages


def items(scope, kind):
    return scope.xpath(".//@data-item[starts-with(., $prefix)]", prefix=f"{kind}:")


def opened_items(pages, url, page, count):
    kind = count.get("data-count").rpartition(":")[0]
    if (href := count.get("href")) is None:
        if panels := count.xpath("ancestor::details"):
            return items(panels[-1], kind)
        scopes = [*pages.turned(url, page, "prev"), page, *pages.turned(url, page, "next")]
        return [item for scope in scopes for item in items(scope, kind)]
    target, fragment = urldefrag(urljoin(url, href))
    first = page if href.startswith("#") else pages.get(target)
    assert first is not None, f"A count on {url} leads to {href}, which does not open."
    scopes = [first.get_element_by_id(fragment)] if fragment else [first, *pages.turned(target, first, "next")]
    return [item for scope in scopes for item in items(scope, kind)]


def unmarked_counts(page):
    page = deepcopy(page)
    for element in page.xpath(f"{NOT_THE_CONSOLES_WORDS} | //*[@data-count]"):
        element.clear(keep_tail=True)
    alone = page.xpath("//td[contains(@class, 'figure')]//text() | //summary//text()")
    in_text = COUNT_IN_TEXT.findall("\n".join(" ".join(each.split()) for each in page.itertext()))
    return [each.strip() for each in alone if COUNT_ALONE.fullmatch(each)] + in_text


def faults(pages, url, page):
    found = [f"{url}: {text!r} is a count that opens nothing" for text in unmarked_counts(page)]
    for count in page.xpath("//*[@data-count]"):
        number, text = int(count.get("data-count").rpartition(":")[2]), " ".join(count.text_content().split())
        if number and not re.search(rf"(?<![\d,]){number:,}(?!,?\d)", text):
            found.append(f"{url}: {text!r} does not show its number, {number}")
        opened = opened_items(pages, url, page, count) if number else []
        if not number == len(opened) == len(set(opened)):
            where = count.get("href", "its own list")
            found.append(f"{url}: {text!r} opens {len(opened)} items, {len(set(opened))} distinct, at {where}")
    return found


def check_counts(client, answer):
    """Checks one answer, such as that to a form."""
    assert faults(Pages(client), str(answer.url), document(answer)) == []


def crawl(client, starts):
    """Yields `(pages, url, page)` for each of `starts`, and for pages of every route that links lead to from there.

    Filters and pairs of files combine into thousands of addresses, so the visits to each route are limited, and are
    spread over its different sets of parameters. Pictures and downloads are left out.
    """
    pages, waiting, seen, visits = Pages(client), list(starts), set(starts), Counter()
    while waiting:
        url = waiting.pop(0)
        if (page := pages.get(url)) is None:
            continue
        yield pages, url, page
        for href in page.xpath("//a/@href"):
            link = urldefrag(urljoin(url, href)).url
            parts = urlsplit(link)
            if link in seen or parts.scheme or parts.netloc or parts.path.endswith(("/image", "/download")):
                continue
            route = re.sub(r"att_\w+|\d+", "*", parts.path)
            variant = (route, *sorted(parse_qs(parts.query)))
            if visits[route] < MAX_VISITS_PER_ROUTE and visits[variant] < MAX_VISITS_PER_VARIANT:
                visits.update([route, variant])
                seen.add(link)
                waiting.append(link)
