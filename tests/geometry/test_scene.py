import json

import numpy as np
import pytest

from crowdnet_tf import CrowdnetError, Result, Scene
from crowdnet_tf.geometry.top_down import top_down
from tests.geometry.cameras import SIZE_HW, Pinhole, box

IMAGE = np.zeros((*SIZE_HW, 3), np.uint8)
ZONES = {"near": [[33, 261], [601, 275], [570, 455], [61, 470]], "far": box(101, 83, 555, 213)}
SQUARE_M = box(0, 0, 8, 8)
GROUND = {"image_px": [[100, 400], [540, 400], [420, 150], [220, 150]], "world_m": box(0, 0, 8, 20)}
CAMERAS = [Pinhole(), Pinhole(4, 22, 600), Pinhole(12, 55, 900, roll_deg=8)]


def measure(density, **keys):
    return Result.measure(density, IMAGE, Scene({"zones": ZONES, **keys}))


@pytest.mark.parametrize("people", [0, 1, 3])
@pytest.mark.parametrize("camera", CAMERAS)
def test_people_per_square_metre_near_and_far(camera, people):
    result = measure(camera.density(2, 0.5), ground=camera.ground(), people=camera.people()[:people])
    assert result.zones["near"].per_m2 == pytest.approx(2, rel=0.01)
    assert result.zones["far"].per_m2 == pytest.approx(0.5, rel=0.01)
    assert result.record()["head_height_corrected"] is True
    assert not result.notes


@pytest.mark.parametrize("people", [0, 3])
def test_points_clicked_to_the_nearest_pixel_are_good_enough(people):
    rng = np.random.default_rng(0)
    for _ in range(25):
        camera = Pinhole(rng.uniform(5, 15), rng.uniform(25, 55), rng.uniform(550, 1000), rng.uniform(-4, 4))
        ground = camera.ground()
        ground["image_px"] = (ground["image_px"] + rng.uniform(-0.5, 0.5, (4, 2))).tolist()
        marked = [
            {key: np.round(xy).tolist() for key, xy in each.items()} for each in camera.people()[:people]
        ]
        view = Scene({"zones": ZONES, "ground": ground, "people": marked}).view(SIZE_HW)
        for name, corners in ZONES.items():
            x, y = camera.unproject(corners, 1.7).T
            assert view.areas_m2[name] == pytest.approx(
                abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2, rel=0.03
            )


@pytest.mark.parametrize("axes", [[[0, 1], [1, 0]], [[0.6, 0.8], [-0.8, 0.6]]])
def test_mirrored_turned_and_survey_coordinates_give_the_same_areas(axes):
    ground = Pinhole().ground()
    moved = ground | {"world_m": (np.dot(ground["world_m"], axes) + np.array([500_000, 5_400_000])).tolist()}
    plain, surveyed = (Scene({"zones": ZONES, "ground": each}).view(SIZE_HW) for each in (ground, moved))
    assert surveyed.areas_m2 == pytest.approx(plain.areas_m2, rel=1e-3)


def test_a_camera_that_looks_straight_down_needs_people_and_says_so():
    camera = Pinhole(10, 90)
    density = camera.density(1, 1)
    bare = measure(density, ground=camera.ground())
    assert bare.record()["head_height_corrected"] is False
    assert "not corrected for head height" in bare.record()["notes"][0]
    assert bare.zones["near"].per_m2 == pytest.approx(0.83**2, rel=0.01)
    marked = measure(density, ground=camera.ground(), people=camera.people())
    assert marked.zones["near"].per_m2 == pytest.approx(1, rel=0.01)


def test_a_camera_below_the_heads_cannot_be_corrected():
    camera = Pinhole(1.5, 20)
    assert Scene({"ground": camera.ground()}).view(SIZE_HW).head_height_corrected is False


def test_a_zone_at_the_horizon_has_a_count_and_a_note():
    keys = {
        "ground": Pinhole(6, 12).ground(),
        "zones": {"all": box(0, 0, 640, 480), "far": box(0, 96, 640, 200)},
    }
    result = measure(np.ones((60, 80)), **keys)
    assert (result.zones["all"].count, result.zones["all"].per_m2) == (pytest.approx(4800), None)
    assert "'all' reaches the horizon" in result.notes[0]
    assert "'far' ends so near the horizon" in result.notes[1]
    assert result.plot_top_down().std() > 0
    with pytest.raises(CrowdnetError, match="horizon"):
        measure(np.ones((60, 80)), **keys, limits={"all": {"per_m2": 2}})


