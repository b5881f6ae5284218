import pytest

from postroom.web.console.invoices import table
from tests.postroom.web.console.invoices.books import fill
from tests.postroom.web.console.site import console
from tests.support.driver import Postroom


@pytest.fixture(scope="package")
def books(tmp_path_factory):
    """This fixture is shared, so a test must remove the tags that it adds."""
    with Postroom(tmp_path_factory.mktemp("books")) as postroom, console(postroom) as site:
        yield fill(site)


@pytest.fixture(scope="package")
def bookkeeper(books):
    return books.visitor()


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr(table, "ROWS_PER_PAGE", 4)
