"""The properties that make the figures of a small study true."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

import traitlens
from benchmarks.accuracy import error_rates
from tests.support.corpora import build_corpus, find_row, make_english_corpus
from tests.support.paths import FIXTURES, SAVED_MODELS
from traitlens import evaluate
from traitlens.report.evaluation import print_results
from traitlens.stats.significance import BETTER_THAN_CHANCE, NOT_SHOWN

TIED_LABELS_PATH = FIXTURES / "mostly-zero-labels.csv"


@pytest.fixture(scope="module")
def corpus():
    """Return authors with weak signals, of whom different ones lack `height` and `gender`."""
    rng, authors = np.random.default_rng(0), []
    for row, author in enumerate(make_english_corpus(120, posts=4, strength=0.15)):
        labels = dict(author.labels)
        labels["height"] += rng.normal(0, 15)
        labels["curved"] = labels["noise"] + 4 * np.cos(labels["height"] / 12)
        labels["site"] = f"site {rng.integers(30)}"
        labels["arm"] = "small" if row < 8 else f"arm {row // 2 % 2}"
        labels.pop({0: "height", 1: "gender"}.get(row % 11), None)
        authors.append(replace(author, labels=labels))
    return build_corpus(authors).select_targets(["height", "gender", "team", "noise"])


@pytest.fixture(scope="module")
def evaluation(corpus):
    return evaluate(corpus, "ngram", seed=2, by=["arm"], covariates=["site"])


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("ngram", {}),
        ("ngram", {"repeats": 2}),
        ("auto", {"effort": "low"}),
        ("naive-bayes", {}),
        ("svr", {}),
        ("forest", {"trees": [2], "cross_validate": False}),
        ("bi-gru-word", {"hidden": 4, "epochs": 1}),
        ("bert", {"encoder": str(SAVED_MODELS / "encoder"), "epochs": 1}),
    ],
)
def test_train_and_evaluate_give_same_p_values_and_verdicts(corpus, method, settings):
    corpus = corpus.select_targets(["height", "gender"])
    model = traitlens.train(corpus, method, seed=1, **settings)
    verdicts = evaluate(corpus, method, seed=1, **settings).verdicts
    for entry, row in zip(model.metadata.learned, verdicts, strict=True):
        assert (entry.verdict, entry.p_value) == (row["verdict"], pytest.approx(row["p_value"]))
        assert entry.minimum_detectable == pytest.approx(row["minimum_detectable"])
        assert f"{row['minimum_detectable']:.2f} (80% power)" in model.card


def test_verdict_uses_every_author_unless_train_holds_out_only_some(corpus):
    corpus = corpus.take(range(44)).select_targets(["team"])
    terse = replace(corpus.authors[0], posts=("violin",))  # `evaluate` abstains, `train` does not
    rare = replace(corpus.authors[1], labels={"team": "absent from one training set"})
    corpus = build_corpus([terse, rare, *corpus.authors[2:]]).select_targets(["team"])
    for settings, held_out_range in (({}, (44, 44)), ({"preset": "paper"}, (7, 11))):
        (entry,) = traitlens.train(corpus, "forest", trees=[2], **settings).metadata.learned
        result = evaluate(corpus, "forest", trees=[2], **settings)
        (row,) = result.verdicts
        assert (row["people"], row["p_value"]) == (entry.held_out, pytest.approx(entry.p_value))
        assert held_out_range[0] <= entry.held_out <= held_out_range[1]
        assert any("cross_validate=true" in n for n in result.protocol["notes"]) == bool(settings)


@pytest.mark.parametrize("target", ["height", "gender"])
def test_figures_and_estimates_are_independent_of_other_targets(corpus, evaluation, target):
    alone = evaluate(corpus, "ngram", seed=2, targets=[target])
    for row in alone.results:
        other_row = find_row(evaluation.results, target=target, metric=row["metric"])
        for key in ("value", "lower", "upper"):
            assert row[key] == pytest.approx(other_row[key], rel=1e-3, abs=1e-4)
    rows_by_author = {row["author"]: row for row in evaluation.predictions()}
    assert len(alone.predictions()) == alone.protocol["authors"] < len(rows_by_author)
    for row in alone.predictions():
        assert row == pytest.approx({k: rows_by_author[row["author"]][k] for k in row}, abs=1e-3)


def test_predictions_have_scores_that_reproduce_correlation_and_auc(evaluation):
    table = evaluation.predictions().to_polars()
    folds = table.drop_nulls("height_true").partition_by("fold")
    scores = np.concatenate([fold["height_score"] for fold in folds])
    labels = np.concatenate([fold["height_true"] - fold["height_true"].mean() for fold in folds])
    assert [fold["height_score"].std(ddof=0) for fold in folds] == pytest.approx([1] * 5)
    pearson = find_row(evaluation.results, target="height", metric="pearson")
    assert np.corrcoef(labels, scores)[0, 1] == pytest.approx(pearson["value"])
    verdict = find_row(evaluation.verdicts, target="height")
    assert (verdict["lower"], verdict["upper"]) == (pearson["lower"], pearson["upper"])
    table = table.drop_nulls("gender_true")
    auc = roc_auc_score(table["gender_true"] == "male", table["gender_score"])
    expected_auc = find_row(evaluation.results, target="gender", metric="auc")["value"]
    assert auc == pytest.approx(expected_auc, abs=0.03)
    totals = sum(table[f"team_probability_{name}"] for name in ("blue", "green", "red"))
    assert totals.to_list() == pytest.approx([1] * len(table))


def test_baseline_accuracy_is_frequency_of_majority_class(corpus, evaluation):
    labels = [author.labels["gender"] for author in corpus if "gender" in author.labels]
    expected = max(map(labels.count, set(labels))) / len(labels)
    row = find_row(evaluation.results, target="gender", metric="accuracy")
    assert row["baseline"] == pytest.approx(expected)


def test_small_subgroup_has_no_interval_and_others_have_contrast(evaluation, capsys):
    for row in evaluation.subgroups:
        assert (row["lower"] is None) == (row["subset"] == "arm: small")
    key = {"target": "height", "metric": "pearson"}
    contrast = find_row(evaluation.contrasts, **key)
    first, second = (
        find_row(evaluation.subgroups, subset=contrast[name], **key) for name in ("subset", "minus")
    )
    assert contrast["value"] == pytest.approx(first["value"] - second["value"])
    assert contrast["lower"] < 0 < contrast["upper"]
    assert contrast["adjusted_p_value"] >= contrast["p_value"] > 0.05
    print_results(evaluation, "table")
    assert "Differences between subgroups" in capsys.readouterr().out


def test_random_categories_explain_nothing_and_leave_partial_r_significant(evaluation):
    for row in evaluation.covariates:
        if row["metric"] == "r2_covariates":
            assert row["lower"] == 0 <= row["value"] < 0.05
    verdicts = {row["target"]: row.get("verdict") for row in evaluation.covariates}
    assert (verdicts["height"], verdicts["noise"]) == (BETTER_THAN_CHANCE, NOT_SHOWN)


def test_numeric_covariate_explains_nonlinear_label(corpus):
    rows = evaluate(corpus, "baseline", targets=["curved"], covariates=["height"]).covariates
    assert find_row(rows, metric="r2_covariates")["value"] > 0.7


def test_verdicts_and_differences_are_corrected_over_methods_and_targets(corpus):
    result = evaluate(corpus, ["ngram", "ridge", "baseline"], targets=["height", "noise"])
    best = min(result.verdicts, key=lambda row: row["p_value"])
    assert best["adjusted_p_value"] / best["p_value"] == pytest.approx(4)  # baseline is untestable
    differences = [row for row in result.differences if row["metric"] == "pearson"]
    best = min(differences, key=lambda row: row["p_value"])
    assert best["adjusted_p_value"] / best["p_value"] == pytest.approx(6)
    for row in result.differences:
        assert (row["p_value"] < 0.05) == (not row["lower"] <= 0 <= row["upper"])


def test_prediction_intervals_cover_tied_labels():
    results = evaluate(TIED_LABELS_PATH, "ngram", targets=["y"]).results
    assert find_row(results, metric="coverage")["value"] >= 0.87


def get_max_error_rate(trial_count):
    """Return the rate that independent 5% tests exceed in at most 1% of runs."""
    return binom.ppf(0.99, trial_count, 0.05) / trial_count


def test_error_rates_on_real_text_are_nominal(shared_data):
    text = traitlens.read(shared_data / "studies/persuasion.csv.gz").take(range(400))
    counts = {("noise", "number"): 60, ("noise", "class"): 60}
    rows = error_rates.simulate_training(text, 120, "ngram", 0, counts)
    one_sided_rate, two_sided_rate = error_rates.compute_error_rates([r["p_value"] for r in rows])
    assert 0 < one_sided_rate <= 0.09
    assert two_sided_rate <= 0.07
    counts = {(c, t): 4 for c in ("noise", "planted") for t in ("number", "class")}
    rows = error_rates.simulate_batch(text, 120, ["ngram"], 0, counts)
    coverages = [
        row["value"] for row in rows if (row["part"], row["metric"]) == ("results", "coverage")
    ]
    assert 0.87 <= np.mean(coverages) <= 0.93
    assert error_rates.compute_exclusion_rate(rows) <= 0.07
    for metric in ("macro_f1", "calibration_slope", "reliability"):  # one row per target
        metric_rows = [
            row
            for row in rows
            if (row["protocol"], row["metric"]) == ("cv", metric) and "subset" not in row
        ]
        max_rate = get_max_error_rate(len(metric_rows))
        assert error_rates.compute_exclusion_rate(metric_rows) <= max_rate
