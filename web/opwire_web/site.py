"""What every page shares: the store, the templates and the headers."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse

from opwire_diffcheck.store import Store
from opwire_web.views import links, wording

_HEADERS = {
    # Escaping keeps a target's text inert. This is the second line of defence, and bars other hosts.
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Site:
    def __init__(self, store: Store, api_docs: str | None, is_checking: Callable[[], bool]) -> None:
        self.store = store
        self.is_checking = is_checking
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("opwire_web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(api_docs=api_docs, links=links)
        self._templates.filters.update(
            number=wording.number, counted=wording.counted, duration=wording.duration
        )

    def page(self, template: str, status: HTTPStatus = HTTPStatus.OK, **context: Any) -> HTMLResponse:
        html = self._templates.get_template(template).render(context, status=status)
        # A target's text may hold a lone surrogate, which UTF-8 cannot.
        return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)
