"""The address of each page."""

from urllib.parse import quote, urlencode


def runs(page: int = 1) -> str:
    return "/" if page == 1 else f"/?page={page}"


def run(run_id: int, search: str = "") -> str:
    return f"/runs/{run_id}?{urlencode({'q': search})}" if search else f"/runs/{run_id}"


def finding(run_id: int, finding_id: str) -> str:
    return f"/runs/{run_id}/findings/{quote(finding_id, safe='')}"
