import threading

import joblib
import pytest

from countwise.core.threads import PerThread, map_threads, read_ahead, thread_count, usable_cores


def test_thread_count(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert [thread_count(n) for n in (None, 3, -1, -2, -999)] == [1, 3, cores, max(cores - 1, 1), 1]


def test_a_worker_keeps_to_its_share_of_the_cores():
    workers = joblib.Parallel(n_jobs=max(joblib.cpu_count(), 2))
    assert workers(joblib.delayed(thread_count)(-1) for _ in range(2)) == [1, 1]


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize("size", [0, 1, 2, 500])
def test_results_come_in_order(n_threads, size):
    assert map_threads(str, iter(range(size)), n_threads) == list(map(str, range(size)))


def test_only_the_caller_advances_the_items_and_not_far_ahead():
    caller, done = threading.get_ident(), []

    def items():
        for i in range(500):
            assert threading.get_ident() == caller
            assert i - len(done) < 30
            yield i

    map_threads(done.append, items(), 3)
    assert sorted(done) == list(range(500))


@pytest.mark.parametrize("where", ["function", "items"])
def test_an_error_stops_the_work_and_leaves_no_thread(where):
    before, seen = threading.active_count(), []

    def check(place, i):
        seen.append(i)
        if place == where and i == 20:
            raise KeyError(i)
        return i

    with pytest.raises(KeyError):
        map_threads(lambda i: check("function", i), (check("items", i) for i in range(10**6)), 3)
    assert max(seen) < 10**6 - 1
    assert threading.active_count() == before


def test_each_thread_gets_a_value_of_its_own():
    values, together = PerThread(list), threading.Barrier(2, timeout=30)

    def work(i):
        together.wait()
        values.get().append(i)

    map_threads(work, range(2), 2)
    assert sorted(values.all()) == [[0], [1]]


def test_the_earliest_error_is_raised():
    later_failed = threading.Event()

    def fail(i):
        if i == 0:
            later_failed.wait(30)
        later_failed.set()
        raise KeyError(i)

    with pytest.raises(KeyError, match="0"):
        map_threads(fail, range(2), 2)


def test_no_more_threads_than_asked_for():
    assert len(set(map_threads(lambda _: threading.get_ident(), range(5000), 3))) <= 3


@pytest.mark.parametrize("n_items", [0, 1, 2, 3, 50])
def test_reading_ahead_keeps_the_order_and_raises_in_turn(n_items):
    def items():
        yield from range(n_items)
        raise KeyError("last")

    seen, n_threads = [], threading.active_count()
    with pytest.raises(KeyError, match="last"):
        seen.extend(read_ahead(items(), 2))
    assert seen == list(read_ahead(range(n_items), 2)) == list(range(n_items))
    assert threading.active_count() == n_threads


def test_reading_ahead_stays_one_item_ahead():
    source = iter(range(100))
    ahead = read_ahead(source, 2)
    assert [next(ahead) for _ in range(5)] == [0, 1, 2, 3, 4]
    ahead.close()
    assert next(source) in (5, 6)  # it may not have started on 5


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_all_cores_stop_at_the_quota_of_a_container(tmp_path, files, most):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (most or usable_cores(tmp_path / "none"))
