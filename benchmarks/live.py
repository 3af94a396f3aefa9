"""A live history against Redis sorted sets with a Lua script: score an event, then record it.

python -m benchmarks.live [--events N] [--requests N] [--only TEXT] [--keep DAYS]

Both give the same 24 features: the count, sum, mean and maximum of the amounts in 1, 7 and 30 days,
for a card and a terminal. The stored events span 100 days, in which a card has 200 and a terminal
100. One more card is hot: it has 28,000 in the last 30 days. Each worker sends its next request as
soon as it has an answer. CPU time is that of all workers and of Redis, for each request.
"""

import argparse
import multiprocessing
import resource
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import redis

import countwise.live
from benchmarks.harness import print_machine

DAY, HOT_CARD, HOT_EVENTS = 86_400, 0, 28_000
WINDOWS = [DAY, 7 * DAY, 30 * DAY]
END = 100 * DAY
PAUSE = 0.001  # between the requests that go on during a snapshot

# A member is "amount:id", so a retry counts once. One scan of a key serves its three windows.
SCRIPT = """
local now, out = tonumber(ARGV[1]), {}
local starts = {now - 86400, now - 604800, now - 2592000}
for _, key in ipairs(KEYS) do
    local n, sum, max, stop = 0, 0, -1, '(' .. now
    for _, start in ipairs(starts) do
        for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, '(' .. start, stop)) do
            local amount = tonumber(string.match(member, '^[^:]+'))
            n, sum = n + 1, sum + amount
            if amount > max then max = amount end
        end
        stop = start
        out[#out + 1] = string.format('%d %.2f %.6f %.2f', n, sum, n > 0 and sum / n or -1, max)
    end
    redis.call('ZADD', key, now, ARGV[2])
end
return table.concat(out, ' ')
"""


def make_events(n, n_stored, first_id, start, stop):
    rng = np.random.default_rng(first_id)
    return {
        "tx": np.arange(first_id, first_id + n),
        "card": rng.integers(1, n_stored // 200 + 1, n),
        "terminal": rng.integers(n_stored // 100, size=n),
        "at": np.sort(rng.integers(start, stop, n)),
        "amount": rng.gamma(2, 30, n).round(2),
    }


def stored_events(n):
    events = make_events(n, n, 0, 0, END)
    recent = np.flatnonzero(events["at"] > END - 29 * DAY)
    events["card"][np.random.default_rng(0).choice(recent, HOT_EVENTS, replace=False)] = HOT_CARD
    return events


def as_rows(events):
    columns = (column.tolist() for column in events.values())
    return [dict(zip(events, row, strict=True)) for row in zip(*columns, strict=True)]


def live_scorer(address, durable):
    live = countwise.live.connect(address, durable=durable)

    def score(row):
        features = live.transform_one(row)
        live.partial_fit_one(row)
        return features

    return score


def lua_scorer(address, durable):
    script = redis.Redis.from_url(address).register_script(SCRIPT)

    def score(row):
        keys = f"card:{row['card']}", f"terminal:{row['terminal']}"
        reply = script(keys, (row["at"], f"{row['amount']}:{row['tx']}"))
        return np.array(reply.split(), float)

    return score


def fill_sorted_sets(client, events):
    for column in ("card", "terminal"):
        order = events[column].argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(events[column][order])) + 1):
            amounts, ids, times = (events[name][rows].tolist() for name in ("amount", "tx", "at"))
            members = {f"{a}:{tx}": at for a, tx, at in zip(amounts, ids, times, strict=True)}
            client.zadd(f"{column}:{events[column][rows[0]]}", members)


@contextmanager
def redis_server(folder):
    socket = f"{folder}/socket"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--dir", folder, "--save", ""]
    command += ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            client = redis.Redis(unix_socket_path=socket, socket_timeout=60)
            for _ in range(100):
                with suppress(redis.ConnectionError):
                    client.ping()
                    break
                time.sleep(0.1)
            yield client, f"unix://{socket}"
        finally:
            process.kill()


def work(make_scorer, rows, barrier, results):
    score, seconds = make_scorer(), []
    for row in rows[:20]:
        score(row)
    barrier.wait()
    barrier.wait()
    cpu = time.process_time()
    for row in rows[20:]:
        before = time.perf_counter()
        score(row)
        seconds.append(time.perf_counter() - before)
    barrier.wait()
    score(rows[-1])  # a worker that is done early must still apply the others' events
    results.put((seconds, time.process_time() - cpu))


def measure(make_scorer, rows, n_workers, client):
    """The median and 99th percentile of latency, CPU time a request, and requests a second."""

    def server_cpu():
        used = client.info("cpu")
        return used["used_cpu_sys"] + used["used_cpu_user"]

    spawn = multiprocessing.get_context("spawn")
    barrier, results = spawn.Barrier(n_workers + 1, timeout=900), spawn.Queue()
    workers = [
        spawn.Process(target=work, args=(make_scorer, rows[i::n_workers], barrier, results))
        for i in range(n_workers)
    ]
    for worker in workers:
        worker.start()
    barrier.wait()
    cpu, start = server_cpu(), time.perf_counter()
    barrier.wait()
    barrier.wait()
    wall, cpu = time.perf_counter() - start, server_cpu() - cpu
    seconds, cpus = zip(*(results.get() for _ in workers), strict=True)
    for worker in workers:
        worker.join()
    seconds = np.concatenate(seconds)
    p50, p99 = np.percentile(seconds, [50, 99]) * 1e6
    return p50, p99, (cpu + sum(cpus)) / len(seconds) * 1e6, len(seconds) / wall


