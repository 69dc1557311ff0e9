"""Compare local judge models on single needles.

python -m benchmarks.accuracy.judges [MODEL ...]
"""

import sys
import time
from functools import partial

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import traitlens
from benchmarks.accuracy.rl_ablation import POOL_DIRECTORY
from benchmarks.common import (
    DATA_DIRECTORY,
    load_or_measure,
    print_table,
    use_empty_cache,
)
from traitlens.core.targets import BIG_FIVE, Target
from traitlens.judge.judge import FAST_PRECISION, Judge
from traitlens.judge.prompts import build_question
from traitlens.pretrained.hub import locate_model

JUDGES = (
    "google/flan-t5-small",
    "google/flan-t5-base",
    "google/flan-t5-large",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
POOL_PATHS = (DATA_DIRECTORY / "needles.csv", POOL_DIRECTORY / "texting.csv")
NEEDLES_PER_LEVEL = 20


def measure_judge(name, pool_path):
    """Return the AUC of each trait, and the CPU seconds per post."""
    pool = pl.read_csv(pool_path).sample(fraction=1, shuffle=True, seed=1)
    pool = pool.group_by("trait", "level", maintain_order=True).head(NEEDLES_PER_LEVEL)
    judge, aucs = Judge(locate_model(name), precision=FAST_PRECISION), []
    with use_empty_cache():
        judge.score_texts(build_question(Target("openness")), ["This loads the model."])
        start = time.process_time()
        for trait in BIG_FIVE:
            needles = pool.filter(trait=trait)
            scores = judge.score_texts(build_question(Target(trait)), needles["text"].to_list())
            aucs.append(roc_auc_score(needles["level"] == "high", scores[:, 1]))
    return aucs, (time.process_time() - start) / len(pool)


def iter_cells(name):
    for pool_path in POOL_PATHS:
        aucs, seconds = load_or_measure(
            f"judges/{name}-{pool_path.stem}", partial(measure_judge, name, pool_path)
        )
        yield f"{np.mean(aucs):.3f} ({min(aucs):.2f})"
    yield f"{1000 * seconds:.0f}"


if __name__ == "__main__":
    with traitlens.quiet():
        rows = [[name, *iter_cells(name)] for name in sys.argv[1:] or JUDGES]
    print_table(["Judge", *(path.stem for path in POOL_PATHS), "CPU ms per post"], rows)
