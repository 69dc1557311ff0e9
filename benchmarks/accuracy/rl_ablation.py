"""Measure what the prior, NPMI pre-training and REINFORCE each add to RL-Profiler.

python -m benchmarks.accuracy.rl_ablation needles
python -m benchmarks.accuracy.rl_ablation needles --pool texting
python -m benchmarks.accuracy.rl_ablation studies
python -m benchmarks.accuracy.rl_ablation shift

The authors and the needle pools are the same for every seed, so that most judge scores are cached.
"""

import argparse
import re
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

import traitlens
from benchmarks.accuracy.needles import load_people, score_model
from benchmarks.accuracy.studies import read_study
from benchmarks.common import DATA_DIRECTORY, load_or_measure, print_table
from traitlens import Author, Corpus, Target
from traitlens.author_groups.groups import compute_group_ids
from traitlens.core.targets import BIG_FIVE, BINARY_LEVELS
from traitlens.methods import registry
from traitlens.reproduction.enrichment import read_pool
from traitlens.text.cleaning import prepare_texts

POOL_DIRECTORY = Path(__file__).with_name("needle_pools")
REPORTING_POOL, DEVELOPMENT_POOLS = "deadpan", ("texting", "forum")
VARIANTS = {
    "prior": {"selector": "pretrained", "pretrain_epochs": 0},
    "prior+npmi": {"selector": "pretrained"},
    "default": {},
    "no-prior": {"prior": False},
    "top-3": {"top": 3},
    "random": {"selector": "random"},
    "all": {"selector": "all"},
}
NEEDLE_VARIANTS = ["prior", "prior+npmi", "default", "no-prior", "top-3"]
STUDY_VARIANTS = ["prior", "prior+npmi", "default", "no-prior", "random", "all"]
NEEDLE_COUNT, TRAINING_AUTHOR_COUNT, TEST_AUTHOR_COUNT = 5, 40, 30
STUDIES, STUDY_TRAITS = ("vlogs", "wassa22"), ("agreeableness", "neuroticism")
STUDY_AUTHOR_COUNT, STUDY_SENTENCE_COUNT = 80, 10


@cache
def load_backgrounds(*, is_development):
    """Return the posts of the training and the test authors. Each is a different person."""
    train, test = load_people()
    rng = np.random.default_rng(0)

    def sample_people(corpus, excluded_groups=()):
        by_group = {a.group: a.posts for a in corpus if a.group not in excluded_groups}
        return [(group, by_group[group]) for group in rng.permutation(list(by_group))]

    training = dict(sample_people(train)[:TRAINING_AUTHOR_COUNT])
    others = sample_people(train if is_development else test, training)[:TEST_AUTHOR_COUNT]
    assert len(others) == TEST_AUTHOR_COUNT
    return list(training.values()), [posts for _, posts in others]


@cache
def load_pools(trait, offhand_name):
    """Return needles by level: the paper's for training, others of them, and the offhand ones."""
    paper = read_pool(DATA_DIRECTORY / "needles.csv", trait)
    rng, training, test = np.random.default_rng(0), {}, {}
    counts = np.cumsum([TRAINING_AUTHOR_COUNT, TEST_AUTHOR_COUNT]) * NEEDLE_COUNT // 2
    for level in BINARY_LEVELS:
        texts = rng.permutation(sorted(set(paper[level])))
        training[level], test[level], _ = (part.tolist() for part in np.split(texts, counts))
    return training, test, read_pool(POOL_DIRECTORY / f"{offhand_name}.csv", trait)


def build_corpus(backgrounds, trait, pool, rng):
    """Give each author a random level and its needles. A pool is exhausted before it repeats."""
    authors, unused = [], {level: [] for level in BINARY_LEVELS}
    for posts, rank in zip(backgrounds, rng.permutation(len(backgrounds)), strict=True):
        level = BINARY_LEVELS[rank % 2]
        unused[level] = unused[level] or rng.permutation(pool[level]).tolist()
        needles = tuple(unused[level].pop() for _ in range(NEEDLE_COUNT))
        authors.append(Author(str(rank), posts + needles, {trait: level}, group=str(rank)))
    targets = (Target(trait, BINARY_LEVELS),)
    return Corpus(tuple(authors), targets, targets)


def measure_needles(settings, trait, seed, pool_name):
    training_posts, test_posts = load_backgrounds(is_development=pool_name != REPORTING_POOL)
    training_pool, *test_pools = load_pools(trait, pool_name)
    rng = np.random.default_rng(seed)
    corpus = build_corpus(training_posts, trait, training_pool, rng)
    model = traitlens.train(corpus, "rl-profiler", seed=seed, **settings)
    return {
        name: score_model(
            model, build_corpus(test_posts, trait, pool, rng), {*pool["low"], *pool["high"]}
        )
        for name, pool in zip(("paper", "offhand"), test_pools, strict=True)
    }


@cache
def load_sentences(study):
    """Return a sample of `study` in which each post is one sentence of 20 to 160 characters."""
    corpus, rng, authors = read_study(study), np.random.default_rng(0), []
    for author in corpus.take(rng.permutation(len(corpus))):
        sentences = re.split(r"(?<=[.!?])\s+", " ".join(author.posts))
        sentences = sorted({sentence for sentence in sentences if 20 <= len(sentence) <= 160})
        if len(sentences) >= STUDY_SENTENCE_COUNT:
            posts = rng.permutation(sentences)[:STUDY_SENTENCE_COUNT].tolist()
            authors.append(replace(author, posts=tuple(posts)))
    corpus = replace(corpus, authors=tuple(authors[:STUDY_AUTHOR_COUNT]))
    assert len(corpus) == STUDY_AUTHOR_COUNT
    return corpus, prepare_texts(corpus), compute_group_ids(corpus)


