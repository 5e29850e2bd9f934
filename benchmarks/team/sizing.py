"""What a call costs a replica and its PostgreSQL, for agents whose histories grow past the budget.

It reports processor time, which holds on a busy machine too. Linux only.
"""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from cluster import cluster

from support import Provider, Reply, prose
from support.postgres import Postgres, _programs


def seconds(pid, children=False):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if children else 13])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1e3


def measure(replica, db):
    pids = [pid for (pid,) in db.execute("SELECT pid FROM pg_stat_activity")]
    postmaster = int(Path(f"/proc/{pids[0]}/stat").read_text().rpartition(")")[2].split()[1])
    database = seconds(postmaster, children=True) + sum(map(seconds, pids))
    (size,) = db.execute("SELECT pg_database_size(current_database())").fetchone()
    return seconds(replica.pid), database, megabytes(replica.pid), size / 1e6


def agent(caller, number, steps, tokens):
    """Returns the bytes of its last request."""
    talk = caller.conversation("messages", stream=True).user(f"Task {number}.")
    for step in range(steps):
        text = prose(tokens, number * steps + step)
        talk.tool("read", {"path": f"src/{number}_{step}.txt"}, text)
        (answer := talk.post()).raise_for_status()
    return len(answer.request.content)


def main(agents, steps, tokens):
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        provider.strict = False
        provider._size = lambda request: len(request.raw) // 5  # counting would hog the machine
        provider.default = lambda request: provider.requests.clear() or Reply("Done.")
        postgres = Postgres(_programs(), folder)
        postgres.start()
        try:
            database = postgres.new_database()
            with (
                cluster(1, provider.url, database) as ([replica], people),
                psycopg.connect(database, autocommit=True) as db,
                ThreadPoolExecutor(agents) as pool,
            ):
                caller = people["admin"].at(replica.url)
                caller.api("PUT", "/limit", {"dollars": 1e9})
                agent(caller, agents, 3, tokens)
                before = measure(replica, db)
                sizes = list(pool.map(lambda n: agent(caller, n, steps, tokens), range(agents)))
                caller.request("GET", "/fanfold/search?q=task").raise_for_status()  # to index it
                after = measure(replica, db)
                (folds,) = db.execute("SELECT count(*) FROM folds").fetchone()
        finally:
            postgres.stop()
    own, shared, memory, disk = (new - old for old, new in zip(before, after, strict=True))
    calls, history = agents * steps, sum(sizes) / 1e6
    print(f"{calls} calls, {folds} folds, {history:.1f} MB of history at the end")
    print(f"replica     {own / calls * 1e3:.1f} ms of processor time a call")
    print(f"PostgreSQL  {shared / calls * 1e3:.1f} ms of processor time a call")
    print(f"memory      {before[2]:.0f} MB at the start, {memory:.0f} MB more at the end")
    print(f"disk        {disk:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=8)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=1_500, help="of each tool result")
    main(**vars(parser.parse_args()))
