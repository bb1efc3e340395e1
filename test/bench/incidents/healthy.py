"""Counts false incidents under a healthy load that varies, with checkpoints and autovacuum."""

import time

from harness.cluster import Settings

from .campaign import ORDINARY
from .clients import Load
from .record import under_way
from .recording import Recording
from .workloads import payments

HOUSEKEEPING = {"checkpoint_timeout": "1min", "autovacuum_naptime": "15s"}


def count_false_incidents(recording: Recording, seed: int, minutes: float,
                          settings: Settings) -> int:
    with under_way(ORDINARY, seed, {**HOUSEKEEPING, **settings}) as (cluster, play):
        stage = play.stage
        usual = payments(stage)
        read = f"\\set id random(1, {usual.rows})\nSELECT amount FROM {usual.table} WHERE id = :id;"
        visitors: list[Load] = []
        began = time.time()
        end = began + minutes * 60
        # Up to three more applications come and go, so the rate varies about fourfold.
        while time.time() < end:
            time.sleep(min(stage.rng.uniform(15, 45), max(0.0, end - time.time())))
            if len(visitors) > stage.rng.randint(0, 2):
                visitors.pop(stage.rng.randrange(len(visitors))).stop()
            else:
                visitors.append(stage.load(stage.rng.choice([usual.load.script, read]),
                                           stage.rng.randint(2, 8), stage.rng.randint(50, 250)))
        usual.load.check()
        incidents = cluster.dicts("SELECT * FROM perfce_incidents ORDER BY id")
        normal = usual.load.experience(began, end)
        for found in incidents:
            # A machine that really did stall makes a true incident: let the reader tell.
            window = (found["began"].timestamp(),
                      found["ended"].timestamp() if found["ended"] else end)
            print("  {began} to {ended}: {cause} {culprit}".format(**found),
                  f"(clients {usual.load.experience(*window).worse_than(normal):.1f}x worse)")
        checkpoints = cluster.log().count("checkpoint complete")
        vacuums = cluster.value("SELECT sum(autovacuum_count + autoanalyze_count) "
                                "FROM pg_stat_user_tables", dbname=stage.database)
        print(f"{len(incidents)} incidents in {minutes:g} healthy minutes, with {checkpoints} "
              f"checkpoints and {vacuums} automatic vacuums and analyses")
        recording.save_history(cluster)
        play.end()
        recording.finish(cluster, stage.database, {"kind": "healthy", "seed": seed,
                                                   "window": (began, end), "incidents": incidents})
    return len(incidents)
