"""Measure the error rate, coverage and power of every statistic, on real text.

python -m benchmarks.accuracy.error_rates [PEOPLE:BATCHES ...] [--method NAME ...]

A batch samples people, simulates many independent targets, and cross-validates. The true value
that an interval should cover is the result of the evaluated models on new people. A further fit
with `train` measures the p-values of many more noise targets. Batches are cached, so a run resumes.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from unittest.mock import patch

import numpy as np

import traitlens
from benchmarks.common import DATA_DIRECTORY, load_or_measure, print_table
from traitlens import Corpus, Target
from traitlens.core.targets import TargetLabels
from traitlens.evaluation.diagnostics import compute_split_half_metrics
from traitlens.evaluation.fold_evaluator import FoldEvaluator
from traitlens.evaluation.held_out import AuthorSample, HeldOutPredictions, MethodRun
from traitlens.evaluation.scoring import compute_run_metrics
from traitlens.stats.metrics import compute_correlation
from traitlens.stats.significance import BETTER_THAN_CHANCE, adjust_p_values

TEXT_PATH = DATA_DIRECTORY / "studies/persuasion.csv.gz"
TARGET_COUNTS = {  # per batch, by condition and label type
    ("noise", "number"): 15,
    ("noise", "class"): 15,
    ("noise", "tied"): 5,
    ("planted", "number"): 8,
    ("planted", "class"): 8,
}
NOISE_TARGET_COUNTS = {("noise", "number"): 60, ("noise", "class"): 60, ("noise", "tied"): 30}
SIGNAL_CORRELATION = 0.5  # of a planted label with the word score that generates it
SIGNAL_WORD_COUNT = 20
TIED_FRACTION = 0.9
FAMILY_SIZE = 5
MIN_NEW_PEOPLE, LABEL_DRAWS = 300, 8  # the sample that gives the true values
PARTS = ("results", "differences", "subgroups", "contrasts", "covariates", "reliability")
RANKING_METRICS = ("pearson", "spearman", "auc", "partial_r", "r2_gain")
MAIN_METRICS = ("pearson", "auc", "rmse", "accuracy")
CLASSES = ("a", "b")


def compute_signal(corpus):
    """Return a z-score per author: a fixed signed sum of the rates of the most frequent words."""
    counts = [Counter(" ".join(author.posts).lower().split()) for author in corpus]
    usage = Counter(word for author_counts in counts for word in author_counts)
    words = [word for word, _ in usage.most_common(SIGNAL_WORD_COUNT)]
    rates = np.sqrt([[c[word] / max(c.total(), 1) for word in words] for c in counts])
    signal = rates @ np.resize([1, -1], len(words))
    return (signal - signal.mean()) / signal.std()


def draw_labels(signal, condition, label_type, rng):
    """Return a number, or a class index, for each of the z-scores in `signal`."""
    if label_type == "tied":
        y = rng.integers(1, 20, len(signal)) * (rng.random(len(signal)) > TIED_FRACTION) * 1.0
        y[:3] = 1, 2, 3  # so that the target is learnable in a small sample
        return y
    weight = SIGNAL_CORRELATION * (condition == "planted")
    y = weight * signal + (1 - weight**2) ** 0.5 * rng.normal(size=len(signal))
    return (y > 0) * 1.0 if label_type == "class" else y


def simulate_labels(corpus, rows, target_counts, rng):
    """Return the authors at `rows` with simulated targets, and the random columns arm and site."""
    signal, values = compute_signal(corpus)[rows], {}
    for (condition, label_type), count in target_counts.items():
        for index in range(count):
            y = draw_labels(signal, condition, label_type, rng)
            labels = np.take(CLASSES, y > 0) if label_type == "class" else y
            values[f"{condition} {label_type} {index}"] = labels.tolist()
    targets = tuple(Target(name, CLASSES if " class " in name else ()) for name in values)
    values["arm"] = np.resize(CLASSES, len(rows)).tolist()
    site_count = min(30, len(rows) // 12)
    values["site"] = [f"site {code}" for code in rng.integers(site_count, size=len(rows))]
    columns = (*targets, *(Target(n, tuple(sorted(set(values[n])))) for n in ("arm", "site")))
    authors = tuple(
        replace(corpus.authors[row], labels={name: values[name][index] for name in values})
        for index, row in enumerate(rows)
    )
    return Corpus(authors, targets=targets, columns=columns)


def evaluate_with_models(corpus, methods, **options):
    """Return the result of `traitlens.evaluate`, and its fitted models by method."""
    original, models = FoldEvaluator.evaluate_fold, defaultdict(list)

    def evaluate_fold(evaluator, model, *arguments):
        models[model.method].append(model)
        original(evaluator, model, *arguments)

    with patch.object(FoldEvaluator, "evaluate_fold", evaluate_fold):
        return traitlens.evaluate(corpus, methods, **options), models


def measure_true_values(models, targets, evaluator, signal, rng):
    """Return, by target and metric, the result of `models` on the people of `evaluator`.

    Each model predicts an equal part of them, and each person gets `LABEL_DRAWS` labels.
    """
    count = len(signal)
    by_target = {
        target.name: HeldOutPredictions.create_empty(TargetLabels(target, np.zeros(count)))
        for target in targets
    }
    run = MethodRun("", 0, np.arange(count) % len(models), [""] * count, by_target)
    for fold, model in enumerate(models):
        evaluator.evaluate_fold(model, run, fold)
    values = {}
    for name, metric, (r,) in compute_split_half_metrics(run, np.ones((1, count))):
        values |= {(name, metric): r, (name, "reliability"): 2 * max(r, 0) / (1 + max(r, 0))}
    rows = np.tile(np.arange(count), LABEL_DRAWS)
    run, weights = run.standardize_scores().take(rows), np.ones((1, len(rows)))
    for name, held_out in run.by_target.items():
        labels = held_out.labels.values
        labels[:] = draw_labels(signal[rows], *name.split()[:2], rng)
        # The covariate is independent of everything, so the partial r is the plain one.
        (r,) = compute_correlation(labels, held_out.scores[:, 0], held_out.blocks, weights)
        values |= {(name, "partial_r"): r, (name, "r2_gain"): r * abs(r)}
    values |= {
        (name, metric): value for name, metric, (value,) in compute_run_metrics(run, weights)
    }
    return {key: float(value) for key, value in values.items() if np.isfinite(value)}


def simulate_batch(corpus, person_count, methods, seed, target_counts=TARGET_COUNTS):
    """Return the rows of the first method under cross-validation ("cv") and on a test set.

    A row has the `true_value` of the evaluated models, and the `final_value` of the model that
    is trained on the whole sample.
    """
    rng = np.random.default_rng([seed, person_count])
    rows = rng.permutation(len(corpus))
    labeled = simulate_labels(corpus, rows[: 2 * person_count], target_counts, rng)
    sample, test = (
        labeled.take(range(person_count)),
        labeled.take(range(person_count, len(labeled))),
    )
    options = {"reliability": True, "seed": seed}
    cross_validation, fold_models = evaluate_with_models(
        sample, methods, by=["arm"], covariates=["site"], **options
    )
    test_evaluation, final_models = evaluate_with_models(sample, methods[:1], test=test, **options)

    new_rows = rows[person_count:][: max(MIN_NEW_PEOPLE, 3 * person_count)]
    new_people = AuthorSample.from_corpus(corpus.take(new_rows))
    signal = compute_signal(corpus)[new_rows][new_people.input_indices]

    def measure(models):
        evaluator = FoldEvaluator(new_people, reliability=models[0].method == methods[0])
        label_rng = np.random.default_rng([seed, person_count, 2])  # so that differences are paired
        return measure_true_values(models, sample.targets, evaluator, signal, label_rng)

    true_values = {method: measure(models) for method, models in fold_models.items()}
    final_values, results = measure(final_models[methods[0]]), []
    for protocol, evaluation, values in (
        ("cv", cross_validation, true_values[methods[0]]),
        ("test", test_evaluation, final_values),
    ):
        for part in (*PARTS, "verdicts"):
            for row in getattr(evaluation, part):
                true_value = values.get(key := (row["target"], row["metric"]))
                if part == "contrasts" or row["metric"] == "r2_covariates":
                    true_value = 0.0
                elif part == "differences" and true_value is not None:
                    true_value -= true_values[row["minus"]].get(key, np.nan)
                if row["method"] == methods[0] and None not in (row["lower"], true_value):
                    truth = {"true_value": true_value, "final_value": final_values.get(key)}
                    results.append(row | {"protocol": protocol, "part": part} | truth)
    return results


def simulate_training(
    corpus, person_count, method, seed, target_counts=NOISE_TARGET_COUNTS, **settings
):
    """Return a row with the `p_value` of `train` for each simulated target."""
    rng = np.random.default_rng([seed, person_count, 1])
    rows = rng.permutation(len(corpus))[:person_count]
    labeled = simulate_labels(corpus, rows, target_counts, rng)
    return [
        {"protocol": "train", "part": "", "metric": "", "target": entry.target.name}
        | {"p_value": entry.p_value}
        for entry in traitlens.train(labeled, method, seed=seed, **settings).metadata.learned
    ]


def group_rows(rows):
    """Return `rows` by protocol, part, metric, condition and label type."""
    groups = defaultdict(list)
    for row in rows:
        condition, label_type, _ = row["target"].split()
        groups[row["protocol"], row["part"], row["metric"], condition, label_type].append(row)
    return groups


def get_null_value(part, metric):
    """Return the value of `metric` if labels are noise, or None if theory does not give it."""
    if part == "contrasts" or metric == "r2_covariates":
        return 0.0
    if metric in (*RANKING_METRICS, "accuracy"):  # the classes are equally likely
        return 0.5 if metric in ("auc", "accuracy") and part != "differences" else 0.0
    return None


def compute_exclusion_rate(rows, value="true_value"):
    """Return the fraction of intervals that exclude `value`: a number, or a key of `rows`."""
    pairs = ((row, row[value] if isinstance(value, str) else value) for row in rows)
    return np.mean([not row["lower"] <= x <= row["upper"] for row, x in pairs if x is not None])


def compute_error_rates(p_values):
    """Return the fractions of one-sided `p_values` below 0.05, and outside 0.025 to 0.975."""
    p_values = np.array(p_values)
    return np.mean(p_values < 0.05), np.mean(np.abs(p_values - 0.5) > 0.475)


def summarize_statistic(groups, part, metric, label_type):
    """Return the error rate under noise, and the coverage and power under the planted signal."""
    noise, planted = (groups["cv", part, metric, c, label_type] for c in ("noise", "planted"))
    null_value = get_null_value(part, metric)
    rates = [compute_exclusion_rate(noise, "true_value" if null_value is None else null_value)]
    if planted:
        rates.append(1 - compute_exclusion_rate(planted))
        if null_value is not None and part != "contrasts" and metric != "r2_covariates":
            rates.append(compute_exclusion_rate(planted, null_value))
    return rates


def summarize_final_model(groups, part, metric, label_type):
    """Return how often the intervals of `--test` and of cross-validation cover `final_value`."""
    rates = []
    for protocol in ("test", "cv"):
        rows = [groups[protocol, part, metric, c, label_type] for c in ("noise", "planted")]
        rates += [1 - compute_exclusion_rate(item, "final_value") for item in rows]
    return rates


def print_interval_table(groups_by_size, summarize, parts, label_types):
    """Print the result of `summarize` for each metric, with a column for each sample size."""
    keys = dict.fromkeys(
        (part, metric, label_type)
        for groups in groups_by_size.values()
        for protocol, part, metric, _, label_type in groups
        if protocol == "cv"
        and part in parts
        and label_type in label_types
        and (part in ("results", "covariates", "reliability") or metric in MAIN_METRICS)
        and (label_type != "tied" or (part, metric) == ("results", "pearson"))
        and not metric.startswith(("calibration_error", "mean_error"))
    )
    rows = [
        [f"`{part}`", f"`{metric}`", label_type]
        + [
            " / ".join(f"{100 * rate:.0f}" for rate in summarize(groups, part, metric, label_type))
            for groups in groups_by_size.values()
        ]
        for part, metric, label_type in keys
    ]
    print_table(["Key", "Metric", "Labels", *(f"{n} people" for n in groups_by_size)], rows)


def summarize_verdicts(groups):
    """Return the figures that are not the coverage of one metric, by description."""

    def get_mean(key, field="value"):
        return np.mean([row[field] for row in groups[key] if row[field] is not None])

    figures, noise_p_values = {}, []
    for label_type in ("number", "class", "tied"):
        p_values = [row["p_value"] for row in groups["train", "", "", "noise", label_type]]
        noise_p_values += p_values
        name = f"Noise, {label_type}: `p_value` below 0.05 / interval excludes chance"
        figures[name] = " / ".join(f"{rate:.1%}" for rate in compute_error_rates(p_values))
    for name, metric, label_type in (("r", "pearson", "number"), ("AUC", "auc", "class")):
        noise, planted = (("cv", "verdicts", metric, c, label_type) for c in ("noise", "planted"))
        test_rows = groups["test", "results", metric, "noise", label_type]
        figures |= {
            f"{name}: `--test` interval excludes chance, noise": (
                f"{compute_exclusion_rate(test_rows, get_null_value('results', metric)):.1%}"
            ),
            f"{name}: mean estimate, noise": f"{get_mean(noise):.3f}",
            f"{name}: mean estimate, planted": f"{get_mean(planted):.3f}",
            f"{name}: true value, planted": f"{get_mean(planted, 'true_value'):.3f}",
            f"{name}: minimum detectable": f"{get_mean(planted, 'minimum_detectable'):.2f}",
        }
    families = np.reshape(noise_p_values, (-1, FAMILY_SIZE)).tolist()
    has_error = [min(adjust_p_values(dict(enumerate(f))).values()) < 0.05 for f in families]
    figures[f"Any of {FAMILY_SIZE} targets passes, noise"] = f"{np.mean(has_error):.1%}"
    for condition, label_type in (("noise", "number"), ("planted", "number"), ("noise", "tied")):
        key = "cv", "results", "coverage", condition, label_type
        coverages = get_mean(key), get_mean(key, "final_value")
        name = f"90% prediction interval, {condition} {label_type}: folds / new people"
        figures[name] = " / ".join(f"{coverage:.1%}" for coverage in coverages)
    errors = (
        get_mean(("cv", "results", metric, "planted", "class"))
        for metric in ("calibration_error", "calibration_error_expected")
    )
    figures["Calibration error, planted: mean / expected"] = " / ".join(f"{e:.3f}" for e in errors)
    verdict_rows = [row for key, rows in groups.items() if key[1] == "verdicts" for row in rows]
    figures["Verdict passes though its interval includes chance"] = sum(
        row["verdict"] == BETTER_THAN_CHANCE and row["lower"] <= get_null_value("", row["metric"])
        for row in verdict_rows
    )
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["50:11", "150:16", "500:10"])
    parser.add_argument("--method", nargs="+", default=["ngram", "ridge"])
    options, read_text = parser.parse_args(), cache(partial(traitlens.read, TEXT_PATH))
    rows_by_size = defaultdict(list)

    def simulate(size, seed):
        rows = simulate_batch(read_text(), size, options.method, seed)
        return rows + simulate_training(read_text(), size, options.method[0], seed)

    batch_counts = dict(map(int, size.split(":")) for size in options.sizes)
    for size, batch_count in batch_counts.items():
        for seed in range(batch_count):
            rows_by_size[size] += load_or_measure(
                f"error-rates/{'+'.join(options.method)}-{size}-{seed}",
                partial(simulate, size, seed),
            )
    groups_by_size = {size: group_rows(rows) for size, rows in rows_by_size.items()}
    for command, counts in (("evaluate", TARGET_COUNTS), ("train", NOISE_TARGET_COUNTS)):
        for key, count in counts.items():
            print(f"{command}, {' '.join(key)}:", *(count * n for n in batch_counts.values()))
    print_interval_table(groups_by_size, summarize_statistic, PARTS, ("number", "class", "tied"))
    pooled_groups = {"All": group_rows(chain(*rows_by_size.values()))}
    parts, label_types = ("results", "reliability"), ("number", "class")
    print_interval_table(pooled_groups, summarize_final_model, parts, label_types)
    figures = [summarize_verdicts(groups) for groups in groups_by_size.values()]
    rows = [[name, *(item[name] for item in figures)] for name in figures[0]]
    print_table(["Figure", *(f"{size} people" for size in groups_by_size)], rows)


if __name__ == "__main__":
    with traitlens.quiet():
        main()
