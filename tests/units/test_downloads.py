"""The worker's way to sources, against a resolver and servers on loopback."""

import asyncio
import contextlib
import socket
import ssl
import threading

import pytest
import uvloop
from labrun_lab import outbound
from labrun_lab.outbound import NotPublic, Outbound, is_public
from labrun_worker.downloads import sources
from labrun_worker.downloads.cache import Cache
from labrun_worker.downloads.messages import Refused, Request
from labrun_worker.downloads.sources import Sources
from labrun_worker.downloads.store import Store
from support.internet import Internet, Page
from support.resolving.sitecustomize import asking

URL = "http://data.example/a"
NAMED = {("data.example", 80), ("data.example", 443), ("mirror.example", 80)}
MB = 1024 * 1024


@pytest.fixture(scope="module")
def whole_internet(tmp_path_factory):
    hosts = ("data.example", "mirror.example", "inside.example")
    with Internet(tmp_path_factory.mktemp("internet"), *hosts) as running:
        yield running


@pytest.fixture
def internet(whole_internet, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", asking(*whole_internet.resolver))
    monkeypatch.setenv("no_proxy", "*")
    whole_internet.pages, whole_internet.asked, whole_internet.lookups = {}, [], []
    whole_internet.connections, whole_internet.is_down = 0, False
    return whole_internet


@pytest.fixture
def new_cache(tmp_path):
    return lambda size=10 * MB: Cache(
        Sources(Outbound(NAMED, "localhost")), Store(tmp_path, size, 0)
    )


async def fetch(cache, url=URL, method="GET", **headers):
    try:
        async with cache.open(
            Request.from_lab(method, url, list(headers.items()), b"")
        ) as response:
            return b"".join([part async for part in response.body])
    except Refused as refusal:
        return refusal.outcome


async def settled():
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


def in_turn(cache, *urls, **options):
    async def all_of_them():
        found = [await fetch(cache, url, **options) for url in urls]
        await settled()
        return found

    return asyncio.run(all_of_them())


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.17.0.1 192.168.1.1 169.254.169.254 100.100.100.200 "  # noqa: SIM905
    "168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 "
    "ff0e::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::a00:1".split(),
)
def test_an_address_that_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800::1", "64:ff9b::5db8:d70e"])
def test_an_address_that_is_public(address):
    assert is_public(address)


@pytest.mark.parametrize(
    "host", ["inside.example", "localhost", "127.0.0.1", "2130706433", "0x7f.1"]
)
def test_a_private_address_is_refused_without_a_connection(internet, new_cache, host):
    port = internet.resolver[1]["80"]
    internet.pages[URL] = Page(status=302, headers={"Location": f"http://{host}:{port}/"})
    assert in_turn(new_cache(), f"http://{host}:{port}/") == ["private"]
    assert internet.connections == 0
    assert in_turn(new_cache(), URL) == ["private"]
    assert internet.connections == 1


def test_naming_an_origin_does_not_open_its_other_ports(internet, new_cache):
    url = f"http://data.example:{internet.resolver[1]['80']}/"
    assert (in_turn(new_cache(), url), internet.connections) == (["private"], 0)


def test_the_address_that_was_checked_is_the_one_that_is_used(internet, new_cache, monkeypatch):
    """The source's address is made to count as public, and the name then moves to another."""
    monkeypatch.setattr(outbound, "is_public", lambda address: address == "127.0.0.1")
    monkeypatch.setattr(outbound, "_is_local", lambda address: False)
    internet.addresses["moving.example"] = ["127.0.0.1", "127.0.0.2"]
    internet.pages["http://moving.example/"] = Page(b"first", headers={"Cache-Control": "no-store"})
    cache = Cache(Sources(Outbound(set(), "site.example")), new_cache()._store)
    assert in_turn(cache, *["http://moving.example/"] * 2) == [b"first", "private"]
    assert (internet.lookups.count("moving.example"), internet.connections) == (2, 1)


def test_our_own_addresses_are_refused_even_if_they_are_public(internet, monkeypatch):
    monkeypatch.setattr(outbound, "is_public", lambda address: True)
    rules = Outbound(set(), "site.example")
    with pytest.raises(NotPublic):  # This machine has that address.
        asyncio.run(rules.addresses("inside.example", 80))
    monkeypatch.setattr(outbound, "_is_local", lambda address: False)
    assert asyncio.run(rules.addresses("inside.example", 80))
    monkeypatch.setitem(internet.addresses, "site.example", ["127.0.0.1"])
    with pytest.raises(NotPublic):  # These rules remember that the name had no address.
        asyncio.run(rules.addresses("site.example", 443))
    for host in ("inside.example", "::ffff:7f00:1"):
        with pytest.raises(NotPublic):
            asyncio.run(Outbound(set(), "site.example").addresses(host, 80))


