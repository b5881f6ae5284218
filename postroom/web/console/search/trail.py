"""What a file's page knows about the results that led to it. It travels in the page's address."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from pipeline.errors import InvalidArgument
from pipeline.search.query.question import parse_question
from pipeline.search.query.ranking_terms import RankingTerm, split_ranking_terms
from postroom.web.console.template_filters import page_url, url


@dataclass(frozen=True)
class Trail:
    q: str = ""
    cursor: str = ""  # of the page of results
    corrected: str = ""  # the words that search used in place of misspelt ones

    @property
    def fields(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}

    @property
    def wanted(self) -> list[RankingTerm]:
        """The terms to highlight."""
        return _terms(self.q) + _terms(self.corrected)

    def page_url(self, id: str, page: int | None = None) -> str:
        return url(page_url(id, page), **self.fields)

    def results_url(self, id: str) -> str:
        return f"{url('/', q=self.q, cursor=self.cursor)}#{id}"


TrailDependency = Annotated[Trail, Depends()]


def _terms(query: str) -> list[RankingTerm]:
    """An invalid query gives no terms, so that the page still opens."""
    try:
        return split_ranking_terms(parse_question(query))[0]
    except InvalidArgument:
        return []
