"""Readings from a real mosquitto broker, and results to it."""

import os
import signal
import socket
import ssl

import pytest

from crbtrack.io.live.addresses import BROKER_SCHEMES, Tls, parse_address
from crbtrack.io.live.intake import Intake
from crbtrack.io.live.publishers import MqttResults
from crbtrack.io.live.sources import MqttReadings
from crbtrack.running.live import LiveRun
from live.radio import is_near, values_at
from live.servers import (
    LOGIN,
    PASSWORD,
    SECRET,
    USER,
    Client,
    Command,
    certificate,
    home_made_authority,
    mosquitto,
    until,
)


def test_locating_goes_on_through_a_restart_of_the_broker(hall, site, tmp_path, keep):
    broker = keep(mosquitto(tmp_path)).start()
    client, url = keep(Client(broker.port)), f"mqtt://{LOGIN}127.0.0.1:{broker.port}"
    client.send("crbtrack/readings/old", {"tag": "gone", "values": values_at(site, (1, 1))}, retain=True)
    until(lambda: client.messages)
    folder = tmp_path / "run"
    folder.mkdir()
    options = ["--every", 0.1, "--publish", url, "--publish", "-", "--out", "at.csv", "--record", "rec"]
    run = keep(Command(folder, "locate", hall / "site.toml", url, *options))

    def wait_until_at(xy_m):
        message = {"tag": "a/+#", "values": values_at(site, xy_m)}
        run.wait_for(
            lambda: any(is_near(at, xy_m) for at in client.on("crbtrack/positions/a%2F%2B%23")),
            lambda: client.send("crbtrack/readings/gateway", message),
        )

    wait_until_at((4, 3))
    client.send("crbtrack/readings", b"\xff not JSON")
    run.wait_for("it is not JSON")
    broker.stop()
    run.wait_for("is down")
    written = len(run.lines)
    run.wait_for(lambda: len(run.lines) > written)  # the rest goes on
    broker.start()
    wait_until_at((12, 6))
    assert run.end(signal.SIGTERM) == 0
    assert "is back" in run.err and "1 retained messages" in run.err and "1 unreadable" in run.err
    assert {line["tag"] for line in run.lines} == {"a/+#"}
    assert len((folder / "at.csv").read_text().splitlines()) == 1 + len(run.lines)
    until(lambda: ("crbtrack/status", b"offline") in client.messages)
    assert not [path for path in folder.rglob("*.*") if SECRET in f"{path.name}{path.read_text()}"]


def test_espresense_over_tls_with_the_login_in_the_environment(hall, site, tmp_path, keep):
    cert, pem = certificate(tmp_path)
    broker = keep(mosquitto(tmp_path, pem)).start()
    client, url = keep(Client(broker.port, cert)), f"mqtts://127.0.0.1:{broker.port}/espresense/#"
    login = {"CRBTRACK_MQTT_USERNAME": USER, "CRBTRACK_MQTT_PASSWORD": PASSWORD}
    options = ["--every", 0.1, "--ca-file", cert, "--tag", "irk:*", "--publish", "-"]
    no_opencv = "import sys; sys.modules['cv2'] = None"
    run = keep(
        Command(tmp_path, "locate", hall / "site.toml", url, *options, environment=login, prelude=no_opencv)
    )

    def send():
        client.send("espresense/rooms/a01/status", b"online")
        client.send("espresense/devices/apple:1005:9-26/a01", {"rssi": -60})
        for node, rssi in values_at(site, (10, 3)).items():
            client.send(
                f"espresense/devices/irk:ab12/{node}", {"id": "irk:ab12", "rssi": rssi, "rssi@1m": -59}
            )

    run.wait_for(lambda: any(is_near(at, (10, 3)) for at in run.lines), send)
    assert run.end() == 0
    assert {line["tag"] for line in run.lines} == {"irk:ab12"}
    assert "of other tags" in run.err and "unreadable" not in run.err


@pytest.mark.parametrize(
    ("name", "trusted", "login", "cause"),
    [
        ("IP:127.0.0.1", False, LOGIN, "certificate is not trusted (self-signed"),
        ("DNS:other.invalid", True, LOGIN, "certificate is not trusted (IP address mismatch"),
        ("IP:127.0.0.1", True, f"{USER}:{SECRET}@", "refused the login"),
    ],
)
def test_a_refusal_at_the_start_ends_the_run(cli, hall, tmp_path, keep, name, trusted, login, cause):
    cert, pem = certificate(tmp_path, name)
    url = f"mqtts://{login}127.0.0.1:{keep(mosquitto(tmp_path, pem)).start().port}"
    options = ["--out", tmp_path / "at.csv", "--seconds", 60, *["--ca-file", cert] * trusted]
    status, out, err = cli("locate", hall / "site.toml", url, *options)
    assert status == 2 and cause in err and SECRET not in out + err


