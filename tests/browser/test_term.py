import re

import pytest
from playwright.sync_api import expect
from support.browsing import (
    PHONE,
    agree,
    block,
    choose,
    press,
    ready,
    run,
    serious_accessibility_faults,
    sign_up,
    tab,
    terminal,
    wait_for_lab,
    write,
)
from support.learner import new_email
from support.teaching import WEEKS, account_id, as_teacher, publish, zipped


def give(chooser, name, content):
    ready(chooser).set_input_files({"name": name, "mimeType": "", "buffer": content})


def banners(page):
    return page.locator("#ui-banners")


def join(site, tabs, link, email, name):
    page = tabs.open(site.url, link)
    sign_up(page, email)
    page.locator("[name=name]").fill(name)
    press(page, "Join")
    wait_for_lab(page)
    return page


def test_a_teacher_runs_a_term_without_an_administrator(site, tabs, admin, new_learner):
    teacher, rival, assistant, stranger = (new_learner() for _ in range(4))
    for each in (teacher, rival):
        admin.ok("PUT", f"/api/admin/accounts/{account_id(site, each)}/role", {"role": "teacher"})

    desk = tabs.open(site.url, "/", teacher)
    desk.get_by_role("link", name="My courses").first.click()
    give(desk.get_by_label("as a zip file"), "Statistik.zip", zipped(WEEKS))
    desk.get_by_role("button", name="Upload the zip file").dblclick()
    expect(desk.locator(".version")).to_contain_text("NameError", timeout=120_000)
    course_page, course = desk.url, desk.url.rpartition("/")[2]
    press(desk, "Publish")
    desk.get_by_role("link", name="Make a class for it").click()
    desk.locator("[name=name]").fill("Year 9")
    press(desk, "Create class")
    link = desk.locator("#ui-join-link").inner_text()
    class_page = desk.url.partition("?")[0]

    tab(desk, "People")
    emails = [new_email() for _ in range(120)]
    names = ["Müller;Anna", "Müller;Anna", *(f"Größe{n};Kim" for n in range(118))]
    rows = [f"{name};{emails[n]};{7000 + n}" for n, name in enumerate(names)]
    sheet = "\r\n".join(["Klasse 9;;;", ";;;", "Name;Vorname;E-Mail;Matrikelnummer", *rows])
    give(desk.locator("#ui-import [type=file]"), "Liste.csv", sheet.encode("cp1252"))
    expect(desk.locator("#ui-understood")).to_contain_text("New: 120")
    expect(desk.locator("#ui-understood tbody tr").nth(2)).to_contain_text("Kim Größe0")
    expect(desk.locator("#ui-counts")).to_contain_text("Not joined yet: 0")
    press(desk, "Import")
    expect(desk.locator("#ui-counts")).to_contain_text("Not joined yet: 120")

    tab(desk, "Settings")
    desk.locator("#ui-staffing [name=email]").fill(assistant.email)
    press(desk, "Add")
    expect(desk.locator("#ui-staff")).to_contain_text(assistant.email)
    tab(desk, "Lessons")
    desk.get_by_label("Zebras").check()
    press(desk, "Keep closed")
    expect(desk.locator("#ui-schedule .state")).to_have_text(["Open to the class", "Closed"])

    ann, other = (join(site, tabs, link, emails[n], "xX_Batman_Xx") for n in (0, 1))
    assert ann.request.get(f"/lessons/{course}/week3").status == 404
    write(block(ann, 1), "total = 1 + 2  # mine\nprint(totl)")
    run(block(ann, 1), "failed")
    choose(block(other, 1), "add-code")
    other.keyboard.type("half = ")

    desk.goto(course_page)
    desk.locator("#ui-lessons").get_by_role("link", name="Means").click()
    corrected = WEEKS["week1.md"].replace("avarage", "average").replace("1 + 2", "1 + 4")
    write(desk.locator("#ui-source"), corrected.replace("cat apples", "head apples"))
    expect(desk.locator("#ui-preview")).to_contain_text("The average of apples.")
    expect(ann.locator("article")).to_contain_text("avarage")
    press(desk, "Save and publish")
    for page in (ann, other):
        expect(page.locator("article")).to_contain_text("The average of apples.")
        expect(page.locator("article .source")).to_have_text("head apples.csv")
        expect(banners(page)).to_be_empty()
    other.keyboard.type("21")
    expect(other.locator("article .cm-content")).to_have_text([re.compile(r"1 \+ 4"), "half = 21"])
    expect(block(ann, 1)).to_contain_text("# mine")
    expect(block(ann, 1).locator(".outputs")).to_contain_text("NameError")

    press(block(ann, 1), "Ask for help")
    ann.keyboard.type("Why does it <b>fail</b>?")
    ann.reload()
    block(ann, 1).get_by_role("button", name="Raise my hand").dblclick()
    expect(block(ann, 1)).to_contain_text("place 1 in line")
    expect(block(ann, 1).locator(".message")).to_have_count(1)

    helper = tabs.open(site.url, "/", assistant)
    helper.get_by_role("link", name="Year 9").click()
    expect(helper.locator("tbody th")).to_have_text(["Anna Müller (7000)", "Anna Müller (7001)"])
    tab(helper, "Help")
    for words in ("Anna Müller (7000)", "<b>fail</b>", "# mine", "name 'totl' is not defined"):
        expect(helper.locator("#ui-queue")).to_contain_text(words)
    press(helper, "I will help")
    desk.goto(f"{class_page}/help")
    for place in (desk.locator("#ui-queue"), block(ann, 1)):
        expect(place).to_contain_text(f"{assistant.email} is helping")
    helper.locator("[name=text]").fill("A typo:\n```\nprint(total)\n```")
    press(helper, "Send")
    press(banners(ann), "Show")
    expect(block(ann, 1).locator(".from-staff pre")).to_have_text("print(total)")
    expect(banners(ann)).to_be_empty()

    press(helper, "Ask to see it")
    expect(helper.locator("#ui-share-state")).to_have_text("Waiting for them to agree.")
    expect(helper.locator("#ui-view")).to_be_hidden()
    press(banners(ann), "Let them type too")
    expect(terminal(helper)).to_contain_text("$")
    helper.locator(".xterm").click()
    helper.keyboard.type("echo from the $((6 * 7))nd helper; ls\n")
    expect(terminal(ann)).to_contain_text("from the 42nd helper")
    expect(terminal(ann)).to_contain_text("apples.csv")
    expect(terminal(ann)).not_to_contain_text("zebras")
    press(helper.locator("#ui-files"), "apples.csv")
    expect(helper.locator("#ui-files pre")).to_contain_text("boskoop")
    ann.reload()
    expect(banners(ann)).to_contain_text(f"{assistant.email} can see your terminal")
    press(banners(ann), "End it")
    expect(helper.locator("#ui-view")).to_be_hidden()
    question_page = helper.url
    press(helper, "Answered")
    expect(helper.locator("#ui-queue")).to_have_text("No hand is up.")
    expect(helper.locator("#ui-shares")).to_contain_text("watching and typing")

    private = [course_page, f"{course_page}/edit?file=week1.md", class_page, question_page]
    private += [f"{class_page}/people", f"/courses/{course}", f"/lessons/{course}/week1"]
    for person in (rival, stranger, None):
        page = tabs.open(site.url, "/search?q=apples", person)
        expect(page.locator(".hit")).to_have_count(0)
        for path in ["/", "/teaching", "/classes", *private]:
            status = page.goto(path).status
            assert path not in private or status == 404 or "/login" in page.url, path
            assert not re.search("Secret|Means|Year 9|Müller", page.content()), path
    for page in (ann, other):
        page.request.post("/api/lab/stop")


