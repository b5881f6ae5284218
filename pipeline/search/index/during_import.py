"""Indexes while an import runs, so that the other cores are not idle during one long catch-up at its end.

Each commit adds a segment that tantivy has to merge later, so there are few rounds: each begins when a fixed share
of the rest of the import is done. Text is analyzed in a child process, because here it would hold the GIL, which the
import's threads need to keep their own children busy.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from pipeline.errors import PostroomError
from pipeline.model import Limits
from pipeline.sandbox import Sandbox, SandboxFailure
from pipeline.search.analysis.analyzer import analyze_all
from pipeline.search.index.background import STOP_SECONDS
from pipeline.search.index.search_index import BATCH_SECONDS, POLL_SECONDS, SearchIndex

log = logging.getLogger(__name__)

ROUND_SHARE = 0.4  # rounds begin at 40% of the import, then at 64%, 78% and so on
LONG_BATCH_SECONDS = 1.5 * BATCH_SECONDS  # the indexer shares the cores, so it needs longer to fill a segment
ROUND_SECONDS = 1.5  # the shortest time between the starts of two rounds; a shorter import has none


@contextmanager
def indexing_meanwhile(index: SearchIndex, limits: Limits, share_done: Callable[[], float]) -> Iterator[None]:
    """It may leave any part undone, as after a failure. So the caller must still bring the index up to date."""
    ended = threading.Event()
    with Sandbox(limits) as sandbox:
        thread = threading.Thread(target=_run, args=(index, sandbox, share_done, ended), name="indexer", daemon=True)
        thread.start()
        try:
            yield
            ended.set()
            thread.join()
        finally:
            ended.set()
            sandbox.close()
            thread.join(STOP_SECONDS)


def _run(index: SearchIndex, sandbox: Sandbox, share_done: Callable[[], float], ended: threading.Event) -> None:
    advance = partial(index.advance, LONG_BATCH_SECONDS, lambda texts: sandbox.call(analyze_all, texts))
    indexed, is_behind, earliest = 0.0, False, time.monotonic() + ROUND_SECONDS
    try:
        while not ended.wait(2 * POLL_SECONDS):
            done = share_done()
            is_due = done - indexed > ROUND_SHARE * (1 - indexed) and time.monotonic() >= earliest
            if is_behind or is_due:
                indexed, earliest = done, time.monotonic() + ROUND_SECONDS
                is_behind = advance().cause is not None
        if indexed:
            advance()  # the child has the words in its cache, so it is faster than the caller would be
    except (PostroomError, SandboxFailure) as error:
        log.info("Indexing waits for the end of the import: %s", error)