def measure_upkeep(address, rows):
    """What a worker pays outside of requests, and what requests wait while it does."""
    before, start = resident_mb(), time.perf_counter()
    live, rows = countwise.live.connect(address, durable=False), iter(rows)
    print(f"connect {time.perf_counter() - start:.1f} s, {resident_mb() - before:,.0f} MB")
    for row in islice(rows, 20):
        live.partial_fit_one(row).transform_one(row)
    live.forget_keys("card", row["card"]).snapshot()  # which loads their kernels
    for name, job in (
        ("snapshot", live.snapshot),
        ("erasure", partial(live.forget_keys, "card", row["card"] + 1)),
    ):
        thread, seconds, start = threading.Thread(target=job), [], time.perf_counter()
        thread.start()
        while thread.is_alive():
            row, before = next(rows), time.perf_counter()
            time.sleep(PAUSE)  # waking up counts too, since it must wait for the GIL
            live.transform_one(row)
            live.partial_fit_one(row)
            seconds.append(time.perf_counter() - before - PAUSE)
        p99, longest = np.percentile(seconds, [99, 100]) * 1000
        total = time.perf_counter() - start
        print(f"  {name} {total:.1f} s; requests: p99 {p99:.1f} ms, longest {longest:.0f} ms")


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def require_same_features(names, live_score, lua_score, rows):
    order = [
        names.index(f"{key}_{feature}_{window}")
        for key in ("card", "terminal")
        for window in WINDOWS
        for feature in ("Total", "amount_Sum", "amount_Mean", "amount_Max")
    ]
    for row in rows:
        np.testing.assert_allclose(live_score(row)[order], lua_score(row), atol=1e-5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="stored beforehand")
    parser.add_argument("--requests", type=int, default=8000)
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    parser.add_argument("--keep", type=int, help="days, so that each snapshot compacts")
    options = parser.parse_args()
    print_machine(["countwise", "redis"])
    events, n_used = stored_events(options.events), options.events

    def requests(n, is_hot=False):
        nonlocal n_used
        start, stop = (END * used // options.events for used in (n_used, n_used + n))
        rows = as_rows(make_events(n, options.events, n_used, start, stop + 1))
        n_used += n
        return [row | {"card": HOT_CARD} for row in rows] if is_hot else rows

    model = countwise.HistoryFeaturizer(
        ["card", "terminal"],
        time="at",
        id="tx",
        values="amount",
        windows=WINDOWS,
        features=["total", "sum", "mean", "max"],
        fill_value=-1,
        keep=options.keep and options.keep * DAY,
    ).fit(events)
    with tempfile.TemporaryDirectory() as folder, redis_server(folder) as (client, url):
        contenders = {
            "sorted sets": partial(lua_scorer, f"{url}?db=1"),
            "live, SQLite": partial(live_scorer, Path(folder, "events.db")),
            "live, Redis": partial(live_scorer, url),
        }
        fill_sorted_sets(redis.Redis.from_url(f"{url}?db=1"), events)
        for address in (Path(folder, "events.db"), url):
            countwise.live.connect(address, model, durable=False).close()
        scorers = [contenders[name](False) for name in ("live, SQLite", "sorted sets")]
        names = list(model.get_feature_names_out())
        require_same_features(names, *scorers, requests(100) + requests(3, is_hot=True))
        del scorers, model, events

        print(f"\n{options.events:,} stored events; times in µs")
        print(f"{'':44}{'p50':>8}{'p99':>9}{'CPU':>8}{'a second':>10}")
        cases = [("hot card", False, 1), ("hot card", True, 1)]
        cases += [(f"workers={n}", durable, n) for durable in (False, True) for n in (1, 4)]
        for case, durable, n_workers in cases:
            client.config_set("appendfsync", "always" if durable else "no")
            is_hot = case == "hot card"
            rows = requests(320 if is_hot else options.requests, is_hot)
            for name, make_scorer in contenders.items():
                title = f"{case}, {'durable' if durable else 'not durable'}: {name}"
                if options.only in title:
                    figures = measure(partial(make_scorer, durable), rows, n_workers, client)
                    print(
                        "{:44}{:8,.0f}{:9,.0f}{:8,.0f}{:10,.0f}".format(title, *figures), flush=True
                    )
        for name, address in (("SQLite", Path(folder, "events.db")), ("Redis", url)):
            if options.only in f"upkeep, {name}":
                client.config_set("appendfsync", "no")
                print(f"upkeep, {name}: ", end="", flush=True)
                spawn = multiprocessing.get_context("spawn")
                process = spawn.Process(target=measure_upkeep, args=(address, requests(60_000)))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
