"""Measure how often each method finds a signal in noise.

python -m benchmarks.accuracy.method_error_rates [METHOD ...]

One fit learns many independent targets, from a few posts of each person. `evaluate` gives the same
p-values as `train`. Batches are cached, so a run resumes.
"""

import math
import sys
from dataclasses import replace
from functools import partial

import traitlens
from benchmarks.accuracy.error_rates import TEXT_PATH, compute_error_rates, simulate_training
from benchmarks.common import ROOT, load_or_measure, print_table

PERSON_COUNT, POST_COUNT = 150, 4
TARGET_COUNTS = {("noise", "number"): 30, ("noise", "class"): 30}
TINY_GRU = {"hidden": 8, "epochs": 2}
TINY_ENCODER = ROOT / "tests/saved_models/encoder"


def score_lengths(texts, _question):
    """Replace the judge, which would read every post again for each simulated target."""
    return [math.log(len(text)) for text in texts]


METHODS = {  # the settings and the number of batches
    "auto": ({"effort": "low"}, 3),
    "embedding": ({}, 3),
    "ridge": ({}, 5),
    "naive-bayes": ({}, 5),
    "caps": ({"topics": 10}, 2),
    "svr": ({}, 2),
    "forest": ({"trees": [5]}, 2),
    **dict.fromkeys(("c2w2s4pt", "bi-gru-char", "bi-gru-word"), (TINY_GRU, 2)),
    "bert": ({"encoder": str(TINY_ENCODER), "epochs": 1, "learning_rate": 1e-3}, 2),
    "rl-profiler": ({"judge": score_lengths, "top": 2, "epochs": 20}, 3),
}


def measure_p_values(corpus, method):
    settings, batch_count = METHODS[method]
    simulate = partial(simulate_training, corpus, PERSON_COUNT, method, **settings)
    return [
        row["p_value"]
        for seed in range(batch_count)
        for row in load_or_measure(
            f"method-error-rates/{method}-{seed}", partial(simulate, seed, TARGET_COUNTS)
        )
    ]


def main():
    corpus, rows = traitlens.read(TEXT_PATH), []
    authors = tuple(replace(author, posts=author.posts[-POST_COUNT:]) for author in corpus)
    for method in sys.argv[1:] or METHODS:
        p_values = measure_p_values(replace(corpus, authors=authors), method)
        rates = (f"{rate:.1%}" for rate in compute_error_rates(p_values))
        rows.append([f"`{method}`", len(p_values), *rates])
    print_table(["Method", "Targets", "`p_value` below 0.05", "Interval excludes chance"], rows)


if __name__ == "__main__":
    with traitlens.quiet():
        main()
