"""The console's home page, with its lists and search results, and the pages that erase files."""

from fastapi import APIRouter

from postroom.web.console.search import erasing, results

router = APIRouter()
router.include_router(results.router)
router.include_router(erasing.router)
