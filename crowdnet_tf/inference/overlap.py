"""Work on several items at once, in bounded memory, with the results in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def overlapped(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    slots: int,
    share_of: Callable[[Item], float],
) -> Generator[Outcome, None, None]:
    """`map(work, items)` in threads, each outcome as soon as it and those before it are ready.

    Args:
        work: Runs in up to `slots` threads.
        items: Read in a thread of its own, and only when a slot is free, so that a live item is fresh.
        slots: The most items that are started and not yet handed on.
        share_of: How much of the memory an item takes. Those in flight share 1; a larger one runs alone.
    """
    started: SimpleQueue[Future[Outcome] | Exception | None] = SimpleQueue()
    shares: deque[float] = deque()
    changed = threading.Condition()
    closed = False

    def wait_for_room(share: float) -> bool:
        with changed:
            changed.wait_for(
                lambda: closed or not shares or (len(shares) < slots and sum(shares) + share <= 1)
            )
            return not closed

    def feed() -> None:
        try:
            for item in items:
                share = share_of(item)
                if not wait_for_room(share):
                    return
                with changed:
                    shares.append(share)
                started.put(pool.submit(work, item))
                if not wait_for_room(0):
                    return
            started.put(None)
        except Exception as error:
            started.put(error)

    pool = ThreadPoolExecutor(slots)
    threading.Thread(target=feed, daemon=True).start()
    try:
        while (future := started.get()) is not None:
            if isinstance(future, Exception):
                raise future
            outcome = future.result()
            with changed:
                shares.popleft()
                changed.notify()
            yield outcome
    finally:
        with changed:
            closed = True
            changed.notify()
        pool.shutdown(cancel_futures=True)
