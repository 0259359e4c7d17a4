"""TF Serving's REST contract, against TF Serving if it is on the PATH and else the embedded server."""

import base64
import io
import subprocess

import httpx
import numpy as np
import pytest
from PIL import Image

from crowdnet_tf.serving.deployment import curl_line
from crowdnet_tf.serving.protocol import to_npy
from tests.serving.files import encoded, photo

FILES = [encoded(photo((61, 83))), encoded(photo((130, 97), seed=1), "PNG")]
PERSPECTIVE = np.linspace(5, 40, 30, dtype=np.float32)[:, None]
X, Y, MAP, TEXT = (
    {"b64": base64.b64encode(data).decode()} for data in (*FILES, to_npy(PERSPECTIVE), b"text")
)


@pytest.fixture(scope="module")
def http(server_url):
    with httpx.Client(base_url=server_url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def counts(exported):
    counter, _ = exported("can")
    return pytest.approx(
        [counter(np.asarray(Image.open(io.BytesIO(file)))).count for file in FILES], rel=0.02
    )


@pytest.mark.parametrize("model", ["can", "can/versions/1"])
@pytest.mark.parametrize(
    ("body", "key"),
    [
        ({"instances": [X, Y]}, "predictions"),
        ({"instances": [{"image_bytes": X}, {"image_bytes": Y}]}, "predictions"),
        ({"inputs": [X, Y], "signature_name": "serving_default"}, "outputs"),
        ({"inputs": {"image_bytes": [X, Y], "ignored": 1}}, "outputs"),
    ],
)
def test_a_lone_output_has_no_name(http, counts, model, body, key):
    assert http.post(f"/{model}:predict", json=body).json() == {key: counts}


def test_maps_of_different_sizes_in_both_formats(http, counts):
    rows = http.post("/can:predict", json={"signature_name": "density", "instances": [X, Y]}).json()[
        "predictions"
    ]
    columns = http.post("/can:predict", json={"signature_name": "density", "inputs": [X, Y]}).json()[
        "outputs"
    ]
    assert columns == {name: [row[name] for row in rows] for name in ("count", "density_bytes")}
    maps = [np.load(io.BytesIO(base64.b64decode(value["b64"]))) for value in columns["density_bytes"]]
    assert maps[0].shape != maps[1].shape
    assert [density.sum() for density in maps] == counts
    assert columns["count"] == counts


def test_two_inputs(http, exported):
    expected = exported("ecan")[0](
        np.asarray(Image.open(io.BytesIO(FILES[0]))), perspective=PERSPECTIVE
    ).count
    rows = http.post("/ecan:predict", json={"instances": [{"image_bytes": X, "perspective_bytes": MAP}]})
    columns = http.post("/ecan:predict", json={"inputs": {"image_bytes": [X], "perspective_bytes": [MAP]}})
    assert rows.json()["predictions"] == columns.json()["outputs"] == [pytest.approx(expected, rel=0.02)]


def test_strings_are_plain_unless_their_name_ends_in_bytes(http):
    frame = {"b64": base64.b64encode(encoded(photo((120, 160)))).decode()}
    answer = http.post("/gate:predict", json={"signature_name": "density", "instances": [frame]}).json()
    assert answer["predictions"][0]["zone_names"] == ["near", "far"]


@pytest.mark.parametrize(
    ("model", "body", "status", "fragment"),
    [
        ("ecan", {"instances": [{"image_bytes": X}]}, 400, "keys must be equal to"),
        ("ecan", {"inputs": {"image_bytes": [X]}}, 400, "Missing named input"),
        ("ecan", {"inputs": [X]}, 400, "expecting an object"),
        ("ecan", {"instances": [{"image_bytes": X, "perspective_bytes": TEXT}]}, 400, "must be a .npy file"),
        ("ecan", {"inputs": {"image_bytes": [X], "perspective_bytes": [MAP, MAP]}}, 400, ""),
        ("gate", {"instances": [X]}, 400, "does not fit an image of 83x61"),
        ("can", {"instances": [{"image_bytes": X, "other": 1}]}, 400, "does not have named input"),
        ("can", {"instances": [X], "inputs": [X]}, 400, "expecting only one of"),
        ("can", {}, 400, "Missing 'inputs' or 'instances' key"),
        ("can", {"instances": []}, 400, "No values in"),
        ("can", [X], 400, "Is not object"),
        ("can", {"instances": [1.0]}, 400, "is not of expected type"),
        ("can", {"instances": [X, [X, X]]}, 400, ""),
        ("can", {"inputs": X}, 400, ""),
        ("can", {"instances": [{"b64": "*?"}]}, 400, "Unable to base64 decode"),
        ("can", {"instances": [X, TEXT]}, 400, "Unknown image file format"),
        ("can", {"instances": [{"b64": X["b64"][:1200]}]}, 400, "Invalid JPEG"),
        ("can", {"instances": [X], "signature_name": "other"}, 400, "not found in signature def"),
        ("other", {"instances": [X]}, 404, "Servable not found for request"),
        ("can/versions/7", {"instances": [X]}, 404, "Servable not found for request"),
        ("can/labels/stable", {"instances": [X]}, 400, "Unrecognized servable version label"),
        ("can/versions/abc", {"instances": [X]}, 400, "Malformed request"),
    ],
)
def test_bad_predict_calls(http, model, body, status, fragment):
    response = http.post(f"/{model}:predict", json=body)
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert fragment in response.json()["error"]
    assert ".py" not in response.text


@pytest.mark.parametrize("body", [b"", b'{"instances": [', FILES[0]], ids=len)
def test_broken_json(http, body):
    response = http.post("/can:predict", content=body)
    assert response.status_code == 400
    assert "JSON Parse error" in response.json()["error"]


@pytest.mark.parametrize(
    ("path", "status", "fragment"),
    [("/can:predict", 400, "Malformed request"), ("", 400, "Missing model name"), ("/other", 404, "other")],
)
def test_bad_get_calls(http, server_url, path, status, fragment):
    response = http.get(server_url + path)
    assert response.status_code == status
    assert fragment in response.json()["error"]


def test_nothing_outside_v1(http, server_url):
    response = http.get(server_url.replace("/v1/models", "/health"))
    assert response.status_code == 404
    assert not response.text.startswith("{")


def test_status(http):
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert (
        http.get("/can").json() == http.get("/can/versions/1").json() == {"model_version_status": [available]}
    )


def test_metadata(http):
    metadata = http.get("/can/metadata").json()
    assert metadata["model_spec"] == {"name": "can", "signature_name": "", "version": "1"}
    signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    (image,), (count,) = signature["inputs"].values(), signature["outputs"].values()
    assert (list(signature["inputs"]), list(signature["outputs"])) == (["image_bytes"], ["count"])
    assert (image["dtype"], count["dtype"]) == ("DT_STRING", "DT_FLOAT")
    assert image["tensor_shape"] == {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert count["name"]


def test_the_printed_curl_line_runs(http, server_url, models_root, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(FILES[0])
    (tmp_path / "perspective.npy").write_bytes(to_npy(PERSPECTIVE))
    line = curl_line(models_root / "ecan", ["image_bytes", "perspective_bytes"])
    line = line.replace("http://localhost:8501/v1/models", f"--noproxy '*' {server_url}")
    printed = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, check=True).stdout
    assert (
        printed
        == http.post(
            "/ecan:predict", json={"instances": [{"image_bytes": X, "perspective_bytes": MAP}]}
        ).content
    )