@pytest.mark.parametrize("roi", [None, [[13, 27], [611, 90], [500, 471], [320, 300], [3, 400]]])
def test_two_hundred_zones_that_tile_the_frame_add_up_to_its_count(roi):
    angles = np.linspace(0, 2 * np.pi, 201) + np.pi / 4
    rim = np.column_stack([np.cos(angles), np.sin(angles)])
    rim = rim / np.abs(rim).max(axis=1, keepdims=True) * [320, 240] + [320, 240]
    zones = {str(i): [[301.5, 222.2], *rim[i : i + 2].tolist()] for i in range(200)}
    result = measure(np.random.default_rng(0).random((47, 61)), zones=zones, roi=roi)
    assert sum(zone.count for zone in result.zones.values()) == pytest.approx(result.count, rel=1e-6)
    assert result.density.sum() == pytest.approx(result.count, rel=1e-5)


def test_the_top_down_map_has_the_true_density_where_people_stand():
    camera = Pinhole()
    result = measure(camera.density(2, 0.5), ground=camera.ground(), roi=box(11, 61, 630, 477))
    floor = top_down(result.density, result.view, result.view.heads)
    left, bottom, right, _ = floor.bounds_m
    cell_m = (right - left) / floor.per_m2.shape[1]
    spots_m = camera.unproject([[200, 440], [500, 120]], 1.7)
    columns, rows = ((spots_m - [left, bottom]) / cell_m).astype(int).T
    np.testing.assert_allclose(floor.per_m2[rows, columns], [2, 0.5], rtol=0.03)
    assert np.nansum(floor.per_m2) * cell_m**2 == pytest.approx(result.count, rel=0.02)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "expected an object"),
        ({"zone": {}}, "unknown key 'zone'"),
        ({"roi": [[0, 0], [9, 9]]}, "roi.*at least 3"),
        ({"roi": [[0, 0], [99, 99], [99, 0], [0, 99]]}, "crosses itself"),
        ({"roi": [[0, 0], [9, 0], [9, float("nan")]]}, "finite"),
        ({"roi": box(0, 0, 1, 1)}, "fractions"),
        ({"roi": box(0, 0, 480, 640)}, "does not fit an image of 640x480"),
        ({"size_wh": [320, 240]}, "does not fit"),
        ({"roi": box(0, 0, 20, 20), "zones": ZONES}, "outside the roi"),
        ({"limits": {"gate": {"count": 1}}}, "no zone"),
        ({"zones": ZONES, "limits": {"far": {}}}, "empty"),
        ({"zones": ZONES, "limits": {"far": {"per_m2": 1}}}, "add ground points"),
        ({"ground": GROUND | {"world_m": [*SQUARE_M, [1, 2]]}}, "4 points in image_px and 5"),
        (
            {"ground": GROUND | {"world_m": [[0, 0], [1, 1], [2, 2], [0, 5]]}},
            "world_m repeat or lie on a line",
        ),
        ({"ground": GROUND | {"image_px": [[9, 9], [9, 9], [99, 9], [9, 99]]}}, "image_px repeat"),
        ({"ground": GROUND | {"world_m": [[0, 0], [8, 0], [0, 20], [8, 20]]}}, "same order"),
        ({"ground": GROUND | {"world_m": box(13.4, 52.5, 13.4001, 52.5001)}}, "not degrees"),
        (
            {"ground": {"image_px": [*box(50, 50, 450, 450), [250, 200]], "world_m": [*SQUARE_M, [4, 5]]}},
            "disagree",
        ),
        ({"ground": Pinhole(6, 12).ground(), "roi": box(0, 0, 640, 50)}, "above the horizon"),
        ({"people": [{"head": [5, 5], "feet": [5, 5]}]}, "same point"),
        ({"people": [{"head": [5, 5], "feet": [5, 50]}]}, "one near person and one far"),
    ],
)
def test_a_faulty_scene_is_refused_by_name_and_cause(content, message):
    with pytest.raises(CrowdnetError, match=f"^hall.json: .*{message}"):
        Scene(content, "hall.json").perspective(SIZE_HW)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_loads_as_editors_save_it(tmp_path, encoding):
    content = {"Zones": {"Südtor": box("0", 0, 64, 48)}, "LIMITS": {"Südtor": {"Count": 2}}, "roi": None}
    (tmp_path / "scene.json").write_text(json.dumps(content, ensure_ascii=False), encoding)
    zone = Result.measure(np.ones((20, 20)), IMAGE, Scene.load(tmp_path / "scene.json")).zones["Südtor"]
    assert (zone.count, zone.over_limit) == (pytest.approx(4), True)


@pytest.mark.parametrize(
    ("text", "message"), [('{"zones": {"a": [], "a": []}}', "'a' appears 2"), ("{", "line 1")]
)
def test_repeated_names_and_broken_json_are_refused(tmp_path, text, message):
    (tmp_path / "scene.json").write_text(text)
    with pytest.raises(CrowdnetError, match=message):
        Scene.load(tmp_path / "scene.json")
