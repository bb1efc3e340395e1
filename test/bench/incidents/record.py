"""Plays scenarios against the extension, and keeps the recordings."""

import contextlib
import dataclasses
import os
import time
from pathlib import Path
from typing import Any, Iterator, Optional

import psycopg2

from harness import Cluster
from harness.cluster import Settings

from .clients import Load
from .recording import RECORDER_SETTINGS, Recording, Window, next_second, sleep_until
from .scenario import SCENARIOS, Play, Scenario

BASELINE_SECONDS = 15
FAULT_SECONDS = 12
SETTLE_SECONDS = 3
REMOVED_SECONDS = 6
BITE = 1.5


@contextlib.contextmanager
def under_way(scenario: Scenario, seed: int,
              settings: Optional[Settings] = None) -> Iterator[tuple[Cluster, Play]]:
    """A new cluster under the scenario's steady load. Its history starts after the set-up."""
    with scenario.cluster({**RECORDER_SETTINGS, **(settings or {})}) as cluster, \
            Play(scenario, cluster, seed) as play:
        # Left to itself, the kernel would write the set-up's files back during the fault.
        os.sync()
        play.start()
        time.sleep(0.3)
        cluster.reload({"perfce.enabled": "on"})
        try:
            yield cluster, play
        finally:
            for line in cluster.crashes():
                print("CRASH", line)


def hold(seconds: int) -> Window:
    """Lets whole seconds pass."""
    since = next_second()
    sleep_until(since + seconds)
    return since, since + seconds


def _clients_saw(load: Load, baseline: Window, window: Window) -> dict[str, Any]:
    before, during = load.experience(*baseline), load.experience(*window)
    return {"application": load.application, "baseline": dataclasses.asdict(before),
            "fault": dataclasses.asdict(during), "worse": during.worse_than(before)}


def _ask(cluster: Cluster, query: str) -> list[dict[str, Any]]:
    """An error is perfce's answer too, and must not cost the recording."""
    try:
        return cluster.dicts(query)
    except psycopg2.Error as error:
        return [{"cause": "error", "culprit": str(error).splitlines()[0]}]


def _detection_delay(incidents: list[dict[str, Any]], injected: float) -> Optional[float]:
    delays = [found["detected"].timestamp() - injected for found in incidents
              if "detected" in found]
    return min((delay for delay in delays if delay >= 0), default=None)


def record(name: str, seed: int, recording: Recording, settings: Settings) -> str:
    """Records one run, and returns a line about it."""
    scenario = SCENARIOS[name]
    with under_way(scenario, seed, settings) as (cluster, play):
        baseline = hold(BASELINE_SECONDS)
        window = baseline[1], baseline[1] + FAULT_SECONDS
        answers = play.inject()
        # The window's last second is complete only once the next has begun.
        sleep_until(window[1] + 0.3)
        bare = _ask(cluster, "SELECT * FROM perfce_diagnose()")
        incidents = _ask(cluster, "SELECT * FROM perfce_incidents ORDER BY id")
        manifest: dict[str, Any] = {
            "kind": "incident", "scenario": name, "group": scenario.group, "seed": seed,
            "doses": play.stage.doses, "protocol": play.stage.protocol, "settings": dict(settings),
            "baseline": baseline, "window": window,
            "answers": [dataclasses.asdict(answer) for answer in answers],
            "detected_after": _detection_delay(incidents, window[0]),
            "bare": bare, "incidents": incidents}
        if scenario.group == "pair":
            play.remove_last_fault()
            time.sleep(SETTLE_SECONDS - 1)
            manifest["without_second"] = hold(REMOVED_SECONDS)
            time.sleep(0.3)
        for load in play.stage.loads:
            load.check()
        manifest["clients"] = [_clients_saw(load, baseline, window) for load in play.stage.steady]
        worse = max(seen["worse"] for seen in manifest["clients"])
        manifest["discarded"] = worse < BITE and answers[0].cause != "healthy"
        play.end()
        recording.save_history(cluster)
        recording.finish(cluster, play.stage.database, manifest)
    top: dict[str, Any] = next(iter(manifest["bare"]), {})
    right = any(answer.matches(top.get("cause", ""), top.get("culprit")) for answer in answers)
    return (f"clients {worse:.1f}x worse{', discarded' if manifest['discarded'] else ''}; "
            f"{'right' if right else 'WRONG'}: {top.get('cause')} {top.get('culprit') or ''}")


def record_all(names: list[str], seeds: list[int], directory: Path, again: bool,
               settings: Settings) -> int:
    """Records what is not yet there, a seed at a time. Returns the number of failed runs."""
    failures = 0
    for seed in seeds:
        for name in names:
            recording = Recording(directory / f"{name}-{seed}")
            if recording.complete() and not again:
                continue
            began = time.monotonic()
            try:
                reason = SCENARIOS[name].unavailable()
                line = f"skipped: {reason}" if reason else record(name, seed, recording, settings)
            except (RuntimeError, OSError, psycopg2.Error) as error:
                failures += 1
                line = f"FAILED: {error}"
            print(f"{name}-{seed} ({time.monotonic() - began:.0f} s): {line}", flush=True)
    return failures