def test_a_folder_is_uploaded_previewed_and_gone_back_from(site, tabs, teacher, tmp_path):
    (folder := tmp_path / "Übungen").mkdir()
    (folder / ".git").mkdir()
    (folder / ".git" / "config").write_text("token")
    page = tabs.open(site.url, "/teaching", teacher)
    for words in ("first", "second"):
        (folder / "Größe.md").write_text(f"# Größe\n\n```python\nprint('{words}')\n```\n")
        page.get_by_label("Or the folder itself").set_input_files(folder)
        press(page, "Upload the folder")
        press(page.locator(".version:has(.primary)"), "Preview as a learner")
        page.locator("#ui-previewing").wait_for()  # The page before has a link of that name too.
        page.get_by_role("link", name="Größe").click()
        wait_for_lab(page)
        expect(run(block(page, 1))).to_have_text(words)
        press(page, "End the preview")
        press(page, "Publish")
        expect(page.locator(".version").first).to_contain_text("Published")
    expect(page.locator("h1")).to_have_text("Übungen")
    press(page, "Go back to this")
    expect(page.locator(".version").last).to_contain_text("Published")
    page.locator(".version").last.get_by_text("More").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the source").click()
    content = download.value.path().read_bytes()
    assert "Größe.md".encode() in content and b".git" not in content


