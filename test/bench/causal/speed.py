"""The speed and memory of training."""

import contextlib
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psycopg2

from bench.causal.generated import load, random_graph, run_graph
from bench.causal.scores import graph_scores


def timed_training(cursor: Any, model: str, source: str) -> float:
    began = time.perf_counter()
    cursor.execute("SELECT perfce_train(%s, source => %s)", (model, source))
    return time.perf_counter() - began


def discovery(cursor: Any) -> None:
    """$GES_PYTHON may name a Python that has causal-learn."""
    rng = random.Random(1)
    names, weights = random_graph(rng, 20)
    columns = run_graph(rng, names, weights, 3600, {})
    load(cursor, "twenty", {name: columns[name] for name in sorted(names)})
    seconds = sorted(timed_training(cursor, "twenty", "twenty") for _ in range(5))[2]
    cursor.execute("SELECT cause, effect FROM perfce_edges('twenty')")
    f1, distance = graph_scores(set(cursor), set(weights))
    print(f"20 KPIs by 3,600 rows, all of perfce_train: {seconds * 1000:.0f} ms, skeleton F1 "
          f"{f1:.2f}, distance {distance}")

    rival = subprocess.run(
        [os.environ.get("GES_PYTHON") or sys.executable, Path(__file__).with_name("ges.py")],
        input=json.dumps(columns, sort_keys=True), capture_output=True, text=True)
    if rival.returncode != 0:
        print(f"GES skipped (set GES_PYTHON): {rival.stderr.strip().splitlines()[-1]}")
        return
    result = json.loads(rival.stdout)
    f1, _ = graph_scores({(a, b) for a, b in result["pairs"]}, set(weights))
    print(f"causal-learn's GES: {result['seconds']:.2f} s, skeleton F1 {f1:.2f}; "
          f"{result['seconds'] / seconds:.0f} times as long")


def create_wide_table(cursor: Any, table: str, kpis: int, rows: int) -> None:
    """Layers of ten KPIs, each driven by three of the layer before, one of them non-linearly."""
    rng = random.Random(1)
    query = f"SELECT ts FROM generate_series(1, {rows}) ts"
    for first in range(0, kpis, 10):
        columns = []
        for number in range(first, first + 10):
            a, b, c = (f"k{n}" for n in rng.sample(range(first - 10, first), 3))
            driven = f" + 0.5 * {a} - 0.4 * {b} + 0.6 * greatest({c}, 0)" if first else ""
            columns.append(f"random() - 0.5{driven} AS k{number}")
        query = f"SELECT *, {', '.join(columns)} FROM ({query} OFFSET 0) layer"
    cursor.execute(f"SELECT setseed(0.5); CREATE UNLOGGED TABLE {table} AS {query}")


def peak_megabytes(pid: int) -> float:
    """The process's peak resident memory, less the shared buffers that it has touched."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return (int(status["VmHWM"].split()[0]) - int(status["RssShmem"].split()[0])) / 1024


def scale(cursor: Any) -> None:
    for kpis, rows in ((150, 8640), (150, 86400), (150, 864000), (1000, 3600)):
        create_wide_table(cursor, "wide", kpis, rows)
        # A backend of its own, whose peak does not include making the table.
        with contextlib.closing(psycopg2.connect(cursor.connection.dsn)) as session:
            seconds = timed_training(session.cursor(), "wide", "wide")
            megabytes = peak_megabytes(session.get_backend_pid())
        print(f"{kpis} KPIs by {rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
        cursor.execute("DROP TABLE wide")
