import contextlib


@contextlib.contextmanager
def signup_policy(admin, **wanted):
    """Limits sign-up for a while, on a site that other tests expect to be open."""
    admin.ok("PUT", "/api/admin/signup", wanted)
    try:
        yield
    finally:
        admin.ok("PUT", "/api/admin/signup", {"mode": "open"})
