"""The teachers' pages, and the one on which a learner joins a class."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request
from labrun_orchestrator.errors import NotFound
from labrun_orchestrator.learning.work import is_correct
from labrun_orchestrator.teaching import board as boards
from labrun_orchestrator.teaching.classes import normal_code
from markupsafe import Markup
from starlette.responses import HTMLResponse, RedirectResponse, Response

from labrun_web.api.classes import OwnClass
from labrun_web.painter import Painter
from labrun_web.rendering import render
from labrun_web.site import Teacher, TheCore, Visitor

router = APIRouter()


@router.get("/join")
def join(request: Request, account: Visitor, core: TheCore, code: str = "") -> Response:
    if account is None:
        # A class's code is an invitation too.
        onward = {"next": f"/join?{urlencode({'code': code})}", "invitation": normal_code(code)}
        return RedirectResponse(f"/signup?{urlencode(onward)}", 303)
    if not code:
        return render(request, "classes/code.html")
    classroom, teacher = core.classes.by_code(account.id, code)
    course = core.catalogue.course(classroom.course, signed_in=True)
    return render(request, "classes/join.html", classroom=classroom, teacher=teacher, course=course)


@router.get("/classes")
def classes(teacher: Teacher, request: Request, core: TheCore) -> HTMLResponse:
    taught, courses = core.classes.taught_by(teacher.id), core.catalogue.courses(signed_in=True)
    return render(request, "classes/classes.html", taught=taught, courses=courses)


@router.get("/classes/{class_id}")
def board(classroom: OwnClass, request: Request, core: TheCore, lesson: str = "") -> Response:
    shown = boards.lesson_of(core, classroom, lesson)
    if not lesson:  # Named in the address, so that the board does not switch as it refreshes.
        return RedirectResponse(f"/classes/{classroom.id}?{urlencode({'lesson': shown.id})}", 303)
    return render(
        request,
        "classes/board.html",
        classroom=classroom,
        lesson=shown,
        board=boards.board(core, classroom, shown),
        ready=core.classes.ready_labs(classroom),
        link=f"{core.settings.url}/join?code={classroom.code}",
    )


@router.get("/classes/{class_id}/learners/{account_id}")
def learner(
    classroom: OwnClass, account_id: str, request: Request, core: TheCore, lesson: str = ""
) -> HTMLResponse:
    shown = boards.lesson_of(core, classroom, lesson)
    members = {member.account_id: member for member, _ in core.classes.members(classroom)}
    if account_id not in members:
        raise NotFound
    runs, painter = core.runs.latest_in(account_id, shown.id), Painter()
    answers = {each.key: each for each in core.workbook.of(account_id, shown.id)}
    return render(
        request,
        "classes/learner.html",
        classroom=classroom,
        lesson=shown,
        member=members[account_id],
        runs={run.block: (run, Markup(painter.run(run))) for run in runs},
        answers=[
            (number, answers[blank.id].text, is_correct(shown, answers[blank.id]))
            for number, blank in enumerate(shown.content.blanks, 1)
            if blank.id in answers
        ],
    )
