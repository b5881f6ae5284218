"""The page that uploads a file. Unlike the other settings pages, it needs only the upload scope."""

from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response

from pipeline.errors import InvalidArgument, MissingScope, PostroomError, TooLarge
from pipeline.model import Attachment, Scope
from postroom.web.console.pages import ProgramDependency, Viewer, console_router, redirect_with_notice, render
from postroom.web.console.template_filters import page_url
from postroom.web.console.writes import StreamingWriter, check_csrf_token
from postroom.web.error_responses import HTTP_STATUS
from postroom.web.files.request_body import FormUpload
from postroom.web.files.upload_urls import MAX_CONCURRENT_UPLOADS
from postroom.wiring import Program

PATH = "/upload"

router = console_router()
_threads = CapacityLimiter(MAX_CONCURRENT_UPLOADS)  # a separate pool, so that slow uploads block no other route


@router.get(PATH)
def show_form(request: Request, viewer: Viewer, program: ProgramDependency) -> Response:
    if not viewer.has_scope(Scope.UPLOAD):
        raise MissingScope(Scope.UPLOAD)
    return _page(request, program)


@router.post(PATH)
async def upload(request: Request, caller: StreamingWriter, program: ProgramDependency) -> Response:
    """It has no file parameter, because FastAPI would then read the body before it checks the caller."""

    def check_and_add() -> Attachment:
        form = FormUpload(request)
        check_csrf_token(request, form.field_before_file("csrf"))
        return program.uploads.add(caller, form)

    try:
        added = await to_thread.run_sync(check_and_add, limiter=_threads)
    except (InvalidArgument, TooLarge) as error:
        return _page(request, program, error)
    return redirect_with_notice(request, page_url(added.id), "The file is uploaded.")


def _page(request: Request, program: Program, problem: PostroomError | None = None) -> Response:
    status = HTTP_STATUS[problem.code] if problem else 200
    limits = {"max_mb": program.settings.max_upload_mb, "kept_days": program.settings.upload_days}
    return render(request, "settings/upload.html", status, problem=problem, **limits)
