"""Threads."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from logitchoice import parallel
from logitchoice.likelihoods import block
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


def _llf(kind):
    return data.build(kind).fit().llf


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(block, "DOUBLES_PER_BLOCK", 200)
    monkeypatch.setattr(parallel, "DEFAULT_THREADS", 2)
    expected = _llf("mnl")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_llf, ["mnl"]).get(timeout=60) == expected


def test_work_inside_work_does_not_wait_for_a_thread():
    with parallel.running(n_jobs=2):
        sums = parallel.thread_map(lambda n: sum(parallel.thread_map(abs, range(n))), [3, 4, 5])
        assert list(sums) == [3, 6, 10]


def test_fits_in_several_threads_agree_and_leave_blas_as_it_was():
    kinds = ["mixed", "mnl", "nested", "mixed"]
    expected, before = [data.fitted(kind) for kind in kinds], threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for results, alone in zip(pool.map(lambda kind: data.build(kind).fit(), kinds), expected, strict=True):
            same_fit(results, alone, 1e-12)
    assert threadpoolctl.threadpool_info() == before