def test_a_source_that_cannot_prove_its_name_is_not_believed(internet, new_cache):
    internet.pages["https://data.example/"] = Page(b"forged")
    assert (in_turn(new_cache(), "https://data.example/"), internet.asked) == (["unreachable"], [])


def test_redirects_are_followed_and_credentials_stay_behind(internet, new_cache):
    internet.pages = {
        URL: Page(status=301, headers={"Location": "b"}),
        "http://data.example/b": Page(status=307, headers={"Location": "//mirror.example/c"}),
        "http://mirror.example/c": Page(b"moved"),
        "http://data.example/loop": Page(status=302, headers={"Location": "loop"}),
        "http://data.example/file": Page(status=302, headers={"Location": "file:///etc/passwd"}),
    }
    assert in_turn(new_cache(), URL, authorization="key", host="other.example") == [b"moved"]
    assert [each.headers["Authorization"] for each in internet.asked] == ["key", "key", None]
    assert (
        in_turn(new_cache(), "http://data.example/loop", "http://data.example/file")
        == ["unreachable"] * 2
    )


@pytest.mark.parametrize("caching", [{}, {"Cache-Control": "max-age=0"}])
def test_200_who_ask_at_once_cause_one_download(internet, new_cache, caching):
    internet.pages[URL] = Page(body := bytes(range(256)) * 2000, headers=caching)
    agents = ["Python-urllib/3.13", "python-requests/2", "curl/8", "Wget/1"] * 50

    async def everybody(cache):
        return await asyncio.gather(*(fetch(cache, **{"user-agent": each}) for each in agents))

    assert (set(asyncio.run(everybody(new_cache()))), len(internet.asked)) == ({body}, 1)


def test_a_copy_outlasts_a_restart_and_its_sources_outage_and_follows_a_change(internet, new_cache):
    internet.pages[URL] = Page(b"one", headers={"Cache-Control": "no-cache", "ETag": '"1"'})
    assert in_turn(new_cache(), URL, URL) == [b"one"] * 2
    assert [each.headers["If-None-Match"] for each in internet.asked] == [None, '"1"']
    internet.is_down = True
    assert in_turn(new_cache(), URL, f"{URL}2") == [b"one", "unreachable"]
    internet.is_down, internet.pages[URL] = False, Page(b"busy", 503)
    assert in_turn(new_cache(), URL) == [b"one"]
    internet.pages[URL] = Page(b"two", headers={"ETag": '"2"'})
    assert in_turn(new_cache(), URL) == [b"two"]


@pytest.mark.parametrize(
    ("request_headers", "page"),
    [
        ({"authorization": "key"}, Page(b"mine")),
        ({"cookie": "a=b"}, Page(b"mine")),
        ({"x-api-key": "key"}, Page(b"mine")),
        ({}, Page(b"mine", headers={"Cache-Control": "private, max-age=600"})),
        ({}, Page(b"mine", headers={"Cache-Control": "no-store"})),
        ({}, Page(b"mine", 404)),
    ],
)
def test_what_is_never_cached(internet, new_cache, tmp_path, request_headers, page):
    internet.pages[URL] = page
    assert in_turn(new_cache(), URL, URL, **request_headers) == [b"mine"] * 2
    assert (len(internet.asked), list(tmp_path.iterdir())) == (2, [])


def test_a_cookie_goes_only_to_the_one_who_caused_it(internet, new_cache):
    internet.pages[URL] = Page(b"a", headers={"Set-Cookie": "session=1", "ETag": '"1"'})

    async def cookies(cache):
        for _ in range(2):
            async with cache.open(Request.from_lab("GET", URL, [], b"")) as response:
                await anext(response.body)
                yield dict(response.headers).get("set-cookie")

    async def both():
        return [each async for each in cookies(new_cache())]

    assert asyncio.run(both()) == ["session=1", None]


def test_a_download_that_breaks_off_is_not_kept(internet, new_cache, tmp_path):
    internet.pages[URL] = Page(b"half", headers={"Content-Length": 8})
    assert (in_turn(new_cache(), URL), list(tmp_path.iterdir())) == (["unreachable"], [])


