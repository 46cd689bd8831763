"""Who may read the page. Other addresses than loopback are only parsed, never bound."""

import socket
import ssl

import pytest

from crbtrack.errors import InputError
from crbtrack.serving.access import Access
from crbtrack.serving.server import MOST_CONNECTIONS
from live.servers import certificate
from serving.visitor import TOKEN, Visitor, at, step

DATA = ["/api/site", "/api/state", "/api/events", "/api/picture?tag=ann", "/metrics"]
ANN = step(0, [at("ann", 8, 2)], [("ground", "ann", (10, 10, 50, 100), "tracked")])


@pytest.mark.parametrize(
    ("listen", "place"),
    [
        (None, ("127.0.0.1", 8765)),
        ("81", ("127.0.0.1", 81)),
        ("LocalHost:82", ("127.0.0.1", 82)),
        ("[::1]", ("::1", 8765)),
    ],
)
def test_loopback_is_the_default_and_needs_no_token(listen, place):
    access = Access.of(listen, {})
    assert (access.host, access.port) == place


@pytest.mark.parametrize("listen", ["0.0.0.0:80", "[::]:80", "192.0.2.1", "0:80", "127.0.0.1.example"])
def test_any_other_address_needs_a_token(listen):
    with pytest.raises(InputError, match=r"needs a token.*CRBTRACK_SERVE_TOKEN"):
        Access.of(listen, {"CRBTRACK_SERVE_TOKEN": " "})
    assert TOKEN not in repr(Access.of(listen, {"CRBTRACK_SERVE_TOKEN": TOKEN}))


@pytest.mark.parametrize(
    ("listen", "environment", "cause"),
    [
        ("70000", {}, "--listen takes"),
        (":80", {}, "--listen takes"),
        (None, {"CRBTRACK_SERVE_TOKEN": "s3cr"}, "at least 16"),
        (None, {"CRBTRACK_SERVE_NAMES": "track.example"}, "needs a token"),
        (None, {"CRBTRACK_SERVE_NAMES": "*", "CRBTRACK_SERVE_TOKEN": TOKEN}, "takes host names"),
    ],
)
def test_bad_settings_are_refused(listen, environment, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Access.of(listen, environment)
    assert "s3cr" not in str(refusal.value)


def test_on_every_interface_it_answers_to_the_address_that_was_called_and_to_no_other():
    access = Access.of("0.0.0.0", {"CRBTRACK_SERVE_TOKEN": TOKEN})
    for host, is_own in [("192.0.2.1:8765", True), (socket.gethostname(), True), ("192.0.2.2:8765", False)]:
        assert (access.refusal({"host": host}, "192.0.2.1") is None) == is_own


def test_nothing_of_the_site_is_given_without_the_token(serve, caplog):
    caplog.set_level("DEBUG")
    board, visitor = serve(token=TOKEN, names="Track.example")
    board.post(ANN)
    for path in ["/", *DATA]:
        assert visitor.get(path, authorization=f"Bearer {TOKEN}", host="track.example").status == 200
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
            answer = visitor.get(path, authorization=wrong)
            assert answer.status == 401 and b"ground-" not in answer.body
    assert visitor.get(f"/api/state?token={TOKEN}").status == visitor.get("/api/plan/0").status == 401
    assert TOKEN not in caplog.text


def test_other_sites_and_writing_are_refused(serve):
    board, visitor = serve()
    board.post(ANN)
    own = f"127.0.0.1:{visitor.port}"
    foreign = [
        {"host": host} for host in ("other.example", "localhost.example", "", "127.0.0.1@other.example")
    ]
    foreign += [{"origin": origin} for origin in ("http://other.example", "null", "http://127.0.0.1:1")]
    foreign += [{"sec_fetch_site": "same-site", "sec_fetch_dest": "image"}]
    for path in ["/", "/page.js", *DATA]:
        assert {visitor.get(path, **headers).status for headers in foreign} == {403}
        assert {visitor.get(path, method).status for method in ("POST", "PUT", "DELETE", "OPTIONS")} == {405}
        answer = visitor.get(path, origin=f"http://{own}")
        assert answer.status == 200 and answer.headers["cache-control"] == "no-store"
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    assert visitor.get("/", host="localhost:9000").status == 200  # the far end of a tunnel
    assert visitor.get("/", sec_fetch_site="cross-site", sec_fetch_dest="document").status == 200  # a link
    assert {visitor.get(path).status for path in ("/../app.py", "/api/plan/9", "/api/picture")} == {404}


def test_tls(serve, tmp_path):
    authority, pem = certificate(tmp_path)
    address = serve(cert=str(pem))[1].address
    assert address.startswith("https://")
    assert (
        Visitor(address, ssl.create_default_context(cafile=authority)).json("state")["status"] == "starting"
    )
    pem.write_text("not one")
    with pytest.raises(InputError, match="not a certificate and its key"):
        serve(cert=str(pem))


def test_stalled_browsers_shut_nobody_out_and_do_not_hold_up_the_end(serve):
    board, visitor = serve()
    board.post(ANN)
    stalled = []
    for _ in range(MOST_CONNECTIONS + 1):
        stalled.append(socket.create_connection(("127.0.0.1", visitor.port), timeout=90))
        stalled[-1].sendall(b"GET /api/state HT")
    assert visitor.json("state")["tags"][0]["id"] == "ann"
    serve.stop()
    for link in stalled:
        with link, pytest.raises(ConnectionError):
            link.sendall(b"TP/1.1\r\nHost: localhost\r\n\r\n")
            raise ConnectionResetError if link.recv(1) == b"" else AssertionError
