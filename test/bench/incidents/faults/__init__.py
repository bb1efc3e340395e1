"""Every scenario, by group.

base   one usual road to each cause and verdict
hard   other roads to the same causes, and causes hidden behind another's waits
pair   two causes at once
decoy  harmless changes, alone or at the same moment as a fault
"""

from . import decoys, host, locks, pairs, queries, writes

__all__ = ["decoys", "host", "locks", "pairs", "queries", "writes"]