def test_a_home_made_authority_is_trusted_for_its_own_host_only(cli, hall, tmp_path, keep, monkeypatch):
    def as_in_python_3_13(make=ssl.create_default_context, **settings):
        context = make(**settings)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    (ca, pem), (other, _) = home_made_authority(tmp_path), certificate(tmp_path / "other")
    port = keep(mosquitto(tmp_path, pem)).start().port

    def publish(host, ca_file):
        options = ["--publish", f"mqtts://{LOGIN}{host}:{port}", "--ca-file", ca_file]
        return cli("locate", hall / "site.toml", hall / "readings.csv", *options)

    assert publish("localhost", ca).status == 0
    assert "the host name that the certificate was made for" in publish("127.0.0.1", ca).err
    assert "the authority that signed it" in publish("localhost", other).err


def test_the_status_is_online_after_a_connection_that_the_broker_still_holds(tmp_path, keep):
    port = keep(mosquitto(tmp_path)).start().port
    client, address = keep(Client(port)), parse_address(f"mqtt://{LOGIN}127.0.0.1:{port}", ("mqtt",), "It")
    with MqttResults(address) as results:
        until(client.status)
        # A copy of the socket keeps the broker's side open, as a network that fails silently does.
        with socket.socket(fileno=os.dup(results._client.socket().fileno())):
            results._client.socket().close()
            until(lambda: client.status().count(b"online") > 1)
        client.send("crbtrack/status", b"offline", retain=True)  # as an earlier run's will
        until(lambda: client.status()[1:] == [b"offline", b"online"] * 2)
    until(lambda: client.status()[5:] == [b"offline"])


def test_a_broker_that_asks_for_a_client_certificate(site, tmp_path, keep):
    (cert, pem), (own_cert, own_pem) = certificate(tmp_path), certificate(tmp_path / "client")
    broker = keep(mosquitto(tmp_path, pem, own_cert)).start()
    address = parse_address(f"mqtts://{LOGIN}127.0.0.1:{broker.port}", BROKER_SCHEMES, "It")
    for client_cert in (None, own_pem):
        source = MqttReadings(address, intake := Intake(site), Tls(cert, client_cert))
        with LiveRun(intake, source):
            until(lambda: source.has_worked or source.outages)  # noqa: B023
        assert source.has_worked == bool(client_cert)


def test_a_recorded_run_publishes_every_position(cli, hall, tmp_path, keep):
    broker = keep(mosquitto(tmp_path)).start()
    client, url = keep(Client(broker.port)), f"mqtt://{LOGIN}127.0.0.1:{broker.port}/crbtrack/hall"
    assert cli("locate", hall / "site.toml", hall / "readings.csv", "--publish", url).status == 0
    until(lambda: ("crbtrack/hall/status", b"offline") in client.messages)
    assert [at["time_s"] for at in client.on("crbtrack/hall/positions/tag1")][-2:] == [1, 2]


def test_a_dead_broker_is_waited_for_live_and_is_an_error_otherwise(cli, hall, tmp_path):
    pytest.importorskip("paho.mqtt")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"mqtt://{LOGIN}127.0.0.1:{deaf.getsockname()[1]}"
        live = cli("locate", hall / "site.toml", url, "--out", tmp_path / "at.csv", "--seconds", 0.1)
        recorded = cli("locate", hall / "site.toml", hall / "readings.csv", "--publish", url)
        loop = cli("locate", hall / "site.toml", f"{url}/#", "--publish", url)
    assert live.status == 0 and "is down: Connection refused" in live.err
    assert recorded.status == 2 and "is not taking messages" in recorded.err
    assert loop.status == 2 and "its own results" in loop.err
    assert SECRET not in live.err + recorded.err + loop.err


def test_one_brokers_password_is_not_sent_to_another(cli, hall, tmp_path, keep, monkeypatch):
    (tmp_path / "other").mkdir()
    first, other = (keep(mosquitto(folder)).start().port for folder in (tmp_path, tmp_path / "other"))
    monkeypatch.setenv("CRBTRACK_MQTT_USERNAME", USER)
    monkeypatch.setenv("CRBTRACK_MQTT_PASSWORD", PASSWORD)
    urls = [f"mqtt://127.0.0.1:{first}", "--publish", f"mqtt://127.0.0.1:{other}"]
    status, _, err = cli("locate", hall / "site.toml", *urls, "--seconds", 60, "--every", 0.1)
    assert status == 2 and f":{other}: it refused the login" in err  # both have the same password
