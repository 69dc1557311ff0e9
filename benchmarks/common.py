"""Shared benchmark utilities: data paths, process timing and cached results."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

import psutil

ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = Path(os.environ.get("TRAITLENS_DATA", ROOT.parent / "shared" / "data"))
RESULTS_DIRECTORY = ROOT / "benchmarks" / "results"


def load_or_measure(name, measure):
    """Return `measure()`, cached in `results/{name}.json`. Delete that file to measure again."""
    path = RESULTS_DIRECTORY / f"{name}.json"
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def time_call(function):
    """Return the result of `function()` and its wall time in seconds."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def run_python(*arguments, **popen_options):
    """Run Python in a subprocess, and return its wall time, CPU time, peak memory and output.

    Peak memory includes child processes.
    """
    with tempfile.TemporaryFile("w+") as output_file:
        start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        process = psutil.Popen(
            command, stdout=output_file, stderr=subprocess.STDOUT, **popen_options
        )
        exited = Event()
        with ThreadPoolExecutor(1) as executor:
            monitor = executor.submit(_monitor_memory, process, exited)
            try:
                _, status, usage = os.wait4(process.pid, 0)
            finally:
                exited.set()
            seconds = time.perf_counter() - start
        output_file.seek(0)
        output = output_file.read()
    if status:
        sys.exit(f"{shlex.join(command)}\n{output}")
    return {
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": max(monitor.result(), usage.ru_maxrss * 1024) / 1e9,
        "output": output,
    }


def _monitor_memory(process, exited):
    """Return the peak total RSS of the process tree."""
    peak_bytes = 0
    while not exited.wait(0.25):
        with suppress(psutil.Error):
            process_tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
    return peak_bytes


def run_cli(*arguments):
    return run_python("-m", "traitlens", *arguments)


@contextmanager
def use_empty_cache():
    """Point `TRAITLENS_CACHE` at an empty directory, for this process and its subprocesses."""
    previous_value = os.environ.get("TRAITLENS_CACHE", "")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["TRAITLENS_CACHE"] = directory
        try:
            yield
        finally:
            os.environ["TRAITLENS_CACHE"] = previous_value


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
