"""Time the jobs on which users wait against their peers, and write the results to stdout as CSV.

Finished runs are cached, so an interrupted benchmark resumes. See docs/benchmarks/speed.md.
"""

import argparse
import compileall
import csv
import os
import shlex
import sys
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path

from benchmarks.baselines.peers import LABEL_COLUMN
from benchmarks.common import RESULTS_DIRECTORY, ROOT, load_or_measure, run_python, use_empty_cache
from benchmarks.speed.jobs import JOBS, Job

IMPLEMENTATIONS = ("cli", "python", "peer")
WORDS_PER_POST = 14
RUN_COUNT = 3
WORK_DIRECTORY = RESULTS_DIRECTORY / "speed"
PEERS_MODULE = "benchmarks.baselines.peers"
# Jobs run in their input directory, from which `benchmarks` is not importable.
# Offline mode keeps network latency out of the peers' times.
JOB_ENVIRONMENT = {"PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
CSV_COLUMNS = [
    *("job", "authors", "posts_per_author", "cli_seconds", "python_seconds", "peer_seconds"),
    *("speedup", "peak_gb", "peer_peak_gb", "accuracy_percent", "peer_accuracy_percent"),
]


@dataclass(frozen=True)
class Case:
    """A job with one input size."""

    job: Job
    author_count: int

    @property
    def name(self):
        return f"{self.job.name.replace(' ', '-')}-{self.author_count}"

    def get_output_path(self, implementation):
        return WORK_DIRECTORY / "outputs" / f"{self.name}-{implementation}"

    def prepare_inputs(self):
        """Return the input directory, after generating its files if they are missing."""
        shape = self.author_count, self.job.post_count, WORDS_PER_POST
        directory = WORK_DIRECTORY / "inputs" / "-".join(map(str, shape))
        if not (directory / "survey.csv").exists():  # written last
            run_python("-m", "benchmarks.speed.synthetic_inputs", directory, *shape)
        return directory

    def get_training_case(self):
        """Return the case that trains the model. It is the same for every size of this job."""
        job = JOBS[self.job.training_job]
        return Case(job, min(job.author_counts))


def measure_median(case, implementation):
    """Return the run with the median time of `RUN_COUNT` runs."""
    runs = [
        load_or_measure(
            f"speed/{case.name}-{implementation}-{index}",
            partial(measure_once, case, implementation),
        )
        for index in range(RUN_COUNT)
    ]
    return sorted(runs, key=lambda run: run["seconds"])[RUN_COUNT // 2]


def measure_once(case, implementation):
    is_peer, paths = implementation == "peer", {"out": case.get_output_path(implementation)}
    if case.job.training_job:
        trainer, training_case = "peer" if is_peer else "cli", case.get_training_case()
        measure_median(training_case, trainer)
        paths["model"] = training_case.get_output_path(trainer)
    if implementation == "python":
        arguments = ["-c", f"import traitlens; {case.job.python.format(**paths)}"]
    else:
        templates = shlex.split(getattr(case.job, implementation))
        module = PEERS_MODULE if is_peer else "traitlens"
        arguments = ["-m", module, *(template.format(**paths) for template in templates)]
    paths["out"].parent.mkdir(parents=True, exist_ok=True)
    input_directory = case.prepare_inputs()
    if "pretrained." in case.job.peer:
        download_peer_models()
    jit_cache_times = get_jit_cache_times()
    with use_empty_cache():
        run = run_python(*arguments, cwd=input_directory, env=os.environ | JOB_ENVIRONMENT)
    if not is_peer and get_jit_cache_times() != jit_cache_times:
        # The run included JIT compilation, which happens once per installation.
        return measure_once(case, implementation)
    times = f"{run['seconds']:.1f} s, CPU {run['cpu_seconds']:.1f} s"
    print(f"{case.name}, {implementation}: {times}", file=sys.stderr)
    if case.job.name.startswith("predict"):
        run["accuracy"] = compute_accuracy(f"{paths['out']}.csv", input_directory / "new.csv")
    return run


@cache
def download_peer_models():
    run_python("-m", PEERS_MODULE, "pretrained.download_models")


def get_jit_cache_times():
    return {path: path.stat().st_mtime for path in (ROOT / "src").rglob("*.nbc")}


def compute_accuracy(predictions_path, labels_path):
    """Return the fraction of correct predictions. A missing estimate counts as incorrect."""

    def read_labels(path):
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            return {row["author"]: row[LABEL_COLUMN] for row in csv.DictReader(file)}

    predictions, labels = read_labels(predictions_path), read_labels(labels_path)
    return sum(predictions[author] == label for author, label in labels.items()) / len(labels)


def measure_row(case):
    """Return a row of `CSV_COLUMNS`."""
    cli, python, peer = (measure_median(case, name) for name in IMPLEMENTATIONS)
    return [
        case.job.name,
        case.author_count,
        case.job.post_count,
        *(f"{run['seconds']:.1f}" for run in (cli, python, peer)),
        f"{peer['seconds'] / max(cli['seconds'], python['seconds']):.1f}",
        f"{max(cli['peak_gb'], python['peak_gb']):.2f}",
        f"{peer['peak_gb']:.2f}",
        *(f"{100 * run['accuracy']:.0f}" if "accuracy" in run else "" for run in (cli, peer)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="WORD", help="such as train, caps or audit")
    parser.add_argument("--authors", nargs="+", type=int, help="replaces each job's sizes")
    parser.add_argument(
        "--again", nargs="+", choices=IMPLEMENTATIONS, default=(), help="discard cached results"
    )
    options = parser.parse_args()
    cases = [
        Case(job, author_count)
        for name, job in JOBS.items()
        if not options.only or {name, *name.split()} & {*options.only}
        for author_count in options.authors or job.author_counts
    ]
    if not cases:
        parser.error(f"--only matches none of: {', '.join(JOBS)}")
    for case, implementation in product(cases, options.again):
        for path in WORK_DIRECTORY.glob(f"{case.name}-{implementation}-*.json"):
            path.unlink()
    for directory in ("src", "benchmarks/baselines/peers"):  # as an installation would
        compileall.compile_dir(ROOT / directory, quiet=1)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(CSV_COLUMNS)
    writer.writerows(map(measure_row, cases))


if __name__ == "__main__":
    main()
