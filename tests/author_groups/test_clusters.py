from dataclasses import replace

import numpy as np
import pytest

import traitlens
from tests.support.corpora import (
    WORDS,
    build_corpus,
    find_row,
    make_duplicate_corpus,
    make_informative_corpus,
    make_posts,
)
from traitlens import Author
from traitlens.author_groups.clusters import assign_clusters, compute_cluster_ids


def make_recurring_corpus(person_count=40, id_count=3, label_names=("gender",)):
    """Return people with several ids, whose labels are independent of their text."""
    return build_corpus(
        [
            replace(author, labels={name: author.labels[name] for name in label_names})
            for author in make_duplicate_corpus(person_count, id_count)
        ]
    )


def get_partition(corpus):
    ids_by_cluster = {}
    for author, cluster in zip(corpus, compute_cluster_ids(assign_clusters(corpus)), strict=True):
        ids_by_cluster.setdefault(cluster, set()).add(author.id)
    return set(map(frozenset, ids_by_cluster.values()))


@pytest.mark.parametrize(("person_count", "id_count"), [(40, 2), (20, 10), (700, 3)])
def test_unlabeled_ids_of_a_person_share_a_cluster(person_count, id_count):
    corpus = make_recurring_corpus(person_count, id_count, label_names=())
    cluster_ids = compute_cluster_ids(assign_clusters(corpus)).reshape(person_count, id_count)
    assert (cluster_ids == cluster_ids[:, :1]).all()
    assert cluster_ids.max() >= person_count / 3


def test_few_recurring_people_share_clusters_in_a_large_corpus():
    rng, person_count = np.random.default_rng(0), 40
    words = rng.choice(WORDS, (3000, 60))
    words[1 : 2 * person_count : 2, :12] = words[: 2 * person_count : 2, 20:32]
    corpus = build_corpus(
        [Author(str(i), (" ".join(row),), group=str(i)) for i, row in enumerate(words)]
    )
    cluster_ids = compute_cluster_ids(assign_clusters(corpus))
    pairs = cluster_ids[: 2 * person_count].reshape(-1, 2)
    assert np.mean(pairs[:, 0] == pairs[:, 1]) >= 0.9
    assert np.bincount(cluster_ids).max() <= 10


def test_evaluate_does_not_reward_recognizing_people_with_one_coarse_label():
    corpus = make_recurring_corpus()
    plain, default = (traitlens.evaluate(corpus, "ngram", split=s) for s in ("author", "person"))
    assert find_row(plain.results, metric="accuracy")["value"] > 0.9
    assert find_row(default.results, metric="accuracy")["value"] < 0.7
    assert default.verdicts[0]["verdict"] == "not shown"
    assert default.protocol["people"] == 120
    assert any("similar authors together" in note for note in default.protocol["notes"])


def test_train_keeps_clusters_together_in_inner_folds():
    metadata = traitlens.train(make_recurring_corpus(), "ngram").metadata
    assert metadata.learned[0].verdict == "not shown"
    assert metadata.people == 120


def test_clusters_are_independent_of_order_and_targets():
    corpus = make_recurring_corpus(label_names=("gender", "openness"))
    shuffled = corpus.take(np.random.default_rng(0).permutation(len(corpus)))
    shuffled = replace(shuffled, authors=tuple(replace(a, posts=a.posts[::-1]) for a in shuffled))
    assert get_partition(shuffled.select_targets(["openness"])) == get_partition(corpus)


def test_distinct_people_are_not_clustered_by_label():
    assert len(get_partition(make_informative_corpus(80))) == 80


def test_cluster_that_holds_a_whole_class_is_dissolved():
    rng = np.random.default_rng(0)
    authors = [
        Author(str(row), make_posts(rng, keywords=WORDS[2000 + row % 10 * 9 :][:9]))
        for row in range(120)
    ]
    assert len(get_partition(build_corpus(authors))) == 10
    labeled = [replace(a, labels={"condition": f"c{int(a.id) % 10}"}) for a in authors]
    assert len(get_partition(build_corpus(labeled))) == 120


@pytest.mark.parametrize("posts", [(), ("",), (" ",), ("same words",), ("\ud800",)])
def test_assign_clusters_accepts_degenerate_text(posts):
    corpus = build_corpus([Author(str(row), posts) for row in range(30)])
    assert len(get_partition(corpus)) >= 8


def test_audit_reports_recurrence_without_counting_clusters_as_people():
    corpus = make_recurring_corpus()
    audit = traitlens.audit(corpus)
    assert audit.leakage
    assert (audit.corpora[0]["people"], audit.groups) == (120, [])
    assert any({"p0-0", "p0-1", "p0-2"} <= set(row["authors"]) for row in audit.clusters)
    assert traitlens.audit(corpus.take(range(0, 120, 3)), corpus.take(range(1, 120, 3))).leakage
    assert not traitlens.audit(corpus.take(range(60)), corpus.take(range(60, 120))).leakage


@pytest.mark.parametrize(
    ("holder_count", "shared_word_count", "own_word_count"),
    [(15, 120, 14), (3, 120, 14), (2, 400, 200), (2, 400, 12)],
    ids=["vignette", "rare vignette", "quoted email", "short reply"],
)
def test_strangers_who_share_a_text_stay_different_people(
    holder_count, shared_word_count, own_word_count
):
    rng = np.random.default_rng(0)
    shared_texts = make_posts(rng, 90 // holder_count, word_count=shared_word_count)
    authors = [
        Author(
            str(row),
            (f"{shared_texts[row // holder_count]} {own_text}",),
            {"gender": str(rng.choice(["female", "male"]))},
        )
        for row, own_text in enumerate(make_posts(rng, 90, word_count=own_word_count))
    ]
    audit = traitlens.audit(build_corpus(authors))
    assert (audit.corpora[0]["people"], audit.conflicts, audit.leakage) == (90, [], False)


def test_person_with_more_ids_than_neighbors_stays_in_one_cluster():
    rng = np.random.default_rng(0)
    prolific = [Author(f"x{row}", make_posts(rng, keywords=WORDS[-30:])) for row in range(100)]
    others = make_recurring_corpus(250, 3, label_names=())
    partition = get_partition(build_corpus([*prolific, *others]))
    assert {author.id for author in prolific} in partition
