"""Clusters of groups with unusually similar text. No split or resample separates a cluster.

A cluster is not a person. It holds a person's ids with high probability, and may hold strangers.
Coarse clusters lower the scores of a corpus without repeated people, so the fraction of groups
with a close match sets how coarse they are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np

from traitlens._utils.arrays import Ints
from traitlens.author_groups.groups import assign_groups, compute_group_ids, number_by_appearance
from traitlens.core.corpus import Corpus

_MIN_GROUP_COUNT = 16
_MIN_CLUSTER_COUNT = 4
_MAX_CLUSTER_FRACTION, _MAX_CLUSTER_SIZE = 1 / 8, 200

# In corpora of distinct people, at most 12% of the authors have a close match.
_MATCH_FRACTIONS, _MERGE_THRESHOLDS = (0.15, 0.35, 0.6), (1.1, 0.85, 0.6)
_MIN_MATCH_COUNT = 6
# From this size, a few recurring people rarely reach the first fraction, and merging similar
# strangers removes too little of the training data to lower a score.
_LARGE_GROUP_COUNT = 3000
_POOLED_MERGE_THRESHOLD = 1.0

_MAX_PROTECTED_CLASSES, _MIN_PROTECTED_CLASS_SIZE = 20, 10


@dataclass(frozen=True, slots=True, repr=False)
class ClusteredCorpus(Corpus):
    """A corpus whose subsets keep the clusters that were computed on all of its authors.

    Attributes:
        cluster_by_group: The cluster id of each `Author.group`.
        close_matches: The most similar other group of each group that has a close match. It is
            empty unless there are more of them than among distinct people.
    """

    cluster_by_group: Mapping[str | None, int] = field(default_factory=dict)
    close_matches: Mapping[str | None, str | None] = field(default_factory=dict)


def assign_clusters(corpus: Corpus, *, for_splitting: bool = True) -> ClusteredCorpus:
    """Return `corpus` with a group for every author, and a cluster for every group.

    Without `for_splitting`, a large corpus that has no `close_matches` is clustered faster.
    """
    corpus = assign_groups(corpus)
    posts_by_group: dict[str | None, list[str]] = {}
    for author in corpus:
        posts_by_group.setdefault(author.group, []).extend(author.posts)
    groups = sorted((group for group, posts in posts_by_group.items() if any(posts)), key=str)
    cluster_by_group = {group: len(groups) + row for row, group in enumerate(posts_by_group)}
    close_matches = {}
    if len(groups) >= _MIN_GROUP_COUNT:
        cluster_ids, matches = _cluster_documents(
            [posts_by_group[group] for group in groups], for_splitting=for_splitting
        )
        merged = dict(zip(groups, cluster_ids.tolist(), strict=True))
        dissolved_ids = _find_class_clusters(corpus, cluster_by_group | merged)
        merged = {
            group: cluster for group, cluster in merged.items() if cluster not in dissolved_ids
        }
        cluster_by_group |= merged
        close_matches = {groups[a]: groups[b] for a, b in matches if groups[a] in merged}
    return ClusteredCorpus(
        **{item.name: getattr(corpus, item.name) for item in fields(Corpus)},
        cluster_by_group=cluster_by_group,
        close_matches=close_matches,
    )


def compute_cluster_ids(corpus: Corpus) -> Ints:
    """Return the unit of splitting and resampling, shape (authors,), numbered by appearance.

    These are the group ids unless `corpus` is (a subset of) the result of `assign_clusters`.
    """
    if isinstance(corpus, ClusteredCorpus):
        cluster_ids = number_by_appearance(corpus.cluster_by_group[a.group] for a in corpus)
        if len(np.unique(cluster_ids)) >= _MIN_CLUSTER_COUNT:
            return cluster_ids
    return compute_group_ids(corpus)


def describe_clusters(corpus: Corpus) -> list[str]:
    """Return a note if many authors of `corpus` have a close match, or else an empty list."""
    if not isinstance(corpus, ClusteredCorpus):
        return []
    if not (match_count := sum(author.group in corpus.close_matches for author in corpus)):
        return []
    return [
        f"{match_count:,} of {len(corpus):,} authors write very much like another, as when a "
        "person has several ids or people share a text. Every split keeps similar authors "
        f"together, in {compute_cluster_ids(corpus).max() + 1:,} clusters."
    ]


def _cluster_documents(
    documents: list[list[str]], *, for_splitting: bool
) -> tuple[Ints, list[tuple[int, int]]]:
    """Return a cluster id for each document, and index pairs for `close_matches`."""
    # Imported here because they load SciPy and numba, which prediction may not need.
    from traitlens.author_groups.linkage import cluster_graph, find_best_edges
    from traitlens.author_groups.neighbors import build_neighbor_graph
    from traitlens.author_groups.token_counts import count_tokens

    counts, order = count_tokens(documents)
    graph = build_neighbor_graph(counts)
    nearest, match_weights = find_best_edges(graph.match_weights)
    matched = np.flatnonzero(match_weights)
    fraction = len(matched) / len(documents)
    threshold = float(np.interp(fraction, _MATCH_FRACTIONS, _MERGE_THRESHOLDS))
    max_size = min(int(_MAX_CLUSTER_FRACTION * len(documents)), _MAX_CLUSTER_SIZE)
    if fraction < _MATCH_FRACTIONS[0] or len(matched) < _MIN_MATCH_COUNT:
        is_coarse = for_splitting and len(documents) >= _LARGE_GROUP_COUNT
        weights = graph.weights if is_coarse else graph.match_weights
        return cluster_graph(weights, threshold, max_size)[np.argsort(order)], []
    cluster_ids = cluster_graph(graph.weights, threshold, max_size)
    # A person with many short ids is now in several clusters, whose pooled text identifies them.
    pooled_graph = build_neighbor_graph(counts.pool_rows(cluster_ids))
    pooled_ids = cluster_graph(pooled_graph.weights, _POOLED_MERGE_THRESHOLD, max_size)[cluster_ids]
    is_too_large = np.bincount(pooled_ids)[pooled_ids] > max_size
    cluster_ids = np.where(is_too_large, pooled_ids.max() + 1 + cluster_ids, pooled_ids)
    matches = list(zip(order[matched], order[nearest[matched]], strict=True))
    return number_by_appearance(cluster_ids.tolist())[np.argsort(order)], matches


def _find_class_clusters(corpus: Corpus, cluster_by_group: Mapping[str | None, int]) -> set[int]:
    """Return the clusters that hold most of a class, such as a condition with its own vignette.

    Holding one out would remove the class from training. Every column counts, not only targets.
    """
    groups = compute_group_ids(corpus)
    clusters = np.array([cluster_by_group[author.group] for author in corpus])
    class_clusters = set()
    for column in corpus.columns:
        if 0 < len(column.classes) <= _MAX_PROTECTED_CLASSES:
            values = corpus.get_labels(column).values
            for class_index in range(len(column.classes)):
                rows = np.flatnonzero(values == class_index)
                rows = rows[np.unique(groups[rows], return_index=True)[1]]
                if len(rows) >= _MIN_PROTECTED_CLASS_SIZE:
                    counts = np.bincount(clusters[rows])
                    class_clusters.update(np.flatnonzero(counts > len(rows) / 2).tolist())
    return class_clusters
