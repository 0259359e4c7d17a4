import av
import numpy as np
import pytest

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference import recordings
from crowdnet_tf.inference.frames import Failure
from crowdnet_tf.inference.sources import find_sources
from tests.inference.footage import number_in, numbered, write_video

LENGTH = 100
H264 = {"g": "12", "bf": "3", "x264-params": "b-adapt=0:scenecut=0"}
KINDS = {
    "h264.mp4": {**H264, "faststart": True},
    "h264.mkv": H264,
    "h264.ts": H264,
    "h264.avi": H264,
    "h264.flv": H264,
    "raw.h264": H264,
    "open-gop.mp4": {**H264, "x264-params": "b-adapt=0:scenecut=0:open-gop=1"},
    "intra-refresh.mp4": {"g": "12", "x264-params": "intra-refresh=1:scenecut=0"},
    "hevc.mov": {"codec": "libx265", "preset": "ultrafast", "x265-params": "keyint=12:log-level=none"},
    "vp9.webm": {"codec": "libvpx-vp9", "g": "12", "deadline": "realtime"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg2.mpg": {"codec": "mpeg2video", "bf": "2"},
    "mjpeg.avi": {"codec": "mjpeg"},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return {
        name: write_video(folder / name, map(numbered, range(LENGTH)), **options)
        for name, options in KINDS.items()
    }


def read(path, every=1):
    return list(recordings.read_recording(find_sources(path)[0], every))


@pytest.mark.parametrize("name", KINDS)
def test_every_nth_frame_has_its_own_pixels_number_and_time(videos, name):
    whole = [frame.pixels() for frame in read(videos[name])]
    assert list(map(number_in, whole)) == list(range(LENGTH))
    for every in (1, 2, 7, 11, 12, 35, 99, 500):
        frames = read(videos[name], every)
        assert [frame.number for frame in frames] == list(range(0, LENGTH, every))
        assert [frame.time_s for frame in frames] == pytest.approx(np.arange(0, LENGTH, every) / 25)
        assert all(np.array_equal(frame.pixels(), whole[frame.number]) for frame in frames)


@pytest.mark.parametrize(
    ("name", "every", "most"),
    [
        ("h264.mp4", 36, 3),
        ("h264.mkv", 25, 14),
        ("h264.ts", 7, 60),
        ("hevc.mov", 25, 20),
        ("mjpeg.avi", 10, 10),
    ],
)
def test_skipped_frames_are_not_decoded(videos, monkeypatch, name, every, most):
    decoded = []
    monkeypatch.setattr(recordings, "is_damaged", decoded.append)
    assert len(read(videos[name], every)) <= len(decoded) <= most


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("quarter_turns", [1, 2, -1])
def test_rotated_variable_rate_video_is_upright_and_on_time(tmp_path, quarter_turns, every):
    times_ms = np.random.default_rng(1).integers(10, 400, 20).cumsum()
    stored = (np.rot90(numbered(number), -quarter_turns) for number in range(20))
    path = write_video(
        tmp_path / "phone.mov", stored, times_ms=times_ms.tolist(), rotation=90 * quarter_turns
    )
    frames = read(path, every)
    assert [number_in(frame.pixels()) for frame in frames] == list(range(0, 20, every))
    assert [frame.time_s for frame in frames] == pytest.approx((times_ms - times_ms[0])[::every] / 1000)


@pytest.mark.parametrize("every", [1, 4])
def test_frames_trimmed_by_an_edit_list_are_not_numbered(tmp_path, every):
    times_ms = list(range(-200, 1000, 40))
    frames = read(write_video(tmp_path / "trimmed.mp4", map(numbered, range(30)), times_ms=times_ms), every)
    assert [(frame.number, number_in(frame.pixels())) for frame in frames] == [
        (number, number + 5) for number in range(0, 25, every)
    ]
    assert frames[0].time_s == 0


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.flv", "vp9.webm", "mpeg4.avi", "mjpeg.avi"])
def test_truncated_video_gives_its_whole_frames_and_then_a_failure(videos, tmp_path, name, every):
    whole = videos[name].read_bytes()
    with av.open(videos[name]) as container:
        between_packets = list(container.demux())[60].pos
    for size in [between_packets, *np.random.default_rng(2).integers(len(whole) // 2, len(whole) * 0.8, 5)]:
        (tmp_path / name).write_bytes(whole[:size])
        *frames, failure = read(tmp_path / name, every)
        assert "truncated" in failure.error
        assert len(frames) > 3
        assert [number_in(frame.pixels()) for frame in frames] == [frame.number for frame in frames]
        assert [frame.number for frame in frames] == list(range(0, len(frames) * every, every))


@pytest.mark.parametrize("every", [1, 2])
def test_a_damaged_stretch_is_one_failure_and_is_not_counted(videos, tmp_path, every):
    damaged = bytearray(videos["h264.mp4"].read_bytes())
    with av.open(videos["h264.mp4"]) as container:
        key = [packet for packet in container.demux() if packet.is_keyframe][3]
    damaged[key.pos + key.size // 2 : key.pos + key.size] = bytes(key.size - key.size // 2)
    (tmp_path / "damaged.mp4").write_bytes(damaged)
    items = read(tmp_path / "damaged.mp4", every)
    assert [item.frame for item in items if isinstance(item, Failure)] == [36]
    frames = [item for item in items if not isinstance(item, Failure)]
    assert [frame.number for frame in frames] == [*range(0, 36, every), *range(48, LENGTH, every)]
    assert all(number_in(frame.pixels()) == frame.number for frame in frames)


@pytest.mark.parametrize("every", [1, 5])
def test_joined_transport_streams_keep_time_and_a_cut_one_fails(videos, tmp_path, every):
    (tmp_path / "joined.ts").write_bytes((videos["h264.ts"].read_bytes() * 2)[:-1000])
    *frames, failure = read(tmp_path / "joined.ts", every)
    assert len(frames) > 180 / every
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(len(frames)) * every / 25)
    assert "truncated" in failure.error


def test_a_damaged_motion_jpeg_frame_is_not_counted(videos, tmp_path):
    damaged = bytearray(videos["mjpeg.avi"].read_bytes())
    with av.open(videos["mjpeg.avi"]) as container:
        packet = list(container.demux())[10]
    damaged[packet.pos + packet.size // 2 : packet.pos + packet.size // 2 + 2] = b"\xff\xd9"
    (tmp_path / "damaged.avi").write_bytes(damaged)
    items = read(tmp_path / "damaged.avi")
    assert [item.frame for item in items if isinstance(item, Failure)] == [10]
    assert len(items) == LENGTH


def test_sound_that_outlasts_the_picture_is_no_truncation(videos, tmp_path):
    with av.open(videos["h264.mkv"]) as silent, av.open(tmp_path / "sound.mkv", "w") as container:
        picture = container.add_stream_from_template(silent.streams.video[0])
        sound = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        for packet in list(silent.demux())[:-1]:
            packet.stream = picture
            container.mux(packet)
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 6 * 8000), np.int16), layout="mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux(sound.encode(samples))
    assert [frame.number for frame in read(tmp_path / "sound.mkv")] == list(range(LENGTH))


@pytest.mark.parametrize("size", [0, 3000])
def test_a_file_without_its_index_is_refused_by_name(videos, tmp_path, size):
    (tmp_path / "cut.mov").write_bytes(videos["hevc.mov"].read_bytes()[:size])
    with pytest.raises(CrowdnetError, match=r"cut\.mov.*copied whole"):
        read(tmp_path / "cut.mov")
