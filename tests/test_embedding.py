"""The library as a guest in other programs."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

from fastpmf import compile_kernels, datasets, fit, load
from tests.conftest import ROOT
from tests.model import test_serving


def work(seed):
    data = datasets.make_observations(datasets.make_model(10, 4, 3), 120_000)
    return fit(data, 3, seed=seed, n_threads=2).log_prob(data, n_threads=2).sum()


@pytest.fixture(scope="module")
def expected():
    compile_kernels()
    return [work(0), work(1)]


def python(code, cwd=ROOT, **environment):
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    return subprocess.Popen(
        command, cwd=cwd, env={**os.environ, **environment}, stdout=subprocess.PIPE, text=True
    )


def output(process):
    text = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return text.strip()


def test_eight_threads_at_once(expected):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, [0, 1] * 4)) == expected * 4


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes(expected, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(work, [0, 1]).get(200) == expected


def test_joblib(expected):
    assert joblib.Parallel(2)(joblib.delayed(work)(seed) for seed in (0, 1)) == expected


TINY = """
import fastpmf
print(fastpmf.__file__, fastpmf.fit([[0], [0], [0], [1]], 1, smoothing=0).marginal(0))
"""


def test_with_no_writable_folder(tmp_path):
    # Permissions do not bind root, so a file stands wherever a cache folder would go.
    shutil.copytree(
        ROOT / "fastpmf", tmp_path / "fastpmf", ignore=shutil.ignore_patterns("__pycache__")
    )
    blocker = tmp_path / "fastpmf" / "_kernels" / "__pycache__"
    blocker.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker / "none"))
    assert (
        output(python(TINY, tmp_path, **folders)) == f"{tmp_path}/fastpmf/__init__.py [0.75 0.25]"
    )
    assert not list(tmp_path.rglob("*.nbi"))


def test_two_processes_fill_a_cold_cache_and_a_third_compiles_nothing(tmp_path):
    both = [python(TINY, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert all(output(process).endswith("[0.75 0.25]") for process in both)
    log = output(python(TINY, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1"))
    assert "data loaded" in log
    assert "saved" not in log


def test_fits_of_a_small_table_compile_one_kernel(tmp_path):
    code = """
        import fastpmf
        table = {n: [f"{row * n % 7 % 2}" for row in range(400)] for n in range(1, 7)}
        print(fastpmf.fit(table, 2), fastpmf.fit(table).predict(table, 1))
    """
    output(python(code, NUMBA_CACHE_DIR=str(tmp_path)))
    assert [path.name.partition(".")[0] for path in tmp_path.rglob("*.nbi")] == ["small_em"]


@pytest.mark.parametrize(
    "call",
    [
        "fit(data, 8, n_threads=1, **endless)",
        "fit(data, 8, n_threads=2, **endless)",
        "fastpmf.fit_many([data] * 3, 8, n_threads=2, **endless)",
        "fit(data[:100], 3, **endless)",
        "fastpmf.fit_many([data[:100]] * 500, 3, n_threads=2, **endless)",
    ],
)
def test_ctrl_c_ends_an_endless_fit_and_the_next_works(expected, call):
    code = f"""
        import os, threading, fastpmf
        from fastpmf import datasets, fit
        data = datasets.make_observations(datasets.make_model(10, 4, 3), 300_000)
        endless = dict(max_iter=10**9, tol=0, smoothing=0)
        fit(data, 2)
        timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()
        try:
            {call}
        except KeyboardInterrupt:
            timer.join()
            print(fit(data, 3).rank, threading.active_count())
    """
    assert output(python(code)) == "3 1"


def test_a_killed_save_leaves_the_old_file_whole(tmp_path, truth):
    truth.save(tmp_path / "m.npz")
    code = f"""
        import os, numpy, fastpmf
        def die(stream, **_):
            stream.write(b"half"), stream.flush(), os.kill(os.getpid(), signal.SIGKILL)
        numpy.savez = die
        fastpmf.JointPMF([1], [[[1]]]).save({str(tmp_path / "m.npz")!r})
    """
    with python(code) as process:
        assert process.wait() == -signal.SIGKILL
    assert load(tmp_path / "m.npz").rank == truth.rank


def test_ten_thousand_fits_leave_no_objects_or_threads(expected):
    code = """
        import gc, sys, threading, fastpmf
        from numba.core.runtime import rtsys
        data = fastpmf.datasets.make_model(4, 2, 2, draw="columns").sample(99)
        def after(n_fits):
            for seed in range(n_fits):
                fastpmf.fit(data, 2, init="random", smoothing=1, max_iter=3, seed=seed)
            gc.collect()
            stats = rtsys.get_allocation_stats()
            return sys.getallocatedblocks() + stats.alloc - stats.free
        before = after(500)
        print(after(10_000) - before < 1000, threading.active_count())
    """
    assert output(python(code, NUMBA_NRT_STATS="1", PYTHONWARNINGS="ignore")) == "True 1"


def test_importing_and_fitting_load_no_extras_and_change_no_state(expected):
    code = """
        import logging, os, random, sys, threading, warnings
        import numba, numpy as np, scipy.optimize, fastpmf
        def state():
            return repr((
                random.getstate(), np.random.get_state(), np.geterr(), np.get_printoptions(),
                warnings.filters, logging.root.handlers, logging.root.level, dict(os.environ),
                signal.getsignal(signal.SIGINT), threading.active_count(),
            ))
        fastpmf.compile_kernels()
        before = state()
        fastpmf.fit([[n % 2, n % 3, n % 6] for n in range(300)], seed=None)
        print(state() == before, {"pandas", "sklearn", "matplotlib", "dask"} & set(sys.modules))
    """
    assert output(python(code)) == "True set()"


@pytest.mark.parametrize(
    ("absent", "code", "extra"),
    [
        ("sklearn", "import fastpmf.estimators", "sklearn"),
        ("matplotlib", "import fastpmf.plot", "plot"),
        ("python_calamine", "import fastpmf; fastpmf.read_csv(book)", "excel"),
    ],
)
def test_an_absent_extra_says_how_to_install_it(absent, code, extra):
    script = f"""
        import io, sys, zipfile
        sys.modules[{absent!r}], book = None, io.BytesIO()
        with zipfile.ZipFile(book, "w") as archive:
            archive.writestr("xl/workbook.xml", "")
        book.seek(0)
        try:
            {code}
        except ImportError as error:
            print(error)
    """
    assert f"pip install '.[{extra}]'" in output(python(script))


def test_a_child_that_is_forked_while_a_thread_compiles_can_compile_too():
    code = """
import os, signal, threading, time, numba, fastpmf
from numba.core.compiler_lock import global_compiler_lock
fastpmf.fit
def compiling():
    with global_compiler_lock:
        began.set(), time.sleep(0.3)
began = threading.Event()
threading.Thread(target=compiling).start(), began.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(numba.njit(lambda: 7)())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert test_serving.python(code).stdout == "7\n"
