import subprocess
from pathlib import Path

import pytest
from support.places import LABRUN
from support.servers import Server

pytestmark = pytest.mark.slow

# These would end the session, or shut out the rest of the run.
LEFT_OUT = "^/api/(logout|account/logout-everywhere|account/password|account/delete)$"


@pytest.mark.timeout(900)
def test_schemathesis_finds_no_server_error(tmp_path):
    with Server(tmp_path) as server:
        admin = server.admin()
        admin.sh("true")
        (tmp_path / "schemathesis.toml").write_text("[phases.coverage]\nunexpected-methods = []\n")
        cookie = "; ".join(f"{name}={value}" for name, value in admin.cookies.items())
        done = subprocess.run(
            [
                *(Path(LABRUN).with_name("schemathesis"), "run", f"{server.url}/api/openapi.json"),
                *("--checks=not_a_server_error", "--phases=coverage,fuzzing", "--seed=1"),
                *("--max-examples=10", f"--header=Cookie: {cookie}", "--request-timeout=90"),
                f"--exclude-path-regex={LEFT_OUT}",
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-6000:]
        assert admin.get("/api/account").status_code == 200
        assert '"event": "fault"' not in server.log()
