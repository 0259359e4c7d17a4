import itertools
import threading
import time

import numpy as np
import pytest

from crowdnet_tf.inference.overlap import overlapped


@pytest.mark.parametrize("seed", range(3))
def test_outcomes_keep_their_order_within_the_slots_and_the_memory(seed):
    shares = np.random.default_rng(seed).choice([0.01, 0.01, 0.01, 0.4, 3], 60)
    running, seen = set(), []

    def work(index):
        running.add(index)
        seen.append(list(running))
        time.sleep(index % 3 / 500)
        running.remove(index)
        return -index

    assert list(overlapped(work, range(60), 4, shares.__getitem__)) == [-index for index in range(60)]
    assert all(len(at_once) == 1 or (len(at_once) <= 4 and shares[at_once].sum() <= 1) for at_once in seen)


def test_all_slots_work_at_once():
    together = threading.Barrier(3, timeout=20)
    assert sorted(overlapped(lambda _: together.wait(), range(3), 3, lambda _: 0)) == [0, 1, 2]


def test_an_outcome_does_not_wait_for_the_next_item():
    delivered = threading.Event()

    def items():
        yield "first"
        yield delivered.wait(timeout=20)

    outcomes = overlapped(str, items(), 4, lambda _: 0)
    assert next(outcomes) == "first"
    delivered.set()
    assert list(outcomes) == ["True"]


def test_a_slow_reader_holds_the_items_back():
    items = itertools.count()
    outcomes = overlapped(str, items, 3, lambda _: 0)
    next(outcomes)
    time.sleep(0.1)
    outcomes.close()
    assert next(items) <= 4


def test_errors_of_the_work_and_of_the_items_reach_the_reader():
    for work, items in [(lambda n: 1 / n, [1, 0]), (float, (1 / n for n in [1, 0]))]:
        outcomes = overlapped(work, items, 2, lambda _: 0)
        assert next(outcomes) == 1
        with pytest.raises(ZeroDivisionError):
            next(outcomes)
