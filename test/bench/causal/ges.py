"""Runs causal-learn's GES on the JSON columns of standard input, and prints its time and edges."""

import importlib
import json
import sys
import time

# By name, since only this optional comparison needs them.
numpy = importlib.import_module("numpy")
ges = importlib.import_module("causallearn.search.ScoreBased.GES").ges

columns = json.load(sys.stdin)
names = list(columns)
data = numpy.array(list(columns.values())).T
began = time.perf_counter()
graph = ges(data)["G"].graph
seconds = time.perf_counter() - began
json.dump({"seconds": seconds,
           "pairs": [(names[i], names[j]) for i in range(len(names)) for j in range(i)
                     if graph[i][j]]}, sys.stdout)
