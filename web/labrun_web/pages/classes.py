"""The teachers' pages, and the one on which a learner joins a class."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from labrun_orchestrator.accounts.invitations import Invitations
from labrun_orchestrator.admin.queries import Page, Paging
from labrun_orchestrator.courses.catalogue import Catalogue
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.learning.work import Workbook, is_correct
from labrun_orchestrator.runs.runs import Runs
from labrun_orchestrator.settings import Settings
from labrun_orchestrator.teaching.board import Boards, ranked
from labrun_orchestrator.teaching.classes import Classes, normal_code
from markupsafe import Markup
from starlette.responses import HTMLResponse, RedirectResponse, Response

from labrun_web.api.classes import OwnClass
from labrun_web.injection import Inject
from labrun_web.live.output_renderer import OutputRenderer
from labrun_web.responses.rendering import render
from labrun_web.security.identity import Address, Teacher, Visitor

router = APIRouter()


class BoardQuery(Paging):
    """A page of a board, for a lesson and perhaps one group."""

    lesson: str = ""
    group: str = ""


@router.get("/join")
def join(
    request: Request,
    account: Visitor,
    invitations: Inject[Invitations],
    classes: Inject[Classes],
    address: Address,
    code: str = "",
) -> Response:
    # A class's code is an invitation too.
    if account is None and invitations.is_valid(invitation := normal_code(code), address):
        onward = {"next": f"/join?{urlencode({'code': code})}", "invitation": invitation}
        return RedirectResponse(f"/signup?{urlencode(onward)}", 303)
    found = classes.find(account.id, code) if account and code else None
    if found is None:
        return render(request, "classes/code.html", status=400 if code else 200, typed=code)
    classroom, teacher = found
    return render(
        request,
        "classes/join.html",
        classroom=classroom,
        teacher=teacher,
        course=classes.course_of(classroom),
        published=classes.is_published(classroom),
    )


@router.get("/classes")
def classes_page(
    teacher: Teacher, request: Request, classes: Inject[Classes], catalogue: Inject[Catalogue]
) -> HTMLResponse:
    taught, courses = classes.taught_by(teacher.id), catalogue.courses(teacher)
    return render(request, "classes/classes.html", taught=taught, courses=courses)


@router.get("/classes/{class_id}")
def board(
    classroom: OwnClass,
    request: Request,
    classes: Inject[Classes],
    boards: Inject[Boards],
    settings: Inject[Settings],
    wanted: Annotated[BoardQuery, Query()],
) -> Response:
    """One page of learners, since the browser fetches it again and again."""
    is_known = wanted.lesson in classes.course_of(classroom).lessons
    shown = boards.lesson_of(classroom, wanted.lesson if is_known else "")
    if not is_known:  # Named in the address, so that the board does not switch as it refreshes.
        return RedirectResponse(f"/classes/{classroom.id}?{urlencode({'lesson': shown.id})}", 303)
    stuck = boards.troubles(classroom, shown)
    members = ranked(classes.members(classroom), stuck)
    in_group = {one for each in stuck.groups if each.id == wanted.group for one in each.learners}
    found = [
        (member, email)
        for member, email in members
        if wanted.search.strip().casefold() in f"{member.name} {email}".casefold()
        and (not wanted.group or member.account_id in in_group)
    ]
    rows = found[(wanted.page - 1) * wanted.size :][: wanted.size]
    return render(
        request,
        "classes/board.html",
        classroom=classroom,
        lesson=shown,
        published=classes.is_published(classroom),
        wanted=wanted,
        found=Page(boards.rows(shown, rows, stuck), len(found)),
        groups=stuck.groups,
        names={member.account_id: member.name for member, _ in members},
        ready=classes.ready_labs(classroom),
        link=f"{settings.url}/join?code={classroom.code}",
    )


@router.get("/classes/{class_id}/learners/{account_id}")
def learner(
    classroom: OwnClass,
    account_id: str,
    request: Request,
    boards: Inject[Boards],
    classes: Inject[Classes],
    runs: Inject[Runs],
    workbook: Inject[Workbook],
    lesson: str = "",
) -> HTMLResponse:
    shown = boards.lesson_of(classroom, lesson)
    members = {member.account_id: member for member, _ in classes.members(classroom)}
    if account_id not in members:
        raise NotFound
    latest, renderer = runs.latest_in(account_id, shown.id), OutputRenderer()
    answers = {each.key: each for each in workbook.of(account_id, shown.id)}
    return render(
        request,
        "classes/learner.html",
        classroom=classroom,
        lesson=shown,
        member=members[account_id],
        progress=boards.progress_of(members[account_id], shown),
        runs={run.block: (run, Markup(renderer.run(run))) for run in latest},
        answers=[
            (number, answers[blank.id].text, is_correct(shown, answers[blank.id]))
            for number, blank in enumerate(shown.content.blanks, 1)
            if blank.id in answers
        ],
    )
