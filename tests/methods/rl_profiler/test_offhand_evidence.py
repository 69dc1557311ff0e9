"""The example bank, the probe, and the pooling of the selected posts' scores."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import traitlens
from tests.support.corpora import build_corpus
from tests.support.paths import ROOT
from traitlens import Author, Target, TraitlensError
from traitlens.api.demo import read_synthetic_corpus
from traitlens.judge.judge import DEFAULT_JUDGE, TRAIT_JUDGE
from traitlens.methods import registry, rl_profiler
from traitlens.methods.rl_profiler.trainer import ProfilerTrainer
from traitlens.reproduction.enrichment import read_pool
from traitlens.text.cleaning import prepare_texts

POOL_DIRECTORY = ROOT / "benchmarks/accuracy/needle_pools"
TRAIT = "neuroticism"


@pytest.fixture(scope="module")
def model():
    return traitlens.train(read_synthetic_corpus().take(range(20)), "rl-profiler", targets=[TRAIT])


@pytest.fixture(scope="module")
def offhand_corpus():
    """Return ten authors with five needles of the development pool among ordinary posts."""
    ordinary_posts = tuple(f"The {noun} opens at nine http" for noun in ("bank", "zoo", "pool"))
    return build_corpus(
        [
            Author(f"{level}-{i}", (*ordinary_posts, *texts[i::5]), {TRAIT: level})
            for level, texts in read_pool(POOL_DIRECTORY / "texting.csv", TRAIT).items()
            for i in range(5)
        ]
    )


def test_predict_classifies_needles_in_another_voice(model, offhand_corpus):
    estimates = [profile[TRAIT] for profile in model.predict(offhand_corpus)]
    pairs = zip(estimates, offhand_corpus, strict=True)
    assert sum(estimate.value == author.labels[TRAIT] for estimate, author in pairs) >= 9
    assert np.mean(["http" not in post.text for e in estimates for post in e.evidence]) >= 0.9


def test_loaded_model_has_equal_scores_that_sum_its_evidence(model, offhand_corpus, tmp_path):
    model.save(tmp_path)
    texts = prepare_texts(offhand_corpus)
    expected, actual = (
        m.fitted_method.score_authors(texts, evidence=True)[TRAIT]
        for m in (model, traitlens.load(tmp_path))
    )
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-6)
    sums = texts.sum_by_author(np.nan_to_num(actual.passage_scores))
    np.testing.assert_allclose(sums, actual.values, atol=1e-6)


def test_trait_judge_reads_only_selected_posts_and_examples(model, tmp_path):
    judge = model.fitted_method.judge_
    assert (judge.source.name, judge.precision) == (TRAIT_JUDGE, "int8")
    model.save(tmp_path)
    assert traitlens.load(tmp_path).fitted_method.judge_.precision == "int8"
    corpus = read_synthetic_corpus().take(range(20))
    usage = traitlens.train(corpus, "rl-profiler", targets=[TRAIT]).fitted_method.judge_.usage
    assert 20 <= usage.call_count + usage.cache_hit_count <= 20 * 5 + 32


def test_default_judge_is_the_smaller_one_if_no_target_has_a_probe():
    corpus = read_synthetic_corpus()
    settings = registry.create_method("rl-profiler")
    trainer = ProfilerTrainer.from_settings(settings, prepare_texts(corpus), [Target("income")])
    assert (trainer.judge.source.name, trainer.judge.precision) == (DEFAULT_JUDGE, "float32")


def test_example_bank_contains_no_benchmark_needle():
    paths = (Path(rl_profiler.__file__).parent / "examples").glob("*.txt")
    examples = {line.casefold() for path in paths for line in path.read_text().splitlines()}
    needles = {
        row["text"].casefold()
        for path in POOL_DIRECTORY.glob("*.csv")
        for row in csv.DictReader(path.read_text().splitlines())
    }
    assert (len(needles), len(examples) > 1000) == (750, True)
    assert not needles & examples


@pytest.mark.parametrize("settings", [{"together": True}, {"preset": "paper"}, {"tops": [5]}])
def test_probe_is_off_by_default_and_rejected_with_conflicting_settings(settings):
    assert not registry.create_method("rl-profiler", **settings).probe
    with pytest.raises(TraitlensError, match="Leave probe out"):
        traitlens.train(read_synthetic_corpus(), "rl-profiler", probe=True, **settings)


def test_third_of_posts_does_not_shift_mean_score():
    """The selector prefers posts that say "anxious", and the judge scores those higher."""
    rng = np.random.default_rng(0)
    posts = [
        f"{'I am anxious about' if index % 4 == 0 else 'A new timetable for'} the {topic}"
        for topic in ("train", "school", "match", "concert", "office", "ferry", "market", "exam")
        for index in range(2)
    ]

    def judge_posts(texts, question):
        return [("anxious" in text) + 3 * text.count("!") for text in texts]

    def create_authors(count):
        for index in range(count):
            ending, level = [(".", "low"), ("!", "high")][index % 2]
            sample = rng.permutation(posts)[:12]
            yield Author(str(index), tuple(post + ending for post in sample), {"anxiety": level})

    corpus, test_corpus = (build_corpus(list(create_authors(count))) for count in (60, 100))
    method = registry.create_method("rl-profiler", judge=judge_posts, top=4, epochs=1)
    method.fit(prepare_texts(corpus), [corpus.get_labels(corpus.targets[0])], np.arange(60))
    thirds = tuple(replace(author, posts=author.posts[:4]) for author in test_corpus)

    def compute_shift():
        complete, partial = (
            method.score_authors(prepare_texts(c), evidence=False)["anxiety"].values
            for c in (test_corpus, replace(test_corpus, authors=thirds))
        )
        return abs(partial.mean() - complete.mean()) / complete.std()

    assert compute_shift() < 0.15
    profiler = method.profilers_["anxiety"]
    method.profilers_["anxiety"] = replace(profiler, pooling=replace(profiler.pooling, trend=None))
    assert compute_shift() > 0.25
