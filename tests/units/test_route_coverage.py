"""The plugin in support/routes.py fails what it should."""

import subprocess
import sys

import pytest
from support.places import ROOT

TEST = """
import pytest
from support.routes import record_call

@pytest.mark.effect_of("POST /api/lab/restart")
def test_it():
    record_call("POST", "/api/lab/restart", {status})
    {afterwards}
"""


@pytest.mark.parametrize(
    ("status", "afterwards", "complaint"),
    [
        (409, "assert len('a')", "No assertion followed"),
        (204, "pass", "No assertion followed"),
        (204, "assert len('a')", "No passing test is marked `effect_of` for: DELETE /api/"),
    ],
)
def test_a_suite_that_leaves_a_route_unproven_fails(tmp_path, status, afterwards, complaint):
    (tmp_path / "test_it.py").write_text(TEST.format(status=status, afterwards=afterwards))
    (tmp_path / "pytest.ini").write_text(
        f"[pytest]\npythonpath = {ROOT / 'tests'}\naddopts = -p support.routes\n"
        "enable_assertion_pass_hook = true"
    )
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 1 and complaint in run.stdout.decode()
