import json
import os
import secrets
import shutil

import pytest
from labrun_orchestrator.engine import image
from labrun_orchestrator.engine.engine import Engine
from labrun_orchestrator.engine.proxy import proxy_variables
from labrun_orchestrator.errors import SetupError
from labrun_orchestrator.settings import Settings
from support.places import ROOT, fresh_clone


@pytest.fixture
def engine(site):
    return Engine(site.services().installation)


def test_git_checks_out_lf_even_where_it_is_set_to_crlf(tmp_path, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "core.autocrlf", "VALUE_0": "true"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    clone = fresh_clone(tmp_path / "clone")
    for name in ("scripts/setup", "lab_image/labrun_lab/system/bashrc", "docs/images/board.png"):
        assert (clone / name).read_bytes() == (ROOT / name).read_bytes()


def test_a_checkout_with_crlf_builds_a_working_image(engine, tmp_path, monkeypatch):
    context = shutil.copytree(image.CONTEXT, tmp_path / "labrun_lab")
    (context / "unbuilt").write_text(secrets.token_hex())
    for file in filter(os.path.isfile, context.rglob("*")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setattr(image, "CONTEXT", context)
    monkeypatch.setattr(image, "own_tag", image.own_tag.__wrapped__)
    built = image.ensure_image(engine, Settings(), print)
    try:
        scripts = (
            "bash -n /usr/local/lib/*/*/labrun_lab/system/bashrc && docker exec jupyter echo 1"
        )
        said = engine.client.containers.run(
            built, ["sh", "-c", scripts], network_mode="none", remove=True
        )
    finally:
        engine.api.remove_image(built)
    assert said == b"1\n"


@pytest.mark.parametrize(
    ("step", "cause"),
    [("RUN echo no such package; exit 7", "code: 7, after “no such package”"), ("RNU", "RNU")],
)
def test_a_failed_build_names_its_cause(engine, tmp_path, step, cause):
    (tmp_path / "Dockerfile").write_text(f"ARG LAB_IMAGE\nFROM $LAB_IMAGE\n{step}\n")
    with pytest.raises(SetupError, match=cause):
        image.ensure_image(engine, Settings(lab_extension=tmp_path), print)


def test_the_proxy_comes_from_the_environment_or_else_from_dockers_configuration(
    tmp_path, monkeypatch
):
    configured = {"httpProxy": "http://a.example", "httpsProxy": "http://b.example"}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": configured}}))
    monkeypatch.setattr(os, "environ", {"DOCKER_CONFIG": str(tmp_path), "http_proxy": ""})
    os.environ["HTTPS_PROXY"] = "http://c.example"
    found = proxy_variables(None)
    assert (found["http_proxy"], found["https_proxy"]) == ("http://a.example", "http://c.example")
    os.environ["https_proxy"] = "localhost:3128"
    assert "https_proxy" not in proxy_variables(None), "that would be the container itself"
    assert proxy_variables("host")["HTTPS_PROXY"] == "localhost:3128"
