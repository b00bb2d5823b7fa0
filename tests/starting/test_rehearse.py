def test_a_rehearsal_plays_the_course_reports_and_leaves_no_account(site, admin):
    report = site.labrun("rehearse", "basics", "--learners", "8").stdout
    assert "8 of 8 learners finished" in report
    assert "Wait for a lab: median" in report
    assert "Fault" not in report and "Fails as written" not in report
    assert admin.ok("GET", "/api/admin/accounts", search="rehearsal") == []


def test_a_rehearsal_ends_early_on_a_host_that_is_short_of_memory(site, admin):
    done = site.labrun(
        "rehearse", "basics", "--learners", "2", check=False, memory_reserve_mb=10**7
    )
    assert (done.returncode, "short of memory" in done.stderr) == (1, True)
    assert admin.ok("GET", "/api/admin/accounts", search="rehearsal") == []
