"""The pages that show where a class stands."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request
from labrun_orchestrator.admin.queries import Page, Paging
from labrun_orchestrator.courses.standing import is_open
from labrun_orchestrator.learning.work import Workbook, is_correct
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.teaching.board import Boards, ranked
from labrun_orchestrator.teaching.classes import Classes
from labrun_orchestrator.teaching.members import Members
from labrun_orchestrator.teaching.overview import Overviews
from labrun_orchestrator.teaching.rosters import Rosters
from labrun_orchestrator.teaching.schedules import Schedules
from labrun_orchestrator.teaching.warming import Warming
from markupsafe import Markup
from starlette.responses import HTMLResponse, RedirectResponse, Response

from labrun_web.api.class_access import StaffedClass
from labrun_web.injection import Inject
from labrun_web.live.output_renderer import OutputRenderer
from labrun_web.pages.class_frame import ClassPage
from labrun_web.security.identity import Learner

router = APIRouter(prefix="/classes/{class_id}")


class BoardQuery(Paging):
    """A page of a board, for a lesson and perhaps one group."""

    lesson: str = ""
    group: str = ""


def _to_a_lesson(
    request: Request,
    classroom: StaffedClass,
    classes: Inject[Classes],
    boards: Inject[Boards],
) -> Response | None:
    """Names the lesson in the address, so that a page does not switch as it refreshes."""
    if request.query_params.get("lesson") in classes.course_of(classroom).lessons:
        return None
    query = urlencode({"lesson": boards.lesson_of(classroom, "").id})
    return RedirectResponse(f"{request.url.path}?{query}", 303)


ToALesson = Annotated[Response | None, Depends(_to_a_lesson)]


@router.get("")
def board(
    classroom: StaffedClass,
    page: ClassPage,
    redirect: ToALesson,
    boards: Inject[Boards],
    members: Inject[Members],
    warming: Inject[Warming],
    schedules: Inject[Schedules],
    settings: Inject[Settings],
    wanted: Annotated[BoardQuery, Query()],
) -> Response:
    """One page of learners, since the browser fetches it again and again."""
    if redirect:
        return redirect
    shown = boards.lesson_of(classroom, wanted.lesson)
    stuck = boards.troubles(classroom, shown)
    people = ranked(members.of(classroom), stuck)
    in_group = {one for each in stuck.groups if each.id == wanted.group for one in each.learners}
    found = wanted.page_of(
        [
            person
            for person in people
            if wanted.finds(person.name, person.email, person.student_number)
            and (not wanted.group or person.id in in_group)
        ]
    )
    opens_at = schedules.times(classroom, shown.course)[shown.id]
    return page(
        "board",
        lesson=shown,
        wanted=wanted,
        found=Page(boards.rows(shown, found.items, stuck), found.total),
        groups=stuck.groups,
        names={person.id: person.label for person in people},
        ready=warming.ready_labs(classroom),
        is_closed=not is_open(opens_at),
        minutes_ahead=warming.minutes_ahead(classroom),
        link=f"{settings.url}/join?code={classroom.code}",
    )


@router.get("/projector")
def projector(
    classroom: StaffedClass,
    page: ClassPage,
    redirect: ToALesson,
    boards: Inject[Boards],
    members: Inject[Members],
    lesson: str = "",
) -> Response:
    """Has only counts. Even an error's text may tell whose it is."""
    if redirect:
        return redirect
    shown = boards.lesson_of(classroom, lesson)
    counts, size = boards.counts(classroom, shown), len(members.of(classroom))
    return page("projector", lesson=shown, counts=counts, size=size)


@router.get("/overview")
def overview(
    classroom: StaffedClass,
    page: ClassPage,
    overviews: Inject[Overviews],
    wanted: Annotated[Paging, Query()],
) -> HTMLResponse:
    figures = overviews.of(classroom)
    found = wanted.page_of([each for each in figures.learners if wanted.finds(each.name)])
    return page("overview", overview=figures, wanted=wanted, found=found)


@router.get("/learners/{account_id}")
def learner(
    viewer: Learner,
    classroom: StaffedClass,
    account_id: str,
    page: ClassPage,
    boards: Inject[Boards],
    members: Inject[Members],
    rosters: Inject[Rosters],
    runs: Inject[Runs],
    workbook: Inject[Workbook],
    lesson: str = "",
) -> HTMLResponse:
    shown, person = boards.lesson_of(classroom, lesson), members.get(classroom, account_id)
    latest, renderer = runs.latest_in(account_id, shown.id), OutputRenderer()
    answers = {each.key: each for each in workbook.of(account_id, shown.id)}
    return page(
        "learner",
        lesson=shown,
        person=person,
        expected=[row for row in rosters.of(classroom, viewer) if row.state == "not_joined"],
        progress=boards.progress_of(account_id, shown),
        runs={run.block: (run, Markup(renderer.run(run))) for run in latest},
        answers=[
            (number, answers[blank.id].text, is_correct(shown, answers[blank.id]))
            for number, blank in enumerate(shown.content.blanks, 1)
            if blank.id in answers
        ],
    )
