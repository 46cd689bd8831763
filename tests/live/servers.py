"""Real servers for the tests, each started here on loopback, and a `crbtrack` process to run against them."""

import getpass
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from crbtrack.io.video import Video
from crbtrack.opencv import cv2

USER, PASSWORD = "ann", "s3cr:et@/#x"
LOGIN = f"{USER}:{quote(PASSWORD, safe='')}@"
SECRET = "s3cr"  # in every spelling of the password
PATIENCE_S = 90  # only a failing test waits this long
SYSTEM_PYTHON = "/usr/bin/python3"


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or pytest.skip(f"needs the {name} program")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, what="it"):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Server:
    """A program that listens on a port of ours, and can be stopped and started again."""

    def __init__(self, command, port, probe=True):
        self.command, self.port, self._probe, self._process = (
            [str(part) for part in command],
            port,
            probe,
            None,
        )

    def start(self):
        self._process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if self._probe:
            until(self._listens, self.command[0])
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, f"{self.command[0]} has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def certificate(folder, name="IP:127.0.0.1"):
    """A self-signed certificate's file, and one that has its key too."""
    folder.mkdir(exist_ok=True)
    cert, key, both = folder / "cert.pem", folder / "key.pem", folder / "both.pem"
    command = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:prime256v1",
    ]
    command += [
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        f"subjectAltName={name}",
        "-keyout",
        key,
        "-out",
        cert,
    ]
    subprocess.run(command, check=True, capture_output=True)
    both.write_text(cert.read_text() + key.read_text())
    return cert, both


def home_made_authority(folder):
    """As mosquitto-tls(7) has it: no key usage, and the host only as the common name."""

    def openssl(arguments):
        subprocess.run([program("openssl"), *arguments.split()], cwd=folder, check=True, capture_output=True)

    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    openssl(f"req -new -x509 -extensions v3_ca {new_key} -subj /CN=Home -keyout ca.key -out ca.crt")
    openssl(f"req -new {new_key} -subj /CN=localhost -keyout server.key -out server.csr")
    openssl("x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt")
    (folder / "both.pem").write_text(
        (folder / "server.crt").read_text() + (folder / "server.key").read_text()
    )
    return folder / "ca.crt", folder / "both.pem"


def mosquitto(folder, pem=None, client_ca=None):
    pytest.importorskip("paho.mqtt")
    port, passwords, settings = free_port(), folder / "passwords", folder / "mosquitto.conf"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, USER, PASSWORD], check=True)
    lines = [f"user {getpass.getuser()}", f"password_file {passwords}", f"listener {port} 127.0.0.1"]
    lines += [f"certfile {pem}", f"keyfile {pem}"] if pem else []
    lines += [f"cafile {client_ca}", "require_certificate true"] if client_ca else []
    settings.write_text("\n".join(lines) + "\n")
    return Server([program("mosquitto"), "-c", settings], port)


def ffmpeg(video, container="mpegts", *options):
    """H.264 over HTTP, in real time, for one client."""
    port = free_port()
    command = [program("ffmpeg"), "-re", "-stream_loop", "-1", "-i", video, "-c", "copy", *options]
    command += ["-f", container]
    return Server([*command, "-flush_packets", "1", "-listen", "1", f"http://127.0.0.1:{port}"], port, False)


def rtsp(video, pem=None):
    check = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run([SYSTEM_PYTHON, "-c", check]).returncode:
        pytest.skip("needs Debian's python3-gi, gir1.2-gst-rtsp-server-1.0 and gstreamer1.0-plugins-good")
    port, script = free_port(), Path(__file__).with_name("rtsp_server.py")
    return Server([SYSTEM_PYTHON, script, video, port, USER, PASSWORD, *([pem] if pem else [])], port)


def https(video, pem, playlist=False):
    """A camera that sends a few JPEG images, as Motion JPEG, to a client that has the password."""
    jpeg = cv2.imencode(".jpg", next(iter(Video(video))).image)[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = (
                self.headers["Authorization"] == f"Basic {b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"
            )
            self.send_response_only(200 if known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", "audio/mpegurl" if playlist else "multipart/x-mixed-replace")
            self.end_headers()
            self.wfile.write(known * (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n" if playlist else part * 30))

    server, context = HTTPServer(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    handle = SimpleNamespace(port=server.server_port, stop=lambda: (server.shutdown(), server.server_close()))
    handle.start = lambda: handle
    return handle


class Client:
    """Another user of the broker. It keeps all that is published under crbtrack/."""

    def __init__(self, port, ca_file=None):
        import paho.mqtt.client as mqtt

        self.messages, self._ready = [], threading.Event()
        self._client = client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.username_pw_set(USER, PASSWORD)
        if ca_file:
            client.tls_set(str(ca_file))
        client.reconnect_delay_set(0.1, 0.1)
        client.on_connect = lambda *_: client.subscribe("crbtrack/#")
        client.on_subscribe = lambda *_: self._ready.set()
        client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload))
        client.connect("127.0.0.1", port)
        client.loop_start()
        until(self._ready.is_set, "the broker")

    def status(self):
        return [payload for topic, payload in list(self.messages) if topic == "crbtrack/status"]

    def send(self, topic, content, retain=False):
        self._client.publish(
            topic, content if isinstance(content, bytes) else json.dumps(content), retain=retain
        )

    def on(self, topic):
        return [json.loads(payload) for name, payload in list(self.messages) if name == topic]

    def stop(self):
        self._client.disconnect()
        self._client.loop_stop()


class Command:
    """`crbtrack` in a process of its own, so that signals, pipes and C libraries' output are real."""

    def __init__(self, folder, *arguments, environment=None, prelude=""):
        self._out, self._err = folder / "stdout.log", folder / "stderr.log"
        code = f"{prelude}\nfrom crbtrack.cli.main import main; main()"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-c", code, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=os.environ | (environment or {}),
                bufsize=0,
            )

    @property
    def err(self):
        return self._err.read_text()

    @property
    def lines(self):
        return [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]

    def write(self, text):
        self.process.stdin.write(text.encode())

    def wait_for(self, condition, meanwhile=lambda: None):
        def reached():
            assert self.process.poll() is None, self.err
            meanwhile()
            return condition in self.err if isinstance(condition, str) else condition()

        until(reached, condition)

    def end(self, number=signal.SIGINT):
        if number:
            self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
