import pytest
from playwright.sync_api import expect
from support.authoring import cell
from support.browsing import (
    agree,
    block,
    choose,
    frame,
    run,
    serious_accessibility_faults,
    sign_up,
    terminal,
    wait_for_lab,
    write,
)
from support.places import CHINESE, FIRST, GERMAN, SECOND, eventually, expected, needs_shared


@pytest.fixture
def page(site, tabs, learner):
    return tabs.lesson(site.url, FIRST, learner)


@needs_shared
def test_a_visitor_reads_without_javascript_in_the_lessons_language(site, tabs):
    page = tabs.open(site.url, f"/lessons/{GERMAN}", java_script_enabled=False)
    for words in ("Mehr in diesem Modul", "nur gezeigt, nicht ausgeführt", "Hinweis"):
        expect(page.locator("main")).to_contain_text(words)
    expect(page.locator("main input, main button")).to_have_count(0)
    expect(page.locator(".table-note")).to_have_count(3)
    page.locator(".top .menu summary").click()
    page.get_by_role("link", name="中文").click()
    expect(page.locator("html")).to_have_attribute("lang", "zh")
    expect(page.locator("h1")).to_have_text("Ausgleichsgerade und kleinste Quadrate")


def test_signing_in_returns_to_the_same_block(site, tabs, learner):
    page = tabs.open(site.url, f"/lessons/{FIRST}")
    anchor = block(page, 4).get_attribute("id")
    block(page, 4).get_by_role("link").click()
    page.locator("main").get_by_role("link", name="Sign in").click()
    page.wait_for_url("**/login?*")
    sign_up(page, learner.email)
    page.wait_for_url(f"**/lessons/{FIRST}#{anchor}")
    expect(block(page, 4)).to_be_in_viewport()


@needs_shared
def test_the_chinese_notebook_fails_as_expected_and_works_once_filled_in(site, tabs, learner):
    page = tabs.lesson(site.url, CHINESE, learner)
    expect(block(page, 1).locator("[data-do=run]")).to_have_text("运行")
    expect(page.locator(".math .katex").first).to_be_visible()
    for number, wanted in enumerate(expected(CHINESE), 1):
        outputs = run(block(page, number), "failed" if wanted["error"] else "succeeded")
        if wanted["error"]:
            expect(outputs.locator(".ansi-red").first).to_be_visible()
            expect(outputs).to_contain_text(wanted["error"])
        else:
            expect(outputs).to_have_js_property("textContent", wanted["text"])
    block(page, 5).locator(".remark a").last.click()
    expect(block(page, 4)).to_be_in_viewport()

    sources = [each["source"] for each in learner.blocks(CHINESE)]
    for number, answer in (
        (3, "model = LinearRegression().fit([[t] for t in times], distances)"),
        (4, "y_pred = model.predict(X_test)"),
        (6, "plt.scatter(times, distances); plt.plot(line_x, line_y); plt.title('拟合直线');"),
    ):
        write(block(page, number), f"{sources[number - 1]}\n{answer}")
    choose(page.locator("#ui-tools"), "restart-run-all")
    expect(block(page, 5)).to_contain_text("测试MAE = 0.442857 cm")
    expect(block(page, 6).locator("img")).not_to_have_js_property("naturalWidth", 0)


