import pytest
from support.learner import Page
from support.places import FIRST, eventually

LEAVES_FULL_SCREEN = "\x1b[?1049l"


def program(learner):
    return learner.ok("GET", "/api/lab/terminal", lesson=FIRST)["program"]


def free(learner):
    learner.ok("POST", "/api/lab/terminal/free", {"lesson": FIRST})


@pytest.mark.effect_of("GET /api/lab/terminal", "POST /api/lab/terminal/free")
def test_an_editor_that_is_ended_saves_its_text_and_leaves_its_screen(learner):
    with learner.page() as page:
        page.type("kept=1; nano note\n")
        page.shows("GNU nano")
        page.type("unsaved Z")
        page.shows("Z")
        for _ in range(2):
            free(learner)
        assert learner.sh("cat note.save; echo $kept") == "unsaved Z\n1\n"
        assert LEAVES_FULL_SCREEN in page.shows("cat note.save")
        assert program(learner) is None
        page.type("less numbers.csv\n")
        assert eventually(lambda: program(learner) == "less")


def test_stop_lets_an_editor_save_too(learner):
    with learner.page() as page:
        run_id = learner.start("nano note")
        page.shows("GNU nano")
        page.type("unsaved Z")
        page.shows("Z")
        free(learner)
        assert learner.look(run_id)["status"] == "running", "a run is ended only by its Stop"
        assert learner.stop(run_id)["status"] == "stopped"
    assert learner.sh("cat note.save") == "unsaved Z\n"


def test_a_full_screen_program_that_must_be_killed_leaves_its_screen(learner):
    with learner.page() as page:
        page.type("""sh -c 'trap "" INT TERM; printf "\\033[?1049h%s" $((6 * 7)); sleep 999'\n""")
        page.shows("42")
        free(learner)
        learner.sh("echo next")
        assert LEAVES_FULL_SCREEN in page.shows("echo next")


def test_the_terminal_has_the_size_of_the_page_in_use(learner):
    def size_seen_from(page):
        page.type("echo size$((1+1))=$(stty size | tr ' ' x).\n")
        page.shows("size2=")
        return page.shows(".")

    with learner.page() as laptop:
        laptop.resize(50, 120)
        assert size_seen_from(laptop) == "50x120."
        with learner.page() as phone:
            phone.resize(10, 40)
            phone.hears(lambda message: message["type"] == "terminal")
            assert size_seen_from(laptop) == "50x120."
            phone.type("echo phone=$(stty size)\n")
            laptop.shows("phone=10 40")
        eventually(lambda: learner.sh("stty size") == "50 120\n")


def test_keys_typed_into_a_stopped_lab_arrive_and_wait_for_enter(learner):
    learner.sh("true")
    learner.stop_lab()
    with learner.socket() as socket:
        page = Page(socket)
        page.type("echo $((6 ")
        page.type("* 7))\n")
        learner.ok("POST", "/api/lab/start")
        page.shows("7))")
        page.type("twice\n")
        assert page.shows("42 twice")
