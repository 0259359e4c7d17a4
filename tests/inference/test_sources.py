import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdnet_tf.inference.sources import find_sources, without_secrets


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wanted = ["day [1]/2.jpg", "day [1]/10.JPG", "day [1]/b/1.png", "day [1]/clip.MOV", "day [1]/東京.webp"]
    strays = ["Thumbs.db", "._2.jpg", ".cache/3.jpg", "labels.csv", "2.jpg.heatmap-2.jpg"]
    for name in wanted + [f"day [1]/{stray}" for stray in strays]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    return wanted


def names(named):
    return [source.name for source in find_sources(named)]


def test_a_folder_is_its_photos_and_videos_in_natural_order(files):
    assert names("day [1]") == names(Path("day [1]")) == names("day*") == names("**") == files
    assert [source.kind for source in find_sources(".")] == ["image", "image", "image", "video", "image"]


def test_patterns_and_files_keep_the_order_given(files):
    assert names(["**/*.png", "day [1]/2.jpg", "*/*.webp"]) == [files[2], files[0], files[4]]


def test_what_matches_nothing_is_still_a_source(files):
    Path("empty").mkdir()
    missing = ["gone.jpg", "*.gif", "empty", "", "x" * 5000]
    assert [(source.name, source.kind) for source in find_sources(missing)] == [
        (n, "nothing") for n in missing
    ]


def test_a_folder_that_cannot_be_listed_is_not_passed_over(files, monkeypatch):
    def scandir(folder, real=os.scandir):
        if folder.endswith("b"):
            raise PermissionError(13, "Permission denied", folder)
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    assert names("day [1]") == [*files[:2], *files[3:], "day [1]/b"]


def test_a_number_is_a_webcam_unless_a_folder_has_that_name(files):
    Path("day [1]").rename("1")
    assert [source.kind for source in find_sources(["0", "/dev/video42"]) + find_sources(0)] == ["webcam"] * 3
    assert names("1")[0] == "1/2.jpg"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://camera:554/main?channel=1", "rtsp://camera:554/main?channel=1"),
        ("rtsp://admin:p@ss/w#rd?@camera/main", "rtsp://camera/main"),
        ("rtsp://admin:key=1@camera/main", "rtsp://***"),
        ("http://camera/cgi?user=admin&PWD=a1&size=2", "http://camera/cgi?user=admin&PWD=***&size=2"),
        ("rtsp://camera/user=admin_password=a1_channel=1", "rtsp://camera/user=admin_password=***"),
        ("https://host/live.m3u8?access_token=a1", "https://host/live.m3u8?access_token=***"),
        ("rtsp:/admin:a1@camera/main", "rtsp:/camera/main"),
    ],
)
def test_names_leave_out_secrets(url, shown):
    assert names(url) == [shown]
    assert "a1" not in repr(find_sources(url))


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["Z", "@", ":", "/", "?", "#", "=", "%", "key=", "\n"]), min_size=1).map("".join)
)
def test_no_part_of_any_password_is_shown(password):
    assert "Z" not in without_secrets(f"rtsp://admin:{password}@camera/main")
    assert "Z" not in without_secrets(f"http://admin:{password}@camera/cgi?password={password}&size=2")
