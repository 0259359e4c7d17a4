import numpy as np
import pytest
import scipy.io

from crowdnet_tf import CrowdnetError, Scene
from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.images import image_size_hw
from crowdnet_tf.data.rendered import Crowd, random_camera
from crowdnet_tf.geometry.mat import read_mat
from crowdnet_tf.geometry.perspective import cell_centres, fit_perspective, read_perspective
from tests.geometry.cameras import SIZE_HW, Pinhole


def log_errors_of_fit(points_xy, size_hw, true_rows):
    """At the heads: the error of the scale, and the mean error that is left without it."""
    rows = points_xy[:, 1].astype(int)
    rows = rows[true_rows[rows] > 0]
    errors = np.log(fit_perspective(points_xy, size_hw)[rows, 0] / true_rows[rows])
    return np.median(errors), np.abs(errors - np.median(errors)).mean()


def ratio_to_truth(perspective, camera):
    centres_xy = cell_centres(SIZE_HW, perspective.shape).reshape(-1, 2)
    return perspective.ravel() * camera.depth(camera.unproject(centres_xy, 1.7), 1.7) / camera.focal_px


@pytest.mark.parametrize("roll_deg", [0, 10])
def test_ground_points_give_the_true_map(roll_deg):
    camera = Pinhole(roll_deg=roll_deg)
    perspective = Scene({"ground": camera.ground()}).perspective(SIZE_HW)
    assert (perspective.shape[1] == 1) == (roll_deg == 0)
    np.testing.assert_allclose(ratio_to_truth(perspective, camera), 1, rtol=1e-3)


def test_marked_people_give_a_map_within_a_fifth_of_the_truth():
    camera = Pinhole(7, 22, 900)
    ratio = ratio_to_truth(Scene({"people": camera.people()}).perspective(SIZE_HW), camera)
    np.testing.assert_allclose(ratio, 1, atol=0.2)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("key", ["ground", "people"])
def test_a_cropped_flipped_and_enlarged_scene_gives_the_map_treated_alike(key, flip):
    def moved(points_xy):
        cropped = np.subtract(points_xy, [40, 32]) * 2
        return (cropped * [-1, 1] + [1120, 0] if flip else cropped).tolist()

    camera = Pinhole()
    before = {"people": camera.people()} | ({"ground": camera.ground()} if key == "ground" else {})
    after = {"people": [{part: moved(xy) for part, xy in person.items()} for person in camera.people()]}
    if key == "ground":
        after["ground"] = camera.ground() | {"image_px": moved(camera.ground()["image_px"])}
    expected = 2 * Scene(before).perspective(SIZE_HW)[32:].repeat(2, axis=0)
    np.testing.assert_allclose(Scene(after).perspective((896, 1120)), expected, rtol=0.01)


def test_the_map_stays_positive_above_the_horizon_and_is_absent_without_marks():
    assert Scene({"ground": Pinhole(6, 10).ground()}).perspective(SIZE_HW).min() > 0
    assert Scene({}).perspective(SIZE_HW) is None


@pytest.mark.parametrize(
    ("people", "shape_error", "factor"),
    [(10, 0.07, 1.3), (40, 0.06, 1.3), (150, 0.03, 1.5), (600, 0.03, 2.2)],
)
def test_fitted_maps_against_rendered_truth(people, shape_error, factor):
    scales, shapes = [], []
    for seed in range(40):
        camera = random_camera(seed, (768, 1024))
        points_xy = camera.project(Crowd.in_view(camera, people, np.random.default_rng(seed)).heads_m)
        scale, shape = log_errors_of_fit(points_xy, camera.size_hw, camera.perspective()[:, 0])
        scales.append(abs(scale))
        shapes.append(shape)
    print(f"{people} people: shape {np.median(shapes):.0%}, scale factor {np.exp(np.median(scales)):.2f}")
    assert np.median(shapes) < shape_error
    assert np.exp(np.median(scales)) < factor


@pytest.mark.parametrize("part", "AB")
def test_fitted_maps_have_the_shape_of_pacnns(data_root, part):
    if not (data_root / "pacnn-rows.npz").exists():
        pytest.skip("needs one column of each of PACNN's maps")
    columns = np.load(data_root / "pacnn-rows.npz")
    errors = []
    for sample in open_dataset(f"sha_{part.lower()}", data_root).training:
        column = columns[f"{part}/train_pmap/{sample.image.stem}/{sample.size_hw[1]}"]
        errors.append(log_errors_of_fit(sample.points_xy, sample.size_hw, column))
    scale, shape = np.median(errors, axis=0)
    print(f"Part {part}: shape {shape:.0%}, ours over theirs {np.exp(scale):.2f}")
    assert shape < 0.12


def test_a_fitted_map_follows_flips_and_resizes():
    points_xy = np.random.default_rng(0).random((200, 2)) ** [1, 2] * [640, 480]
    plain = fit_perspective(points_xy, SIZE_HW)
    np.testing.assert_allclose(fit_perspective(points_xy * [-1, 1] + [640, 0], SIZE_HW), plain, rtol=1e-4)
    np.testing.assert_allclose(fit_perspective(points_xy * 3, (1440, 1920))[1::3], plain * 3, rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("heads", [0, 1, 2, 3, 4, 5, 12_000])
@pytest.mark.parametrize("spread", [(1, 1), (1, 0), (0, 1), (0, 0), (1e-6, 1e-6)])
@pytest.mark.parametrize("size_hw", [(1, 1), (7, 9), (3000, 200)])
def test_a_fitted_map_is_always_finite_and_positive(heads, spread, size_hw):
    points_xy = (0.999 - 0.999 * np.random.default_rng(heads).random((heads, 2)) * spread) * size_hw[::-1]
    perspective = fit_perspective(points_xy, size_hw)
    assert perspective.shape == (size_hw[0], 1)
    assert np.isfinite(perspective).all() and perspective.min() > 0


def test_map_files_load_with_their_zeros_mended(tmp_path):
    rows = np.array([[0.0], [10], [50]])
    np.save(tmp_path / "wide.npy", rows.repeat(4, axis=1))
    np.save(tmp_path / "flat.npy", rows.ravel())
    scipy.io.savemat(tmp_path / "map.MAT", {"pMap": rows.repeat(4, axis=1), "version": 2}, appendmat=False)
    for name in ("wide.npy", "flat.npy", "map.MAT"):
        np.testing.assert_allclose(read_perspective(tmp_path / name), [[1], [10], [50]])


@pytest.mark.parametrize("content", [np.zeros((2, 2)), [[1, np.nan]], np.ones((2, 2, 3)), [[None]], []])
def test_unusable_maps_are_refused(tmp_path, content):
    np.save(tmp_path / "map.npy", content)
    with pytest.raises(CrowdnetError, match=r"map\.npy.*pixels per metre"):
        read_perspective(tmp_path / "map.npy")


def test_both_mat_versions_load_upright(data_root):
    files = {
        "A_test_IMG_34.mat": "test_data/images/IMG_34.jpg",
        "A_train_IMG_214.mat": "train_data/images/IMG_214.jpg",
    }
    for name, image in files.items():
        assert read_mat(data_root / "format-samples/pacnn" / name)["pmap"].shape == image_size_hw(
            data_root / "ShanghaiTech/part_A" / image
        )


def test_a_damaged_mat_file_is_refused(tmp_path):
    (tmp_path / "map.mat").write_bytes(b"MATLAB 5.0")
    with pytest.raises(CrowdnetError, match="not a readable MAT file"):
        read_mat(tmp_path / "map.mat")
