"""Calls that run on workers give the results of a plain loop, or a clear error."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from threadpoolctl import threadpool_info

import relin
from relin import parallel
from relin.errors import WorkersLost
from relin.parallel import Workers, in_parallel

FOUR = [(n,) for n in range(4)]


def cluster_of(workers):
    from distributed import LocalCluster

    return LocalCluster(workers, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")


@pytest.mark.parametrize(("jobs", "threads"), [(1, False), (2, False), (2, True)])
def test_results_come_in_order_from_one_blas_thread_and_calls_are_read_lazily(jobs, threads):
    def slowly(n):
        time.sleep(0.02 * (n % 3))
        return n, {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    read = []
    calls = ((read.append(n) or n,) for n in range(60))
    results = in_parallel(slowly, calls, Workers(jobs=jobs), threads=threads)
    first = next(results)
    assert len(read) < 60
    assert [first, *results] == [(n, {1}) for n in range(60)]


def test_a_dead_process_or_other_code_is_an_error(monkeypatch):
    with pytest.raises(WorkersLost, match="a worker died"):
        list(in_parallel(os._exit, FOUR, Workers(jobs=2)))
    monkeypatch.setattr(parallel, "_code", lambda: "edited")
    with pytest.raises(WorkersLost, match="another version of relin"):
        list(in_parallel(abs, FOUR, Workers(jobs=2)))


@pytest.mark.slow
def test_no_child_outlives_a_killed_parent():
    program = (
        "import os, time; from relin.parallel import Workers, in_parallel\n"
        "def wait(): os.write(1, b'%d\\n' % os.getpid()); time.sleep(100)\n"
        "list(in_parallel(wait, [()] * 2, Workers(jobs=2)))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        children = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
    _, alive = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


@pytest.mark.slow
def test_what_goes_wrong_on_a_cluster_is_an_error():
    from distributed.config import dask  # with the defaults of distributed

    lock = threading.Lock()
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), cluster_of(1) as cluster:
        workers = Workers(scheduler=cluster.scheduler_address)
        assert os.getpid() not in in_parallel(os.getpid, [()] * 3, workers)
        with pytest.raises(ZeroDivisionError):
            list(in_parallel(lambda n: 1 / n, FOUR, workers))
        with pytest.raises(relin.RelinError, match="cannot be pickled"):
            list(in_parallel(lambda n: lock.locked(), FOUR, workers))
        with pytest.raises(WorkersLost, match="KilledWorker"):
            list(in_parallel(os._exit, [(1,)], workers))


@pytest.mark.slow
def test_a_lost_or_absent_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 2)
    program = (
        "import time; from distributed import LocalCluster\n"
        "cluster = LocalCluster(1, threads_per_worker=1, processes=False, protocol='tcp', "
        "host='127.0.0.1', dashboard_address=None)\n"
        "print(cluster.scheduler_address, flush=True); time.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as cluster:
        workers = Workers(scheduler=cluster.stdout.readline().decode().strip())
        threading.Timer(3, cluster.kill).start()
        with pytest.raises(WorkersLost, match="rerun to resume"):
            list(in_parallel(time.sleep, [(60,)] * 4, workers))
    with pytest.raises(relin.RelinError, match="No Dask scheduler answers"):
        list(in_parallel(abs, FOUR, workers))
