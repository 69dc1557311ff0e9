"""Audit the research corpora, and measure the detection of repeated people.

python -m benchmarks.accuracy.audit [corpora | peer | scale | folds | clustering]
"""

import re
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import traitlens
from benchmarks.baselines.peers.audit import find_minhash_pairs
from benchmarks.common import DATA_DIRECTORY, print_table, run_cli, time_call
from benchmarks.speed.synthetic_inputs import build_vocabulary, generate_posts
from traitlens.author_groups.clusters import assign_clusters, compute_cluster_ids
from traitlens.author_groups.groups import assign_groups, compute_group_ids
from traitlens.author_groups.text_overlap import find_text_overlap_pairs

CORPORA = [
    *(f"pan15/train/{language}" for language in ("en", "es", "it", "nl")),
    "pan17-en-train.zip",
    "pan14-en-blogs.zip",
    "pan14-en-reviews.zip",
    "essays.xlsx",
]
DUPLICATE_COUNT = 100


def audit_corpora():
    rows = []
    for name in CORPORA:
        corpus = traitlens.read(DATA_DIRECTORY / name)
        result, seconds = time_call(partial(traitlens.audit, corpus))
        grouping_seconds = time_call(partial(assign_groups, corpus))[1]
        sizes = [f"{result.corpora[0][key]:,}" for key in ("authors", "people")]
        rows.append([name, *sizes, result.leakage, f"{grouping_seconds:.2f}", f"{seconds:.1f}"])
    print_table(["Corpus", "Authors", "People", "Leakage", "Groups, s", "Audit, s"], rows)


def compare_with_minhash():
    """Add duplicates to PAN17 that repeat 60 of 100 posts, each without its first word."""
    authors = list(traitlens.read(DATA_DIRECTORY / "pan17-en-train.zip"))
    filler_authors, authors = authors[-DUPLICATE_COUNT:], authors[:-DUPLICATE_COUNT]
    expected_pairs = {(row, len(authors) + row) for row in range(DUPLICATE_COUNT)}
    for original, filler in zip(authors[:DUPLICATE_COUNT], filler_authors, strict=True):
        edited_posts = tuple(post.partition(" ")[2] for post in original.posts[:60])
        authors.append(traitlens.Author(f"{original.id}+", edited_posts + filler.posts[:40]))
    rows = []
    for name, find_pairs in (
        ("traitlens", find_text_overlap_pairs),
        ("datasketch MinHash LSH", find_pairs_with_minhash),
    ):
        pairs, seconds = time_call(partial(find_pairs, authors))
        rows.append(
            [name, f"{seconds:.1f}", len(expected_pairs & {*pairs}), len({*pairs} - expected_pairs)]
        )
    print_table(
        ["Search", "Seconds", f"Planted pairs found, of {DUPLICATE_COUNT}", "Other pairs"], rows
    )


def find_pairs_with_minhash(authors):
    return find_minhash_pairs(author.posts for author in authors)


def measure_scaling():
    """Time the whole command on synthetic authors with ten posts each, 1% of them duplicates."""
    rows = []
    for author_count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as directory:
            generate_corpus(author_count).write_parquet(path := Path(directory, "posts.parquet"))
            run = run_cli("audit", path)
        duplicate_count = re.search(r"([\d,]+) of [\d,]+ authors seem", run["output"])[1]
        rows.append(
            [
                f"{author_count:,}",
                f"{run['seconds']:.1f}",
                f"{run['peak_gb']:.2f}",
                f"{duplicate_count} of {author_count // 50:,}",
            ]
        )
    print_table(["Authors", "Seconds", "Peak GB", "Repeated authors found"], rows)