def test_one_who_leaves_does_not_end_the_others_download(internet, new_cache):
    go_on = threading.Event()

    def slowly(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na")
        go_on.wait(30)
        return handler.wfile.write(b"b")

    internet.pages[URL] = Page(before=slowly)

    async def one_leaves(cache):
        request, first = Request.from_lab("GET", URL, [], b""), contextlib.AsyncExitStack()
        await first.enter_async_context(cache.open(request))
        async with cache.open(request) as second:
            await first.aclose()
            go_on.set()
            return b"".join([part async for part in second.body])

    assert (asyncio.run(one_leaves(new_cache())), len(internet.asked)) == (b"ab", 1)


def test_the_cache_keeps_to_its_size_and_a_download_to_its_own(
    internet, new_cache, tmp_path, monkeypatch
):
    internet.pages = {f"{URL}{n}": Page(bytes(MB)) for n in range(3)} | {URL: Page(bytes(3 * MB))}
    urls = [f"{URL}{n}" for n in (0, 1, 0, 2, 0, 1)]
    cache = new_cache(2.5 * MB)
    assert [len(in_turn(cache, url)[0]) // MB for url in (*urls, URL)] == [1] * 6 + [3]
    assert [each.url[-1] for each in internet.asked] == ["0", "1", "2", "1", "a"]
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2.5 * MB
    monkeypatch.setattr(sources, "MAX_BYTES", 2 * MB)
    assert in_turn(cache, URL) == ["too_large"]


def test_a_head_or_a_failure_in_front_does_not_multiply_requests(internet, new_cache):
    internet.pages[URL] = Page(b"a")

    async def together(cache, url):
        return await asyncio.gather(
            fetch(cache, url, "HEAD"), *(fetch(cache, url) for _ in range(20))
        )

    assert asyncio.run(together(new_cache(), URL))[1:] == [b"a"] * 20
    internet.is_down = True
    assert asyncio.run(together(new_cache(), f"{URL}2")) == ["unreachable"] * 21
    assert [each.command for each in internet.asked].count("GET") == 2


def test_a_refusal_by_the_source_keeps_the_copy_and_a_withdrawal_does_not(internet, new_cache):
    cache = new_cache()
    for status, during_outage in ((200, b"200"), (403, b"200"), (404, "unreachable")):
        internet.pages[URL] = Page(b"%d" % status, status, {"Cache-Control": "no-cache"})
        internet.is_down = False
        assert in_turn(cache, URL) == [b"%d" % status]
        internet.is_down = True
        assert in_turn(new_cache(), URL) == [during_outage]


def test_a_slow_source_is_not_waited_for_and_renews_the_copy_later(
    internet, new_cache, monkeypatch
):
    monkeypatch.setattr("labrun_worker.downloads.cache._PATIENCE_WITH_A_COPY", 0.01)
    internet.pages[URL] = Page(b"old", headers={"Cache-Control": "no-cache"})
    in_turn(cache := new_cache(), URL)
    go_on = threading.Event()
    internet.pages[URL] = Page(b"new", before=lambda _: not go_on.wait(30))

    async def before_and_after():
        before = await fetch(cache)
        go_on.set()
        await settled()
        return before, await fetch(cache)

    assert (asyncio.run(before_and_after()), len(internet.asked)) == ((b"old", b"new"), 2)


@pytest.mark.parametrize(
    "page",
    [
        Page(b"a", headers={"Content-Type": "application/json"}),
        Page(b"a", headers={"Set-Cookie": "session=1"}),
        Page(before=lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\na")),
    ],
    ids=["an API's answer", "a new session's page", "with no end that can be trusted"],
)
def test_what_is_asked_for_anew(internet, new_cache, page):
    internet.pages[URL] = page
    assert (in_turn(new_cache(), URL, URL), len(internet.asked)) == ([b"a"] * 2, 2)


def test_a_small_cache_fails_no_download(internet, new_cache):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n200000\r\n%b\r\n0\r\n\r\n"
    internet.pages = {f"{URL}{n}": Page(bytes(700_000)) for n in range(2)}
    internet.pages[URL] = Page(before=lambda handler: handler.wfile.write(chunked % bytes(2 * MB)))

    async def together(cache):
        return await asyncio.gather(*(fetch(cache, url) for url in internet.pages))

    assert list(map(len, asyncio.run(together(new_cache(MB))))) == [700_000, 700_000, 2 * MB]


def test_a_source_that_hangs_up_before_a_slow_reader_is_done_loses_nothing(internet, monkeypatch):
    async def read_slowly():
        request, size = Request.from_lab("GET", "https://data.example/big", [], b""), 0
        async with Sources(Outbound(NAMED, "localhost")).open(request) as response:
            async for part in response.body:
                size += len(part)
                await asyncio.sleep(0.002)
        return size

    trusting = ssl.create_default_context(cafile=internet.authority)
    monkeypatch.setattr(sources, "_tls", lambda: trusting)
    internet.pages["https://data.example/big"] = Page(bytes(10 * MB))
    assert uvloop.run(read_slowly()) == 10 * MB  # The worker's loop.


def test_a_source_that_hangs_up_in_the_handshake_is_unreachable():
    async def hang_up(reader, writer):
        await reader.read(MB)
        writer.close()

    async def ask():
        async with await asyncio.start_server(hang_up, "127.0.0.1") as source:
            port = source.sockets[0].getsockname()[1]
            request = Request.from_lab("GET", f"https://127.0.0.1:{port}/a", [], b"")
            async with Sources(Outbound({("127.0.0.1", port)}, "localhost")).open(request):
                pass

    with pytest.raises(Refused) as refusal:
        asyncio.run(ask())
    assert refusal.value.outcome == "unreachable"
