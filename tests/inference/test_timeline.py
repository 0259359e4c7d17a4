import numpy as np
from matplotlib.figure import Figure

from crowdnet_tf.inference.result import Result, ZoneCount
from crowdnet_tf.inference.timeline import Timeline


def test_a_long_video_is_drawn_with_few_points_and_keeps_its_peak(tmp_path, monkeypatch):
    timeline = Timeline()
    for frame in range(20_000):
        count = 500 if frame == 12_345 else 20
        zones = {r"_$\gate$": ZoneCount(count / 2, None, count > 100)}
        timeline.add(Result(count, None, None, zones, time_s=frame / 25))
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    timeline.save(tmp_path / "counts.png", r"$\video$.mp4")
    (figure,) = figures
    figure.draw_without_rendering()
    (minutes, whole), (_, gate) = (line.get_data() for line in figure.axes[0].lines)
    assert len(minutes) <= 4096
    assert (whole.max(), gate.max(), whole.min()) == (500, 250, 20)
    assert np.isclose(minutes[whole.argmax()], 12_345 / 25 / 60, atol=0.01)
    assert [text.get_text() for text in figure.legends[0].texts][1:] == [
        r"_$\gate$",
        r"_$\gate$ over its limit",
    ]
