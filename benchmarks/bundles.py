"""Bundles' int8 models against the first one's, on one thread: python benchmarks/bundles.py BUNDLE…"""

import sys

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.sessions import Session
from timing import in_turns, print_ratios

RUNS = 10

if __name__ == "__main__":
    bundles = {name: Bundle.open(name) for name in sys.argv[1:]}
    for task in bundles[sys.argv[1]].models:
        jobs = {}
        for name, bundle in bundles.items():
            if model := bundle.models.get(task):
                session = Session(bundle.read(model.variants["int8"]))
                pixels = np.random.default_rng(0).integers(0, 256, (RUNS, *model.preprocessing.shape, 3), "u1")
                jobs[name] = lambda session=session, pixels=pixels: list(map(session.predict, pixels))
        print(task)
        print_ratios(in_turns(jobs, rounds=15), RUNS, sys.argv[1])
