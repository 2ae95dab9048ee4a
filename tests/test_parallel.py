"""Threads."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import threadpoolctl

import logitchoice as lc
from logitchoice import cores, parallel, progress
from logitchoice.estimation import search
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

    with lc.config_context(n_jobs=4):
        assert list(parallel.thread_map(table, [3] * 4)) == [[0, 1, 2]] * 4
    assert entered == [3]


def _llf(kind):
    return data.build(kind).fit().llf


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(block, "DOUBLES_PER_BLOCK", 200)
    monkeypatch.setattr(parallel, "default_threads", lambda: 2)
    expected = _llf("mnl")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_llf, ["mnl"]).get(timeout=60) == expected


def test_work_inside_work_does_not_wait_for_a_thread():
    with lc.config_context(n_jobs=2):
        sums = parallel.thread_map(lambda n: sum(parallel.thread_map(abs, range(n))), [3, 4, 5])
        assert list(sums) == [3, 6, 10]


def test_fits_in_several_threads_agree_and_leave_blas_as_it_was():
    kinds = ["mixed", "mnl", "nested", "mixed"]
    expected, before = [data.fitted(kind) for kind in kinds], threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for results, alone in zip(pool.map(lambda kind: data.build(kind).fit(), kinds), expected, strict=True):
            same_fit(results, alone, 1e-12)
    assert threadpoolctl.threadpool_info() == before


def test_the_default_count_obeys_affinity_quota_and_environment(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    for quota, requested, expected in [(64, "", 6), (3, "", 3), (64, "2", 2), (64, "4,2", 4), (64, "0", 6)]:
        monkeypatch.setattr(cores, "quota", lambda quota=quota: quota)
        monkeypatch.setenv("OMP_NUM_THREADS", requested)
        assert cores.default_threads() == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(parallel.thread_map(lambda _: threading.current_thread(), range(4))) == {threading.current_thread()}


@pytest.mark.parametrize("membership, files, expected", [
    ("0::/", {"cpu.max": "150000 100000"}, 2),
    ("0::/jobs/one", {"jobs/cpu.max": "300000 100000", "jobs/one/cpu.max": "max 100000"}, 3),
    ("2:cpu,cpuacct:/pod", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 1),
    ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
])  # fmt: skip
def test_a_containers_quota(tmp_path, membership, files, expected):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.quota(tmp_path, tmp_path / "membership") == expected


class _PerThreadBlas(threading.local):
    """A controller of a library whose limit is the calling thread's, as with OpenMP."""

    num_threads = 4

    @property
    def lib_controllers(self):
        return [self]

    @contextmanager
    def limit(self, limits):
        before, self.num_threads = self.num_threads, limits
        yield
        self.num_threads = before


def test_blas_is_limited_in_each_worker(monkeypatch):
    blas = _PerThreadBlas()
    monkeypatch.setattr(parallel, "_blas_libraries", lambda: [blas])
    with lc.config_context(n_jobs=2):
        assert list(parallel.thread_map(lambda _: blas.num_threads, range(4))) == [1] * 4
    assert blas.num_threads == 4


def test_other_threads_can_still_limit_blas_after_a_fit():
    def limited():
        with threadpoolctl.threadpool_limits(1, "blas"):
            return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    data.build("logit").fit()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() <= {1}


@pytest.mark.parametrize("method", search.METHODS)
def test_a_search_leaves_global_state_alone(method, monkeypatch):
    """The filters must be the user's own even during the search, when other threads would see any change."""
    model, seen, evaluate = data.build("logit"), [], search.Likelihood.evaluate
    model.fit(method=method)  # Importing an optimiser may add filters of SciPy's.

    def watched(*arguments, **options):
        seen.append(warnings.filters[0][0])
        return evaluate(*arguments, **options)

    monkeypatch.setattr(search.Likelihood, "evaluate", watched)
    warnings.simplefilter("error")
    random, errors = np.random.get_state(), np.geterr()
    model.fit(method=method)
    assert set(seen) == {"error"} and np.geterr() == errors
    np.testing.assert_equal(np.random.get_state(), random)


def test_no_console_means_no_bar(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(sys, "stderr", None)
    same_fit(data.build("logit").fit(), data.fitted("logit"))


_SCRIPT = """
import multiprocessing, threading
import logitchoice as lc
from logitchoice import parallel, progress

def work():
    with lc.config_context(n_jobs=2), progress.reporting("Working"):
        print(sum(parallel.thread_map(abs, range(5))))

progress.SECONDS_BEFORE_PROGRESS = 0
work()
multiprocessing.set_start_method("spawn")
threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
"""


def test_work_goes_on_after_the_main_script_and_the_bar_fixes_no_start_method():
    done = subprocess.run([sys.executable, "-c", _SCRIPT], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["10", "10"], done.stderr
