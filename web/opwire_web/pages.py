"""One route for each page: it reads the store, and hands views of the records to a template."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from opwire_diffcheck.reports.report import describe_call
from opwire_diffcheck.store import Run
from opwire_web.site import Site
from opwire_web.views import links
from opwire_web.views.environment import environment_rows
from opwire_web.views.findings import group_findings
from opwire_web.views.health import health_of
from opwire_web.views.matrix import Filter, build_matrix
from opwire_web.views.states import State, state_of_finding
from opwire_web.views.tensors import arguments_of, compare_results, results_of

_RUNS_PER_PAGE = 50

router = APIRouter()


class MissingError(Exception):
    """The address names something that the store does not hold."""


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_site)]


def _run(site: CurrentSite, run_id: int) -> Run:
    if run := site.store.run(run_id):
        return run
    raise MissingError(f"The store has no run {run_id}.")


CurrentRun = Annotated[Run, Depends(_run)]


@router.get("/")
def runs_page(site: CurrentSite, page: Annotated[int, Query(ge=1, le=10**6)] = 1) -> Response:
    runs = site.store.runs(limit=_RUNS_PER_PAGE + 1, offset=(page - 1) * _RUNS_PER_PAGE)
    if not runs and page > 1:
        raise MissingError(f"The list of runs has no page {page}.")
    if not runs:
        return site.page("empty.html", is_checking=site.is_checking())
    return site.page(
        "runs.html",
        runs=[(run, health_of(run)) for run in runs[:_RUNS_PER_PAGE]],
        page=page,
        has_older=len(runs) > _RUNS_PER_PAGE,
    )


@router.get("/runs/latest")
def latest_run(site: CurrentSite) -> Response:
    if runs := site.store.runs(limit=1):
        return RedirectResponse(links.run(runs[0].id))
    return site.page("empty.html", is_checking=site.is_checking())


@router.get("/runs/{run_id}")
def run_page(site: CurrentSite, run: CurrentRun, q: str = "", only: str = "") -> Response:
    # In this order, a run that reads as finished has all its cells, and each cell all its findings.
    cells, findings = site.store.cells(run.id), site.store.findings(run.id)
    chosen = Filter(q, only_failures=only == "failures")
    matrix = build_matrix(cells, findings, chosen)
    return site.page(
        "run.html",
        run=run,
        health=health_of(run),
        op_count=len({cell.op for cell in cells}),
        environment=environment_rows(run.environment),
        filter=chosen,
        matrix=matrix,
        groups=group_findings([finding for finding in findings if finding.op in matrix.ops]),
        State=State,
    )


@router.get("/runs/{run_id}/findings/{finding_id:path}")
def finding_page(site: CurrentSite, run: CurrentRun, finding_id: str) -> Response:
    found = site.store.finding(run.id, finding_id)
    if found is None:
        raise MissingError(f"Run {run.id} has no finding {finding_id}.")
    finding, example = found
    return site.page(
        "finding.html",
        run=run,
        finding=finding,
        state=state_of_finding(finding),
        example=example,
        call=describe_call(finding.op, example),
        arguments=arguments_of(example),
        results=results_of(example),
        comparison=compare_results(example),
        related=group_findings(site.store.findings(run.id, op=finding.op)),
    )
