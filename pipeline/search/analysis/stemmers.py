"""Snowball's stemmers. PyStemmer has no wheels for Python 3.15, which gets the same algorithms written in Python."""

import sys
from collections.abc import Callable

if sys.version_info >= (3, 15):
    from importlib.metadata import version

    import snowballstemmer

    STEMMER_VERSION = version("snowballstemmer")

    def stemmer(language: str) -> Callable[[str], str]:
        return snowballstemmer.stemmer(language).stemWord  # type: ignore[no-any-return]

else:
    import Stemmer

    STEMMER_VERSION = Stemmer.version()

    def stemmer(language: str) -> Callable[[str], str]:
        return Stemmer.Stemmer(language, 0).stemWord  # type: ignore[no-any-return]
