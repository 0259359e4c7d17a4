"""Small labelled folders in each supported format."""

import json

import numpy as np
from PIL import Image

SIZE_HW = (48, 64)


def write_image(path, size_hw=SIZE_HW, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(list(str(path).encode())).integers(0, 255, (*size_hw, 3), np.uint8)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_csv(folder, heads):
    rows = [f"{name},{x},{y}" for name, points in heads.items() for x, y in points or [("", "")]]
    (folder / "labels.csv").write_text("\n".join(["image,x,y", *rows]), encoding="utf-8")


def write_labelme(folder, heads, **extra):
    for name, points in heads.items():
        shapes = [{"label": "head", "shape_type": "point", "points": [point]} for point in points]
        document = {"shapes": shapes, "imagePath": name, "imageHeight": 48, "imageWidth": 64} | extra
        (folder / name).with_suffix(".json").write_text(json.dumps(document))


def write_cvat(folder, heads):
    images = ""
    for name, points in heads.items():
        listed = ";".join(f"{x},{y}" for x, y in points)
        shape = f'<points label="head" points="{listed}"/>' if points else '<tag label="empty"/>'
        images += f'<image name="{name}" width="64" height="48">{shape}</image>'
    (folder / "annotations.xml").write_text(f"<annotations>{images}</annotations>", encoding="utf-8")


def write_coco(folder, heads):
    images = [{"id": name, "file_name": name, "height": 48, "width": 64} for name in heads]
    annotations = [
        {"image_id": name, "category_id": 1, "bbox": [x - 2, y - 2.5, 4, 5]}
        for name, points in heads.items()
        for x, y in points
    ]
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "coco.json").write_text(json.dumps(document))


def labelled_folder(folder, heads, write=write_csv):
    for name in heads:
        write_image(folder / name)
    write(folder, heads)
    return folder