def test_two_editors_of_a_notebook_do_not_overwrite_each_other_unasked(site, tabs, teacher):
    cells = [
        '{"cell_type": "markdown", "metadata": {}, "source": "# Cells"}',
        '{"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": 1, "source": "1"}',
    ]
    notebook = (
        f'{{"nbformat": 4, "nbformat_minor": 4, "metadata": {{}}, "cells": [{", ".join(cells)}]}}'
    )
    course = publish(teacher, {"a.ipynb": notebook})["course"]
    one, two = (tabs.open(site.url, f"/teaching/{course}/edit?file=a.ipynb", teacher) for _ in "12")

    def sources():
        return [each["source"] for each in teacher.blocks(f"{course}/a")]

    for source in ("new = 1", "newer = 2"):
        press(one.locator("#ui-source .block").first, "Add a code cell below")
        one.keyboard.type(source)
        one.keyboard.press("Control+s")
        expect(one.locator("#ui-saving")).to_contain_text("Saved.")
    write(two.locator("#ui-source .block").last, "mine = 3")
    press(two, "Save and publish")
    press(two.locator("#ui-confirm"), "Cancel")
    expect(two.locator("#ui-saving")).to_have_text("Not saved yet")
    assert sources() == ["newer = 2", "new = 1", "1"]
    press(two, "Save and publish")
    agree(two)
    expect(two.locator("#ui-saving")).to_contain_text("Saved.")
    assert sources() == ["mine = 3"]

    teacher.ok("POST", f"/api/courses/{course}/unpublish")
    write(two.locator("#ui-source .block").last, "draft = 4")
    press(two, "Save and publish")
    expect(two.locator("#ui-question")).to_contain_text("no longer published")
    agree(two)
    expect(two.locator("#ui-saving")).to_have_text("Saved")


def test_a_pupil_signs_in_from_a_printed_sheet(site, tabs, term):
    term.send_roster("姓名,学号\n张三,2024001\n")
    page = tabs.open(site.url, f"{term.page}/people", term.teacher)
    page.locator("[name='names[]']").fill("Jörg Weiß\n\n")
    press(page, "Make accounts")
    page.get_by_label("张三").check()
    press(page, "Make accounts for the ticked")
    agree(page)
    expect(page.locator("#ui-counts")).to_contain_text("Joined: 2")
    page.reload()
    expect(page.locator(".slips strong")).to_have_text(["Jörg Weiß", "张三 (2024001)"])
    first = page.locator(".slips .password").first.inner_text()
    page.get_by_label("Jörg Weiß").check()
    press(page, "New passwords for the ticked")
    agree(page)
    expect(page.locator(".slips .password").first).not_to_have_text(first)
    page.emulate_media(media="print")
    expect(page.locator("#ui-people")).to_be_hidden()
    user_name, password = page.locator(".slips > div").first.locator("code").all_inner_texts()

    pupil = tabs.open(site.url, "/login")
    pupil.locator("[name=email]").fill(user_name.title())
    pupil.locator("[name=password]").fill(password)
    press(pupil, "Sign in")
    expect(pupil.locator(".course")).to_contain_text(["Secret Statistics"])


