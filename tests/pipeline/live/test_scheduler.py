import threading
import time

from oddframe.pipeline.live.cameras import Limits
from oddframe.pipeline.live.scheduler import Scheduler, Turn


def test_a_permit_goes_to_the_oldest_ticket_and_a_turn_sends_a_camera_to_the_back():
    turns, served = Scheduler(1), []
    first, second, third = places = [Turn(turns, 6, Limits()) for _ in range(3)]
    assert first.wait(time.monotonic())

    def work(place):
        served.append(place.wait(time.monotonic()) and places.index(place))
        place.rest()

    threads = [threading.Thread(target=work, args=[place]) for place in (third, second)]
    for thread in threads:
        thread.start()
    while len(turns._waiting) < 2:
        time.sleep(0.01)
    first.examined(5)
    assert first.wait(time.monotonic())
    assert served == []
    first.examined(1)
    work(first)
    assert served == [1, 2, 0]


def test_an_interval_may_run_late_only_until_it_is_long_enough():
    place, late_s = Turn(Scheduler(1), 6, Limits(late_s=30, latest_s=150)), time.monotonic() - 40
    assert not place.wait(late_s)
    assert place.wait(time.monotonic())
    place.examined(5)
    assert place.wait(late_s)
    place.examined(1)
    assert not place.wait(late_s)
