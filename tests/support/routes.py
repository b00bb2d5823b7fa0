"""A pytest plugin: every API route needs a test that checks what it does.

Such a test is marked `@pytest.mark.effect_of("POST /api/lab/restart", …)`. It fails unless it has
called each of those routes with success, through a `Learner`, and asserted something afterwards.
A run of the whole suite fails if a route is left without such a test.
"""

import functools

import pytest
from labrun_web.app import API_PARTS
from starlette.routing import compile_path
from xdist import is_xdist_worker

_called = set()
_checked = set()
_covered = set()


@functools.cache
def api_routes():
    """Each as `METHOD /path`, with the pattern of its paths."""
    return {
        f"{method} /api{route.path_format}": compile_path(f"/api{route.path}")[0]
        for part in API_PARTS
        for route in part.router.routes
        for method in route.methods
    }


def record_call(method, path, status):
    if 200 <= status < 300:
        routes = (name for name, paths in api_routes().items() if paths.match(path))
        if route := next((name for name in routes if name.startswith(f"{method} ")), None):
            _called.add(route)


def pytest_assertion_pass():
    _checked.update(_called)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _called.clear()
    _checked.clear()
    result = yield
    claimed = {route for mark in item.iter_markers("effect_of") for route in mark.args}
    if unproven := claimed - _checked:
        pytest.fail(f"No assertion followed a successful call of: {', '.join(sorted(unproven))}")
    item.user_properties.append(("effect_of", sorted(claimed)))
    return result


def pytest_runtest_logreport(report):
    """Reports also reach the main process from parallel ones."""
    _covered.update(dict(report.user_properties).get("effect_of", ()))


def pytest_sessionfinish(session, exitstatus):
    whole_suite = not session.config.invocation_params.args and not is_xdist_worker(session)
    if whole_suite and exitstatus == 0 and (missing := api_routes().keys() - _covered):
        session.config.get_terminal_writer().line(
            f"\nNo passing test is marked `effect_of` for: {', '.join(sorted(missing))}", red=True
        )
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