def generate_corpus(author_count):
    rng = np.random.default_rng(0)
    zipf_weights = 1 / np.arange(1, 50_001)
    word_ids = rng.choice(
        len(zipf_weights), (author_count, 10, 15), p=zipf_weights / zipf_weights.sum()
    ).astype(np.int32)
    scores = rng.integers(1, 6, (author_count, 3))
    word_ids[-author_count // 100 :], scores[-author_count // 100 :] = (
        word_ids[: author_count // 100],
        scores[: author_count // 100],
    )
    posts = pl.DataFrame(word_ids.reshape(-1, 15)).select(
        text=pl.concat_str(pl.all().cast(pl.String) + "ax", separator=" ")
    )
    labels = pl.DataFrame(scores.repeat(10, axis=0), ["openness", "extraversion", "neuroticism"])
    return posts.hstack(labels).with_columns(author=np.arange(author_count).repeat(10))


def compare_folds():
    """Cross-validate gender with plain author folds, the default folds, and known people."""
    rows = []
    for name, corpus, seed_count in iter_fold_corpora():
        anonymous = replace(corpus, authors=tuple(replace(a, group=None) for a in corpus))
        accuracies = [
            measure_accuracy(anonymous, "author", seed_count),
            measure_accuracy(anonymous, "person", seed_count),
        ]
        if len({author.group for author in corpus}) < len(corpus):
            accuracies.append(measure_accuracy(corpus, "person", seed_count))
        cluster_ids = compute_cluster_ids(assign_clusters(anonymous))
        sizes = [len(corpus), compute_group_ids(corpus).max() + 1, cluster_ids.max() + 1]
        cells = [f"{value:.3f}" for value in accuracies] + [""]
        rows.append([name, *(f"{size:,}" for size in sizes), *cells[:3]])
        print(*rows[-1], file=sys.stderr)
    header = ["Corpus", "Ids", "People", "Clusters", "Plain folds", "Default", "Known people"]
    print_table(header, rows)


def iter_fold_corpora():
    """Yield a name, a corpus with gender as its only label and true groups, and a seed count."""
    for language in ("en", "es"):
        corpus = assign_groups(traitlens.read(DATA_DIRECTORY / "pan15/train" / language))
        yield f"PAN15 {language}", keep_gender(corpus), 10
    pan17 = keep_gender(traitlens.read(DATA_DIRECTORY / "pan17-en-train.zip"))
    yield "PAN17, a third with 3 ids of 33 tweets", split_people(pan17, 450, 150, 3, 33), 2
    yield "PAN17, 5 ids of 10 tweets", split_people(pan17, 150, 150, 5, 10), 3
    yield "PAN17, 10 ids of 10 tweets", split_people(pan17, 100, 100, 10, 10), 3
    yield "PAN17 sample", split_people(pan17, 500, 0, 1, 100), 2
    for name in ("studies/vlogs.csv", "pan14-en-blogs.zip"):
        yield name, assign_groups(keep_gender(traitlens.read(DATA_DIRECTORY / name))), 3


def keep_gender(corpus):
    columns = (corpus.get_column("gender"),)
    authors = tuple(replace(a, labels={"gender": a.labels["gender"]}) for a in corpus)
    return replace(corpus, authors=authors, columns=columns, targets=columns)


def split_people(corpus, person_count, split_count, id_count, post_count):
    """Sample people, and give the first `split_count` `id_count` ids with disjoint posts."""
    people = corpus.take(np.random.default_rng(1).permutation(len(corpus))[:person_count])
    authors = [replace(person, group=person.id) for person in people]
    parts = [
        replace(a, id=f"{a.id}-{part}", posts=a.posts[part * post_count :][:post_count])
        for a in authors[:split_count]
        for part in range(id_count)
    ]
    return replace(corpus, authors=(*parts, *authors[split_count:]))


def measure_accuracy(corpus, split, seed_count):
    results = traitlens.evaluate(corpus, "ngram", split=split, repeats=seed_count).results
    return next(row["value"] for row in results if row["metric"] == "accuracy")


def add_strangers(corpus, total_count):
    """Fill `corpus` up to `total_count` authors, each with ten generated posts."""
    count, rng = total_count - len(corpus), np.random.default_rng(0)
    posts = list(generate_posts(rng, build_vocabulary(), np.arange(10 * count) // 10 % 2, 14))
    strangers = (
        traitlens.Author(f"s{i}", tuple(posts[10 * i : 10 * i + 10]), group=f"s{i}")
        for i in range(count)
    )
    return replace(corpus, authors=(*corpus, *strangers))


def measure_clustering():
    """Measure how many pairs of a person's ids share a cluster, in a corpus of 50,000 ids."""
    pan17, rows = traitlens.read(DATA_DIRECTORY / "pan17-en-train.zip"), []
    third = split_people(pan17, 3600, 1200, 3, 33)
    for name, corpus in {
        "a third with 3 ids of 33 tweets": third,
        "the same, among generated authors": add_strangers(third, 50_000),
        "14 ids of 7 tweets": split_people(pan17, 3600, 3600, 14, 7),
    }.items():
        person_ids = compute_group_ids(corpus)
        anonymous = replace(corpus, authors=tuple(replace(a, group=a.id) for a in corpus))
        start = time.process_time()
        clustered = assign_clusters(anonymous)
        seconds = time.process_time() - start
        cells = np.column_stack([person_ids, compute_cluster_ids(clustered)])
        kept_count, pair_count = (
            (sizes * (sizes - 1)).sum()
            for sizes in (np.unique(cells, axis=0, return_counts=True)[1], np.bincount(person_ids))
        )
        rows.append([name, f"{len(corpus):,}", f"{seconds:.1f}", f"{kept_count / pair_count:.2f}"])
    print_table(["PAN17", "Ids", "CPU seconds", "Pairs of a person's ids in one cluster"], rows)


if __name__ == "__main__":
    parts = {
        "corpora": audit_corpora,
        "peer": compare_with_minhash,
        "scale": measure_scaling,
        "folds": compare_folds,
        "clustering": measure_clustering,
    }
    with traitlens.quiet():
        for name in sys.argv[1:] or parts:
            parts[name]()