def test_the_terminal_is_a_real_one(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    keys = page.keyboard
    page.locator(".xterm").click()
    keys.type("sleep 999\n")
    expect(terminal(page)).to_contain_text("sleep 999")
    page.wait_for_timeout(300)
    keys.press("Control+c")
    expect(terminal(page)).to_contain_text("^C")

    keys.type("nano note\n")
    expect(terminal(page)).to_contain_text("GNU nano")
    page.evaluate("navigator.clipboard.writeText('pasted ')")
    keys.press("Control+v")
    expect(terminal(page)).to_contain_text("pasted")
    # AltGr+Q on a German keyboard.
    at_sign = {
        "type": "keyDown",
        "key": "@",
        "code": "KeyQ",
        "text": "@",
        "windowsVirtualKeyCode": 81,
    }
    devtools = page.context.new_cdp_session(page)
    for event in (at_sign, at_sign | {"type": "keyUp", "text": ""}):
        devtools.send("Input.dispatchKeyEvent", event)
    keys.insert_text("ö温")
    for key in ("Control+x", "y", "Enter"):
        keys.press(key)
    expect(terminal(page)).not_to_contain_text("GNU nano")
    keys.type("clear; cat note; stty size\n")
    expect(terminal(page)).to_contain_text("pasted @ö温")
    page.mouse.dblclick(*(terminal(page).bounding_box()[axis] + 8 for axis in "xy"))
    keys.press("Control+c")
    assert page.evaluate("navigator.clipboard.readText()") == "pasted"

    rows = terminal(page).locator("> div")
    before = rows.count()
    page.set_viewport_size({"width": 1440, "height": 600})
    expect(rows).not_to_have_count(before)
    keys.type("clear; echo rows=$(stty size)\n")
    expect(terminal(page)).to_contain_text(f"rows={rows.count()} ")
    keys.press("Shift+Tab")
    expect(page.locator(".xterm textarea")).not_to_be_focused()


def test_a_reload_keeps_edits_results_and_a_running_cell(page):
    write(block(page, 1), "print('a', flush=True); print(input('Name? ') * 2)")
    run(block(page, 4))
    expect(block(page, 4)).to_contain_text("exit code 0")
    run(block(page, 1), "running")
    expect(block(page, 1).get_by_label("Name?")).to_be_focused()
    page.reload()
    block(page, 1).get_by_label("Name?").fill("b")
    page.keyboard.press("Enter")
    expect(block(page, 1).locator(".outputs")).to_have_js_property(
        "textContent", "a\nName? b\nbb\n"
    )
    expect(block(page, 4)).to_contain_text("Check passed")
    expect(terminal(page)).to_contain_text("wc -l < numbers.csv")
    choose(block(page, 1), "restore")
    agree(page)
    expect(block(page, 1).locator(".cm-content")).to_have_text("base = 20")
    choose(block(page, 1), "history")
    page.get_by_role("button", name="Bring this version back").click()
    expect(block(page, 1).locator(".cm-content")).to_contain_text("input('Name? ')")


def test_a_lost_connection_is_shown_and_mends_and_no_edit_is_lost(page, learner):
    page.context.set_offline(True)
    expect(page.locator("#ui-lab-state")).to_contain_text("Connection lost")
    write(block(page, 1), "print('written offline')")
    expect(page.locator("#ui-saving")).to_have_text("Not saved yet")
    page.context.set_offline(False)
    wait_for_lab(page)
    expect(page.locator("#ui-saving")).to_have_text("Saved")
    assert learner.ok("GET", "/api/work", lesson=FIRST)[0]["text"] == "print('written offline')"


def test_a_page_left_open_does_not_write_into_the_next_learners_account(site, page, new_learner):
    following = new_learner()
    jar = following.cookies.jar
    page.context.add_cookies([{"name": c.name, "value": c.value, "url": site.url} for c in jar])
    write(block(page, 1), "mine = 1")
    expect(page.locator("#ui-saving")).to_have_text("Not saved yet")
    assert following.ok("GET", "/api/work", lesson=FIRST) == []


def test_the_page_stays_usable_in_a_flood(page):
    page.locator(".xterm").click()
    page.keyboard.type("yes\n")
    write(block(page, 1), r"while True: print('1\n' * 9 + '1')")
    expect(run(block(page, 1), "running")).to_contain_text("too much output")
    block(page, 1).locator("[data-do=stop]").click()
    expect(block(page, 1)).to_have_attribute("data-status", "stopped")
    run(block(page, 4), "failed")
    block(page, 4).get_by_role("button", name="Stop that program").click()
    expect(page.locator("#ui-question")).to_contain_text("Stop “yes” in the terminal?")
    agree(page)
    expect(block(page, 4)).to_have_attribute("data-status", "succeeded")


def test_cells_complete_run_by_keyboard_and_can_be_added(page):
    write(block(page, 1), "base_camp = 21")
    page.keyboard.press("Shift+Enter")
    expect(block(page, 1)).to_have_attribute("data-status", "succeeded")
    expect(block(page, 2).locator(".cm-content")).to_be_focused()
    choose(block(page, 1), "add-text")
    page.keyboard.type("My **note**")
    page.keyboard.press("Shift+Enter")
    expect(block(page, 2).locator("strong")).to_have_text("note")
    choose(block(page, 2), "add-code")
    page.keyboard.type("2 * base_c")
    page.keyboard.press("Tab")
    page.get_by_role("option", name="base_camp").click()
    page.keyboard.press("Control+Enter")
    expect(block(page, 3).locator(".outputs")).to_have_text("42")
    page.reload()
    expect(block(page, 2).locator("strong")).to_have_text("note")
    expect(block(page, 3).locator(".outputs")).to_have_text("42")
    choose(block(page, 3), "delete")
    agree(page)
    expect(page.locator(".block.own")).to_have_count(1)


def test_after_a_stop_one_click_runs_the_cells_above(page):
    write(block(page, 2), "def double(x): return 2 * x")
    choose(page.locator("#ui-tools"), "run-all")
    expect(block(page, 3).locator(".outputs")).to_have_text("40")
    expect(page.locator("#ui-progress-text")).to_have_text("3 of 4 done")
    choose(page.locator("#ui-lab"), "stop")
    expect(page.locator("#ui-lab-state")).to_have_text("Lab stopped")
    run(block(page, 3), "failed")
    block(page, 3).get_by_role("button", name="Run the cells above").click()
    expect(block(page, 3).locator(".outputs")).to_have_text("40")


LATE_RUN_NEWS = """
Object.defineProperty(WebSocket.prototype, "onmessage", {
  set(take) {
    this.addEventListener("message", (event) =>
      setTimeout(take, String(event.data).startsWith('{"type":"run"') ? 500 : 0, event));
  },
});
"""


def test_running_all_goes_on_when_a_run_ends_before_its_request_is_answered(page):
    page.add_init_script(LATE_RUN_NEWS)
    page.reload()
    page.route("**/api/runs", lambda route: route.continue_(url=f"{route.request.url}?wait=60"))
    write(block(page, 2), "def double(x): return 2 * x\nprint('defined')")
    choose(page.locator("#ui-tools"), "run-all")
    expect(page.locator("#ui-progress-text")).to_have_text("3 of 4 done")


def test_what_a_lab_displays_never_runs_on_our_origin(page):
    script = "<script>try { parent.hacked = 1 } catch { document.write('walled in') }</script>"
    write(
        block(page, 1),
        "from IPython.display import *\nimport pandas\n"
        "display(HTML('<img src=x onerror=window.hacked=1>'), pandas.DataFrame({'col': [1]}))\n"
        f"display(HTML({script!r}), Math(r'\\frac12'))\n"
        'display(SVG(\'<svg onload="top.hacked=1" xmlns="http://www.w3.org/2000/svg"/>\'))\n'
        "handle = display('old', display_id=True)\n"
        "print('\\x1b[31m<i>red</i>\\x1b[0m 1%\\r2%'); raise ValueError('<b>x</b>')",
    )
    outputs = run(block(page, 1), "failed")
    expect(frame(outputs, 1).locator("body")).to_contain_text("walled in", use_inner_text=True)
    expect(outputs.locator("th").last).to_have_text("0")
    expect(outputs.locator(".katex")).to_be_visible()
    expect(outputs.locator(".output-stdout")).to_have_text("2%")
    expect(outputs).to_contain_text("ValueError: <b>x</b>")
    write(block(page, 2), "handle.update('new')")
    run(block(page, 2))
    expect(outputs.locator("[data-display]")).to_have_text("'new'")
    assert page.evaluate("window.hacked") is None


def test_blanks_are_judged_and_kept(page):
    blank = page.locator(".blank").first
    for answer, verdict in (("0,2", "Not yet"), ("0.160", "Right")):
        blank.locator("input").fill(answer)
        expect(blank).to_have_text(verdict)
    page.reload()
    expect(blank.locator("input")).to_have_value("0.160")
    expect(blank).to_have_text("Right")


def test_files_are_uploaded_opened_downloaded_and_restored(page):
    page.get_by_role("button", name="Files").click()
    rows = page.locator("#ui-file-pane li")
    expect(rows).to_have_count(1)
    upload = {"name": "x.html", "mimeType": "text/html", "buffer": b"<h1>mine</h1>"}
    page.locator("[type=file]").set_input_files(upload)
    page.get_by_role("button", name="x.html").click()
    expect(page.locator("#ui-editor-pane .cm-content")).to_have_text("<h1>mine</h1>")
    page.get_by_role("button", name="Close").click()
    with page.expect_download() as download:
        rows.last.get_by_role("link").click()
    assert download.value.path().read_bytes() == upload["buffer"]
    rows.first.get_by_role("button", name="Delete").click()
    agree(page)
    rows.filter(has_text="deleted").get_by_role("button", name="Restore").click()
    expect(rows.first).to_contain_text("6 byte")


def test_on_a_phone_nothing_overflows_and_the_terminal_opens(site, tabs, learner):
    page = tabs.open(
        site.url, f"/lessons/{SECOND}", learner, viewport={"width": 360, "height": 700}
    )
    expect(run(block(page, 1))).to_have_text("second")
    page.locator("[data-do=toggle]").click()
    expect(terminal(page)).to_contain_text("echo second")
    for path in (f"/lessons/{FIRST}", "/", "/account"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_are_accessible(site, tabs, learner, scheme):
    page = tabs.open(site.url, color_scheme=scheme)
    for path in ("/", "/signup", f"/lessons/{FIRST}"):
        page.goto(path)
        assert serious_accessibility_faults(page) == [], path
    page = tabs.lesson(site.url, FIRST, learner, color_scheme=scheme)
    run(block(page, 3), "failed")
    run(block(page, 4))
    assert serious_accessibility_faults(page) == []
    page.goto("/account")
    assert serious_accessibility_faults(page) == []


def test_a_verdict_is_not_shown_under_code_that_has_changed_since(page):
    solved = "def double(x): return 2 * x"
    write(exercise := block(page, 2), solved)
    run(exercise)
    expect(exercise.get_by_text("Check passed")).to_be_visible()
    write(exercise, "def double(x): return 0")
    expect(page.locator("#ui-saving")).to_have_text("Saved")
    for _ in range(2):
        expect(exercise.get_by_text("Check passed")).to_be_hidden()
        expect(exercise.get_by_text("The code has changed since")).to_be_visible()
        page.reload()
    write(exercise, solved)
    expect(exercise.get_by_text("Check passed")).to_be_visible()


def test_shift_enter_keeps_the_focus_in_view_and_a_traceback_its_last_line(
    site, tabs, learner, author
):
    deep = "def a(n): return b(n)\ndef b(n): return c(n)\n" + "".join(
        f"def {name}(n): return {chr(ord(name) + 1)}(n)\n" for name in "cdefghijklm"
    )
    script = "```bash\nseq 80; python3 -c '1 / 0'\n```\n\n"
    author.publish(cell(f"{deep}a(1)") + "Prose.\n\n" * 40 + script + cell("last = 1"))
    page = tabs.lesson(site.url, author.lesson, learner)
    block(page, 1).locator(".cm-content").click()
    page.keyboard.press("Shift+Enter")
    expect(block(page, 1)).to_have_attribute("data-status", "failed")
    expect(block(page, 2).locator("[data-do=run]")).to_be_focused()
    expect(page.locator(":focus")).to_be_in_viewport()
    run(block(page, 2), "failed")
    at_end = "e => e.scrollTop > 0 && e.scrollTop + e.clientHeight >= e.scrollHeight - 2"
    for _ in range(2):
        for number in (1, 2):
            output = block(page, number).locator(".output-text")
            eventually(lambda output=output: output.evaluate(at_end), 20)
        page.reload()


def test_a_teachers_note_keeps_its_indentation(site, page, learner, admin):
    classroom = admin.ok("POST", "/api/classes", {"course": "basics", "name": "Indented"})
    learner.ok("POST", "/api/classes/join", {"code": classroom["code"], "name": "Ann"})
    to = {
        "block": learner.blocks()[0]["id"],
        "learners": [site.services().directory.get(learner.email).id],
    }
    note = "for x in y:\n    print(x)"
    admin.ok("POST", f"/api/classes/{classroom['id']}/notes", to | {"lesson": FIRST, "text": note})
    assert note in block(page, 1).locator(".note").inner_text()
    admin.ok("DELETE", f"/api/classes/{classroom['id']}")


def test_an_upload_that_cannot_fit_is_not_sent(page, learner):
    learner.sh("fallocate -l $(($(df --output=avail -B1 ~ | tail -1) - 1000000)) ~/large")
    page.get_by_role("button", name="Files").click()
    sent = []
    page.on("request", lambda request: request.method == "PUT" and sent.append(request.url))
    upload = {"name": "film.mp4", "mimeType": "video/mp4", "buffer": bytes(3_000_000)}
    page.locator("[type=file]").set_input_files(upload)
    expect(page.locator("#ui-toast")).to_contain_text("“film.mp4” has 2.9 MB")
    assert sent == []


def test_the_labs_controls_work_twice(page):
    def is_fresh_after(action):
        page.locator(".xterm").click()
        page.keyboard.type("echo old-$((1 + 1))\n")
        expect(terminal(page)).to_contain_text("old-2")
        action()
        expect(terminal(page)).not_to_contain_text("old-2")
        wait_for_lab(page)

    def stop_and_start():
        choose(page.locator("#ui-lab"), "stop")
        page.get_by_role("button", name="Start the lab").dblclick()

    for _ in range(2):
        is_fresh_after(lambda: choose(page.locator("#ui-lab"), "restart"))
        is_fresh_after(stop_and_start)
