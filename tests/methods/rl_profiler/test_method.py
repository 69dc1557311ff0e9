"""RL-Profiler with its default preset, through `train` and `predict`."""

import json
from dataclasses import replace

import numpy as np
import pytest

import traitlens
from traitlens import Author, Corpus, Target
from traitlens.api.demo import read_synthetic_corpus
from traitlens.judge.judge import DEFAULT_JUDGE
from traitlens.pretrained.hub import BASE_ENCODER, ENGLISH_ENCODER

# All tests share the demo's cached scores.
DEMO_JUDGE = {"judge": DEFAULT_JUDGE, "precision": "int8"}
DEMO_SETTINGS = DEMO_JUDGE | {"budget": 320}
FAST_SETTINGS = DEMO_JUDGE | {"targets": ["neuroticism"]}


def compute_accuracy(model, corpus, name):
    profiles = model.predict(corpus, evidence=False)
    return np.mean([p[name].value == a.labels[name] for p, a in zip(profiles, corpus, strict=True)])


def relabel_corpus(corpus, target, convert_label):
    authors = (
        replace(a, labels={target.name: convert_label(a.labels["neuroticism"])}) for a in corpus
    )
    return Corpus(tuple(authors), (target,), (target,))


def test_policy_selects_informative_posts_if_prior_does_not_identify_them():
    """All posts express a feeling, but only those on garden topics correlate with the label."""
    rng = np.random.default_rng(0)
    feelings = {
        "high": ["I am so anxious", "I am worried sick", "I feel nervous and afraid"],
        "low": ["I am so calm", "I am perfectly relaxed", "I feel peaceful and at ease"],
    }
    garden_topics = [
        "the tomato plants",
        "the rose bushes",
        "my vegetable garden",
        "the flower seeds",
    ]
    other_topics = [
        "my exam",
        "the flight",
        "work",
        "the football",
        "money",
        "the dentist",
        "my car",
    ]

    def create_author(index):
        level = ("low", "high")[index % 2]
        posts = [
            f"{rng.choice(feelings[level])} about {t}" for t in rng.permutation(garden_topics)[:3]
        ]
        posts += [
            f"{rng.choice(feelings[rng.choice(list(feelings))])} about {t}" for t in other_topics
        ]
        return Author(str(index), tuple(posts), {"neuroticism": level}, group=str(index))

    targets = (Target("neuroticism", ("low", "high")),)
    train, test = (Corpus(tuple(map(create_author, range(n))), targets, targets) for n in (60, 40))
    model = traitlens.train(train, "rl-profiler", top=3, **DEMO_JUDGE)
    selected = [post.text for p in model.predict(test) for post in p["neuroticism"].evidence]
    assert np.mean([text.split(" about ")[1] in garden_topics for text in selected]) > 0.85
    assert compute_accuracy(model, test, "neuroticism") > 0.9


@pytest.mark.parametrize("selector", ["pretrained", "npmi", "random", "all"])
def test_loaded_fixed_selector_ignores_post_order(selector, tmp_path):
    model = traitlens.train(
        read_synthetic_corpus(), "rl-profiler", selector=selector, **FAST_SETTINGS
    )
    model.save(tmp_path)
    model, corpus = traitlens.load(tmp_path), read_synthetic_corpus("new")
    reversed_authors = tuple(replace(author, posts=author.posts[::-1]) for author in corpus)
    reversed_corpus = replace(corpus, authors=reversed_authors)
    for expected, actual in zip(model.predict(corpus), model.predict(reversed_corpus), strict=True):
        assert actual["neuroticism"].probability == pytest.approx(
            expected["neuroticism"].probability
        )
        assert len(expected["neuroticism"].evidence) >= 3


def test_predict_makes_one_call_per_author_if_together(tmp_path, monkeypatch, capsys):
    model = traitlens.train(
        read_synthetic_corpus(),
        "rl-profiler",
        targets=["neuroticism"],
        together=True,
        **DEMO_SETTINGS,
    )
    assert compute_accuracy(model, read_synthetic_corpus(), "neuroticism") > 0.8
    monkeypatch.setenv("TRAITLENS_CACHE", str(tmp_path))
    model.predict(read_synthetic_corpus("new"), evidence=False)
    assert "read 4 texts" in capsys.readouterr().err.splitlines()[-1]


def test_train_limits_judge_calls_to_budget(make_synthetic_corpus):
    calls = []
    model = traitlens.train(
        make_synthetic_corpus(500),
        "rl-profiler",
        targets=["gender"],
        judge=lambda texts, _: calls.extend(texts) or list(map(len, texts)),
        budget=120,
    )
    assert 60 <= len(calls) <= 120
    assert "12 of 500 authors" in model.card


def test_card_reports_fixed_settings_if_class_has_few_groups():
    corpus = read_synthetic_corpus()
    high_rows = [row for row, author in enumerate(corpus) if author.labels["neuroticism"] == "high"]
    skewed_corpus = corpus.take(row for row in range(len(corpus)) if row not in high_rows[3:])
    assert "Fixed settings" in traitlens.train(skewed_corpus, "rl-profiler", **FAST_SETTINGS).card


def test_predict_recalls_class_that_is_rare_in_training():
    corpus = read_synthetic_corpus()
    high_rows = [row for row, author in enumerate(corpus) if author.labels["neuroticism"] == "high"]
    skewed_corpus = corpus.take(row for row in range(len(corpus)) if row not in high_rows[6:])
    model = traitlens.train(skewed_corpus, "rl-profiler", targets=["neuroticism"], **DEMO_SETTINGS)
    assert compute_accuracy(model, corpus.take(high_rows[6:]), "neuroticism") >= 0.5


def test_train_learns_class_codes_in_reverse_order():
    target = Target("neuroticism", ("1", "2"))
    corpus = relabel_corpus(read_synthetic_corpus(), target, {"high": "1", "low": "2"}.get)
    model = traitlens.train(corpus, "rl-profiler", **DEMO_SETTINGS)
    assert compute_accuracy(model, corpus, "neuroticism") > 0.85


def test_train_beats_baseline_on_numeric_target():
    rng = np.random.default_rng(0)
    levels = {"high": 4, "low": 2}
    corpus = relabel_corpus(
        read_synthetic_corpus(), Target("neuroticism"), lambda x: rng.normal(levels[x], 0.2)
    )
    metadata = traitlens.train(corpus, "rl-profiler", **DEMO_SETTINGS).metadata.learned[0]
    assert metadata.score < 0.7 * metadata.baseline_score


def test_save_records_pretrained_revisions(tmp_path):
    traitlens.train(read_synthetic_corpus(), "rl-profiler", **FAST_SETTINGS).save(tmp_path)
    pretrained = json.loads((tmp_path / "model.json").read_text())["pretrained"]
    assert pretrained.keys() == {DEFAULT_JUDGE, ENGLISH_ENCODER, BASE_ENCODER}
    assert all(len(revision) == 40 for revision in pretrained.values())
