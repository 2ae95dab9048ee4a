"""Threads."""

import time
from concurrent.futures import ThreadPoolExecutor

import threadpoolctl

from logitchoice import parallel
from tests import data
from tests.helpers import same_fit


def test_a_shared_table_is_built_by_one_thread():
    entered = []

    @parallel.shared_table
    def table(size):
        entered.append(size)
        time.sleep(0.05)
        return list(range(size))

    with parallel.running(n_jobs=4):
        assert list(parallel.thread_map(table, [3] * 4)) == [[0, 1, 2]] * 4
    assert entered == [3]


def test_fits_in_several_threads_agree_and_leave_blas_as_it_was():
    kinds = ["mixed", "mnl", "nested", "mixed"]
    expected, before = [data.fitted(kind) for kind in kinds], threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for results, alone in zip(pool.map(lambda kind: data.build(kind).fit(), kinds), expected, strict=True):
            same_fit(results, alone, 1e-12)
    assert threadpoolctl.threadpool_info() == before
