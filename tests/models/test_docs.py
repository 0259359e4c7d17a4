import re
from pathlib import Path

import crowdnet_tf.runtime  # noqa: F401  # isort: skip

from crowdnet_tf import build_can

PAGE = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")


def test_the_examples_run():
    names = {}
    for example in re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        exec(example, names)
    assert names["model"].output_shape[-1] == 16


def test_the_light_cans_size_is_current():
    (row,) = re.findall(r"^\| `can` \|.*", PAGE, re.MULTILINE)
    assert f"{build_can('mobilenetv4', imagenet=None).count_params() / 1e6:.2f}" == row.split("|")[4].strip()
