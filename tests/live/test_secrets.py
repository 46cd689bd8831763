"""An address with a password, given wherever a file is expected. Port 0 could not be connected to."""

import logging
import traceback
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import crbtrack
from crbtrack.io.csi_captures import read_csi
from crbtrack.io.video import read_image
from crbtrack.io.writing import write_table
from crbtrack.reid.storage import load_gallery
from live.servers import SECRET

ADDRESSES = [
    f"rtsp://ann:{SECRET}@127.0.0.1:0/stream",
    f"RTSP://ann:{SECRET}@ {SECRET}/{SECRET}={SECRET}@127.0.0.1:0",
    f"http://127.0.0.1:0/video.cgi?user=ann&password={SECRET}&x=a.jpg",
    f"rtsp://127.0.0.1:0/user=ann_password={SECRET}_channel=1",
]
COMMANDS = """
check SITE --video middle=URL
check SITE --video URL
check SITE --out URL
check SITE URL
check URL
URL
reid link --video middle=URL --tracks middle=MOT --out out
reid link --video middle=VIDEO --tracks middle=MOT --out URL
reid evaluate --gallery URL --query URL
calibrate intrinsics SITE URL --camera middle --chessboard 9x6 --square-m 0.02 --out out
calibrate click URL --out out
calibrate click VIDEO --out URL
calibrate extrinsics SITE URL --camera middle --charuco 7x5 --square-m 0.1 --out out
calibrate import SITE URL --camera middle --out out
calibrate walk SITE READINGS --video middle=URL --out out
calibrate walk SITE READINGS --video middle=VIDEO --max-offset-s URL
simulate SITE --out URL
demo --out URL
track SITE READINGS --vidoe=URL
track SITE READINGS --video middle=VIDEO --fps URL --out out
"""


@pytest.mark.parametrize("command", COMMANDS.strip().splitlines())
def test_no_command_shows_or_stores_a_password(cli, hall, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    files = {
        "SITE": "site.toml",
        "READINGS": "readings.csv",
        "VIDEO": "middle.mp4",
        "MOT": "middle-labels.txt",
    }
    for url in ADDRESSES:
        arguments = command.split()
        for name, value in {"URL": url, **{name: str(hall / file) for name, file in files.items()}}.items():
            arguments = [each.replace(name, value) for each in arguments]
        status, out, err = cli(*arguments)
        assert status == 2 and SECRET not in out + err + str(list(tmp_path.rglob("*")))


@pytest.mark.parametrize("url", [*ADDRESSES, *map(Path, ADDRESSES)])
def test_no_function_raises_a_password(site, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    uses = [crbtrack.Video, crbtrack.load_site, read_image, read_csi, load_gallery, site.camera]
    uses += [lambda path: crbtrack.read_readings(path, site), lambda path: write_table(path, ["a"], [])]
    for use in uses:
        with pytest.raises(crbtrack.InputError, match=r"127\.0\.0\.1:0") as caught:
            use(str(url) if use == site.camera else url)
        assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_log_records_and_the_causes_of_errors_are_screened(caplog):
    logging.getLogger("crbtrack.io").warning("%s: 100%% lost.", ADDRESSES[0])
    assert caplog.messages == ["rtsp://127.0.0.1:0/***: 100% lost."]
    assert str(crbtrack.InputError(caplog.messages[0])) == caplog.messages[0]
    with pytest.raises(crbtrack.InputError) as caught:
        try:
            Path(ADDRESSES[0]).read_bytes()
        except OSError as error:
            raise crbtrack.InputError("It cannot be read.") from error
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@given(st.text(st.characters(codec="utf-8", exclude_characters="\n")))
def test_any_password_is_taken_out(password):
    error = crbtrack.InputError(f"Camera 'rtsp://ann:{password}@cam.example:554': it is down.")
    assert str(error) == "Camera 'rtsp://cam.example:554': it is down."


@pytest.mark.parametrize(
    "text",
    [
        r"C:\Users\ann@home\a.csv, line 3: tag 'irk:ab12' at 12:30 is from ann@example.org.",
        "It must begin with rtsp:// or rtsps://. Give mqtt://HOST/TOPIC, or see https://example.org/a/b.",
    ],
)
def test_other_messages_stay_as_they_are(text):
    assert str(crbtrack.InputError(text)) == text