def test_a_term_is_scheduled_in_its_own_zone_archived_and_copied(site, tabs, term):
    page = tabs.open(site.url, f"{term.page}/settings", term.teacher, timezone_id="Asia/Shanghai")
    page.locator("[name=time_zone]").select_option("Europe/Berlin")
    with page.expect_navigation():
        press(page, "Save")
    tab(page, "Lessons")
    page.get_by_label("Zebras").check()
    page.get_by_label("Day and time").fill("2100-01-11T08:15")
    page.keyboard.press("Enter")
    expect(page.locator("#ui-schedule")).to_contain_text("Jan 11, 2100, 08:15")
    assert term.teacher.ok("GET", f"{term.api}/lessons")[1]["opens_at"] == 4103334900
    tab(page, "Settings")
    press(page, "Archive the class")
    expect(page.locator("#ui-class")).to_contain_text("is archived")
    page.locator("#ui-copy [name=name]").fill("Summer")
    page.locator("#ui-copy [name=first_day]").fill("2100-07-05")
    press(page, "Make the copy")
    expect(page.locator("h1")).to_have_text("Summer")
    expect(page.locator("#ui-schedule")).to_contain_text("Jul 5, 2100, 08:15")


def test_an_announcement_and_an_answer_reach_a_learner_in_another_lesson(site, tabs, term):
    ann = term.member()
    asked = term.ask(ann)
    page = tabs.lesson(site.url, term.week3, ann, **PHONE)
    desk = tabs.open(site.url, f"{term.page}/help", term.teacher)
    expect(desk).to_have_title(re.compile(r"^\(1\) "))
    desk.locator("[name=text]").fill("Ten minutes left")
    press(desk, "Announce")
    expect(banners(page)).to_contain_text("Year 9: Ten minutes left")
    press(banners(page), "Dismiss")
    term.teacher.ok("POST", f"{asked['api']}/answers", {"text": "```python\nfixed = 1\n```"})
    banners(page).get_by_role("link", name="Show").click()
    press(block(page, 1), "Make it a cell of my own")
    expect(page.locator(".own .cm-content")).to_have_text("fixed = 1")
    expect(banners(page)).to_be_empty()
    press(block(page, 1), "Take my hand down")
    expect(desk.locator("#ui-queue")).to_have_text("No hand is up.")


@pytest.mark.parametrize("locale", ["de-DE", "zh-CN"])
def test_the_teachers_pages_fit_a_phone_and_are_accessible(site, tabs, term, new_learner, locale):
    term.send_roster("Name,Email\nSomebody Else,else@school.example\n")
    ann = term.member()
    ann.run_block(ann.blocks(term.week1)[0], term.week1)
    asked = term.ask(ann)
    term.teacher.ok("POST", f"{asked['api']}/answers", {"text": "See:\n```\nx\n```"})
    term.teacher.ok("POST", f"{asked['api']}/share")
    term.open(term.week3, 4103334900)
    colleague = {"email": as_teacher(site, new_learner()).email}
    term.teacher.ok("POST", f"/api/courses/{term.course}/authors", colleague)
    tabs_of_class = ("", "/help", "/overview", "/lessons", "/people", "/settings", "/projector")
    paths = [term.page + each for each in (*tabs_of_class, f"/help/{asked['id']}")]
    paths += [f"{term.page}/learners/{ann.id}", "/classes", "/teaching", f"/teaching/{term.course}"]
    paths += [f"/teaching/{term.course}/edit?file=week1.md"]
    desk = tabs.open(site.url, "/", term.teacher, locale=locale, **PHONE)
    lesson = tabs.lesson(site.url, term.week1, ann, locale=locale, **PHONE)
    expect(lesson.locator(".from-staff")).to_be_visible()
    for page, path in [(lesson, None), *((desk, path) for path in paths)]:
        assert path is None or page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        assert serious_accessibility_faults(page) == [], path
