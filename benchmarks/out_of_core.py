"""A Parquet data set that is larger than the workers' combined memory, fitted on a local cluster.

python benchmarks/out_of_core.py
"""

import logging
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from harness import IDS, formula, long_data, report, run

import logitchoice as lc

WORKERS, MEMORY_EACH, FILES, CASES_PER_FILE = 2, 1e9, 100, 26_000


def out_of_core():
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            part = long_data(CASES_PER_FILE, 1, 10, 10, seed=number).drop(columns="person")
            part.assign(case=part.case + number * CASES_PER_FILE).to_parquet(f"{folder}/{number}.parquet", index=False)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        limits = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": MEMORY_EACH}
        quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
        with LocalCluster(**limits, **quiet) as cluster, Client(cluster):
            start = time.perf_counter()
            results = lc.ConditionalLogit.from_formula(formula(10), dd.read_parquet(folder), **IDS).fit(disp=0)
            seconds = time.perf_counter() - start
    worst = np.abs((results.params - [0.6, -0.6] * 5) / results.bse).max()
    assert results.converged and results.nobs == FILES * CASES_PER_FILE and worst < 4
    detail = f"{size / 1e9:.1f} GB, {10 * results.nobs:,} rows, in {seconds:.0f} s"
    report("Parquet files over the workers' combined memory limit", detail, size / WORKERS / MEMORY_EACH, at_least=1)


if __name__ == "__main__":
    run({"out_of_core": out_of_core})
