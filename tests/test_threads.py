import time
from threading import Barrier, Lock, get_ident

import pytest

from sojourn.threads import Once, share, team_of, together


def test_nested_work_never_runs_on_more_threads_than_the_team_has():
    lock, running, most = Lock(), [0], [0]

    def piece(item):
        with lock:
            running[0] += 1
            most[0] = max(most[0], running[0])
        time.sleep(0.005)
        with lock:
            running[0] -= 1
        return item

    with team_of(3):
        found = share(lambda outer: share(piece, range(outer)), range(8))
    assert found == [list(range(outer)) for outer in range(8)]
    assert most[0] == 3


@pytest.mark.parametrize("slow", [0, 1])
def test_a_thread_that_has_finished_helps_with_the_pieces_of_the_last_task(slow):
    both_began = Barrier(2, timeout=30)

    def task(index):
        both_began.wait()
        for _ in range(200 * (index == slow)):
            if len(set(share(lambda _: (time.sleep(0.02), get_ident())[1], range(2)))) == 2:
                return True
        return False

    with team_of(2):
        assert share(task, range(2))[slow]


def test_without_a_team_everything_runs_here_in_order():
    order = []
    assert share(lambda item: (order.append(item), get_ident())[1], range(4)) == [get_ident()] * 4
    assert order == [0, 1, 2, 3]


def test_the_earliest_error_is_raised_and_the_team_is_whole_again():
    def fail(item):
        time.sleep(0.05 * (item == 0))
        raise ValueError(item)

    with team_of(2):
        with pytest.raises(ValueError, match="0"):
            share(fail, range(50))
        meeting = Barrier(2, timeout=30)
        assert sorted(together(meeting.wait, meeting.wait)) == [0, 1]


def test_a_result_is_worked_out_once_however_many_ask():
    calls = []
    once = Once(lambda: (time.sleep(0.02), calls.append(1), "done")[2])
    with team_of(4):
        assert together(*[once] * 4) == ["done"] * 4
    assert calls == [1]
