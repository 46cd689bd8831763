"""Video files as recorders leave them. Each picture shows its own number, in binary."""

import struct
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from crbtrack import InputError, Video
from crbtrack.io.pyav import av
from crbtrack.opencv import cv2
from live.servers import program

BITS = 2 ** np.arange(8)


def picture(number):
    """Its lower half is noise, so that frames take up room in the file."""
    image = np.random.default_rng(number).integers(256, size=(64, 128, 3), dtype=np.uint8)
    image[:32] = np.repeat(255 * (number & BITS > 0), 16)[:, None]
    return image


def shown(frame):
    return int(BITS @ (frame.image[16, 8::16, 1] > 127))


def write(path, stamps_s, codec="libx264", fps=15, numbers=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options={"g": "10", "sc_threshold": "0"} | options)
        coder, tick_s = stream.codec_context, Fraction(1, 30_000)
        coder.width, coder.height, coder.pix_fmt = 128, 64, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        coder.time_base = tick_s = Fraction(1, fps) if path.suffix == ".avi" else tick_s
        for number, stamp_s in zip(numbers or range(1, len(stamps_s) + 1), stamps_s, strict=True):
            frame = av.VideoFrame.from_ndarray(picture(number), format="bgr24")
            frame.pts, frame.time_base = round(stamp_s / tick_s), tick_s
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Four seconds at 15 fps, with B-frames."""
    return write(tmp_path_factory.mktemp("video") / "a.mp4", np.arange(60) / 15, **{"b_strategy": "0"})


@pytest.mark.parametrize(
    ("name", "coding"),
    [
        ("a.h264", "-c:v libx264"),
        ("a.m2v", "-q:v 2"),
        ("a.avi", "-c copy -bsf:v h264_mp4toannexb"),
        ("b.avi", "-c:v mpeg4 -bf 2 -q:v 2"),
        ("a.mpg", "-c:v mpeg2video -bf 2 -q:v 2"),
        ("a.ts", "-c:v libx264 -flags +ildct"),
        ("a.flv", "-c copy"),
        ("12:30.mkv", "-c copy -output_ts_offset 100"),
    ],
)
def test_a_healthy_file_has_its_own_rate(source, tmp_path, caplog, name, coding):
    video = Video(ffmpeg("-i", source, *coding.split(), tmp_path / name))
    frames = list(video)
    assert [(frame.number, shown(frame)) for frame in frames] == [(n, n) for n in range(1, 61)]
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(60) / 15, abs=0.001)
    assert (video.fps, video.frame_count, video.end_s) == pytest.approx((15, 60, 4)) and not caplog.text


def test_a_bare_stream_with_no_rate_needs_one(source, tmp_path):
    jpegs = b"".join(cv2.imencode(".jpg", picture(number))[1].tobytes() for number in range(1, 61))
    (tmp_path / "a.mjpeg").write_bytes(jpegs)
    ffmpeg("-i", source, "-f", "mpjpeg", tmp_path / "a.cgi")
    ffmpeg("-i", source, "-x265-params", "vui-timing-info=0:log-level=0", tmp_path / "a.hevc")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"states no frame rate.*--fps"):
            Video(path)
        assert [(shown(frame), frame.time_s) for frame in Video(path, 4)][-1] == (60, 59 / 4)


@pytest.mark.parametrize("suffix", [".mkv", ".ts", ".mp4", ".avi"])
@pytest.mark.parametrize("fps", [None, 5])
def test_frames_after_damage_keep_their_numbers_and_times(source, tmp_path, caplog, suffix, fps):
    path = ffmpeg("-i", source, "-c", "mjpeg" if suffix == ".avi" else "copy", tmp_path / f"a{suffix}")
    data, start, end = path.read_bytes(), *(int(share * path.stat().st_size) for share in (0.3, 0.45))
    path.write_bytes(data[:start] + bytes(end - start) + data[end:])
    frames = list(Video(path, fps))
    assert len(frames) < 55 and "lost" in caplog.text
    assert [(frame.number, shown(frame)) for frame in frames[-20:]] == [(n, n) for n in range(41, 61)]
    assert [f.time_s for f in frames] == pytest.approx(
        [(f.number - 1) / (fps or 15) for f in frames], abs=1e-3
    )


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi"])
def test_frames_that_a_recorder_dropped_are_counted(tmp_path, caplog, name):
    numbers = [*range(1, 21), *range(31, 50), *range(51, 61)]
    path = write(tmp_path / name, [(number - 1) / 30 for number in numbers], fps=30, numbers=numbers, bf="0")
    assert [(frame.number, shown(frame)) for frame in Video(path)] == [(n, n) for n in numbers]
    assert "frames 21 to 30 are lost" in caplog.text and "11 frames are lost, in 2 places" in caplog.text


@pytest.mark.parametrize("suffix", [".mkv", ".ts", ".mp4"])
@pytest.mark.parametrize(
    "beats",
    [
        [1] * 70 + [2] * 6 + [1] * 4,
        np.random.default_rng(0).choice([1, 1, 1, 2, 5], 40),
        np.random.default_rng(0).uniform(0.5, 2, 40),
        [1] * 20 + [1.8, 0.2] + [1] * 20,
    ],
    ids=["a darker while", "only changes are kept", "no beat", "one late frame"],
)
def test_a_variable_rate_is_no_loss(tmp_path, caplog, suffix, beats):
    stamps_s = np.append(0, np.cumsum(beats)) / 15
    frames = list(Video(write(tmp_path / f"a{suffix}", stamps_s)))
    assert [frame.time_s for frame in frames] == pytest.approx(stamps_s, abs=0.001) and not caplog.text
    assert [frame.number for frame in frames] == list(range(1, len(stamps_s) + 1))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("cut", ["-ss 1.1", "-t 2.1", "-ss 0.3 -t 2.25"])
def test_a_trimmed_file_is_healthy(source, tmp_path, caplog, suffix, cut):
    path = ffmpeg(*cut.split(), "-i", source, "-c", "copy", tmp_path / f"a{suffix}")
    capture, frames = cv2.VideoCapture(str(path)), list(Video(path))
    assert all((capture.read()[1] == frame.image).all() for frame in frames) and not capture.read()[0]
    assert (frames[0].number, frames[0].time_s) == (1, 0) and not caplog.text


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_longer_sound_is_no_damage(source, tmp_path, caplog, suffix):
    sound = ["-f", "lavfi", "-i", "sine=d=7:r=8000", "-c:v", "copy", "-c:a", "aac"]
    video = Video(ffmpeg("-i", source, *sound, tmp_path / f"a{suffix}"))
    assert len(list(video)) == video.frame_count == 60 and not caplog.text


def test_packets_lost_anywhere_in_a_transport_stream_shift_nothing(source, tmp_path):
    path = ffmpeg("-i", source, "-c", "copy", tmp_path / "a.ts")
    data = path.read_bytes()
    for start in np.linspace(0.2, 0.6, 12) * len(data) // 188:
        path.write_bytes(data[: int(start) * 188] + data[(int(start) + len(data) // 1300) * 188 :])
        *_, last = Video(path, 5)
        assert (last.number, shown(last), last.time_s) == (60, 60, 59 / 5)


def test_a_recording_that_begins_between_key_frames_counts_from_its_first_picture(source, tmp_path, caplog):
    path = ffmpeg("-i", source, "-c", "copy", tmp_path / "a.ts")
    data = path.read_bytes()
    path.write_bytes(data[len(data) // 4 // 188 * 188 :])
    assert [(frame.number, shown(frame)) for frame in Video(path)] == [(n, n + 20) for n in range(1, 41)]
    assert not caplog.text


def test_joined_files_run_on(source, tmp_path):
    path = ffmpeg("-i", source, "-c", "copy", tmp_path / "a.ts")
    path.write_bytes(2 * path.read_bytes())
    assert np.array([frame[:2] for frame in Video(path)]) == pytest.approx(
        np.array([(n + 1, n / 15) for n in range(120)])
    )


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ((0, 1, -1, 0), lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)),
        ((0, -1, 1, 0), lambda image: cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE)),
        ((-1, 0, 0, -1), lambda image: cv2.rotate(image, cv2.ROTATE_180)),
        ((-1, 0, 0, 1), lambda image: cv2.flip(image, 1)),
    ],
)
def test_a_file_is_shown_as_its_matrix_says(source, tmp_path, turn, expected):
    def matrix(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    before, _, after = source.read_bytes().rpartition(matrix(1, 0, 0, 1))  # the last is the track's
    (tmp_path / "a.mp4").write_bytes(before + matrix(*turn) + after)
    for turned, plain in zip(Video(tmp_path / "a.mp4"), Video(source), strict=True):
        assert np.array_equal(turned.image, expected(plain.image))


def test_opencv_is_loaded_before_pyav_so_that_imshow_works():
    code = "import sys, crbtrack.io.video_writer; names = list(sys.modules); "
    code += "assert max(at for at, name in enumerate(names) if name[:3] == 'cv2') < names.index('av.error')"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_awkward_files(real_data, caplog):
    assert list(Video(real_data / "awkward/raw15.h264"))[-1].time_s == pytest.approx(3.93, abs=0.005)
    trimmed = Video(real_data / "awkward/editlist.mp4")
    assert (len(list(trimmed)), trimmed.end_s) == pytest.approx((67, 2.68)) and not caplog.text
