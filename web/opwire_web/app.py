"""The dashboard as an application, alone or beside the API."""

from collections.abc import Callable
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from opwire_diffcheck.store import Store, StoreError
from opwire_web import pages
from opwire_web.site import Site


def create_dashboard(
    store: Store, api_docs: str | None = None, is_checking: Callable[[], bool] = lambda: False
) -> FastAPI:
    """`is_checking` says whether a check is under way that the store may not hold yet."""
    site = Site(store, api_docs, is_checking)
    app = FastAPI(openapi_url=None)
    app.state.site = site
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[("opwire_web", "static")]))

    def error_page(request: Request, error: Exception) -> Response:
        status, detail = HTTPStatus.NOT_FOUND, f"Nothing is at {request.url.path}."
        if isinstance(error, StoreError):
            status, detail = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        elif isinstance(error, pages.MissingError):
            detail = str(error)
        elif isinstance(error, HTTPException) and error.status_code != status:
            return Response(error.detail, error.status_code, error.headers)
        return site.page("error.html", status, detail=detail)

    for kind in (HTTPException, RequestValidationError, pages.MissingError, StoreError):
        app.add_exception_handler(kind, error_page)
    return app


def add_dashboard(api: FastAPI, dashboard: FastAPI) -> None:
    """The dashboard gets only what no route of the API matches, so it costs the API's calls nothing."""
    api_not_found = api.router.default

    async def unmatched(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = scope["type"] == "http" and scope["path"].split("/")[1:2] != ["v1"]
        await (dashboard if is_page else api_not_found)(scope, receive, send)

    api.router.default = unmatched