def measure_study(settings, study, trait, seed):
    """Return each author's label and held-out score."""
    corpus, texts, groups = load_sentences(study)
    labels = corpus.get_labels(next(target for target in corpus.targets if target.name == trait))
    method = registry.create_method("rl-profiler", seed=seed, **settings)
    scores = method.fit(texts, [labels], groups)[trait].values[:, 0]
    return {"labels": labels.values.tolist(), "scores": scores.tolist()}


def measure_shift(settings, study, trait):
    """Return the mean shift in SD with a third of the posts, with and without the fitted trend.

    Each half of the authors is scored by a model of the other half, on three disjoint thirds.
    """
    corpus, texts, groups = load_sentences(study)
    labels = corpus.get_labels(next(target for target in corpus.targets if target.name == trait))
    shifts = {"with": [], "without": []}
    for half in (0, 1):
        rows, test = (
            np.flatnonzero(groups % 2 != half),
            corpus.take(np.flatnonzero(groups % 2 == half)),
        )
        method = registry.create_method("rl-profiler", **settings)
        method.fit(texts.take(rows), [labels.take(rows)], groups[rows])
        thirds = (Author(f"{a.id}/{i}", a.posts[i::3]) for a in test for i in range(3))
        inputs = prepare_texts(test), prepare_texts(replace(test, authors=tuple(thirds)))
        for values in shifts.values():
            full, part = (method.score_authors(t, evidence=False)[trait].values for t in inputs)
            values.append((part.mean() - full.mean()) / full.std())
            profiler = method.profilers_[trait]
            method.profilers_[trait] = replace(
                profiler, pooling=replace(profiler.pooling, trend=None)
            )
    return {key: float(np.mean(values)) for key, values in shifts.items()}


def print_shift_table(options):
    rows = []
    for study, trait in product(STUDIES, options.traits or STUDY_TRAITS):
        run = load_or_measure(
            f"rl-ablation/{study}-{options.precision}/shift-{trait}",
            partial(measure_shift, {"precision": options.precision}, study, trait),
        )
        rows.append([study, trait, f"{run['with']:+.2f}", f"{run['without']:+.2f}"])
    print_table(["Study", "Trait", "Shift", "Without the trend"], rows)


def format_spread(values_by_seed, digits=1):
    return f"{np.mean(values_by_seed):.{digits}f} ± {np.std(values_by_seed):.{digits}f}"


def print_needle_table(options):
    rows, traits = [], options.traits or BIG_FIVE
    for variant in options.variants or NEEDLE_VARIANTS:
        settings = VARIANTS[variant] | {"precision": options.precision}
        runs = [
            load_or_measure(
                f"rl-ablation/{options.pool}-{options.precision}/{variant}-{trait}-{seed}",
                partial(measure_needles, settings, trait, seed, options.pool),
            )
            for seed, trait in product(range(options.seeds), traits)
        ]
        for pool in ("paper", "offhand"):
            f1, fractions = (
                100 * np.reshape([run[pool][key] for run in runs], (options.seeds, -1))
                for key in ("f1", "needles")
            )
            means = [format_spread(f1.mean(axis=1)), f"{fractions.mean():.0f}%"]
            rows.append([variant, pool, *means, *f1.mean(axis=0).round(1)])
    print_table(["Variant", "Test needles", "Macro-F1", "Needles", *traits], rows)


def print_study_table(options):
    """Print Pearson's r, and its difference from the default with a bootstrap interval."""
    traits, rows = options.traits or STUDY_TRAITS, []
    samples = np.random.default_rng(0).integers(STUDY_AUTHOR_COUNT, size=(1000, STUDY_AUTHOR_COUNT))
    samples = np.vstack([np.arange(STUDY_AUTHOR_COUNT), samples])

    def compute_correlations(study, variant):
        """Return shape (seeds, traits, samples). Sample 0 is the complete set of authors."""
        settings, correlations = VARIANTS[variant] | {"precision": options.precision}, []
        for seed, trait in product(range(options.seeds), traits):
            run = load_or_measure(
                f"rl-ablation/{study}-{options.precision}/{variant}-{trait}-{seed}",
                partial(measure_study, settings, study, trait, seed),
            )
            values = np.array([run["labels"], run["scores"]])[:, samples]
            values = (values - values.mean(axis=2, keepdims=True)) / values.std(2, keepdims=True)
            correlations.append(values.prod(axis=0).mean(axis=1))
        return np.reshape(correlations, (options.seeds, len(traits), -1))

    for study, variant in product(STUDIES, options.variants or STUDY_VARIANTS):
        r = compute_correlations(study, variant)
        differences = (r - compute_correlations(study, "default")).mean(axis=(0, 1))
        lower, upper = np.quantile(differences[1:], [0.025, 0.975])
        difference = f"{differences[0]:+.2f} ({lower:+.2f} to {upper:+.2f})"
        by_trait = r[..., 0].mean(axis=0).round(2)
        rows.append([study, variant, format_spread(r[..., 0].mean(1), 2), difference, *by_trait])
    print_table(["Study", "Variant", "Mean r", "Minus the default (95%)", *traits], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {
        "needles": print_needle_table,
        "studies": print_study_table,
        "shift": print_shift_table,
    }
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "--pool",
        choices=(REPORTING_POOL, *DEVELOPMENT_POOLS),
        default=REPORTING_POOL,
        help="a development pool is tested on PAN15's training set",
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--traits", nargs="+", choices=BIG_FIVE)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--precision", default="int8", help="the judge's")
    arguments = parser.parse_args()
    with traitlens.quiet():
        tables[arguments.table](arguments)
