"""The leakage audit: duplicate authors, stated and conflicting labels, and a copying baseline.

The baseline copies the labels of the author with the most similar vocabulary. Its scores with and
without that author's own duplicates measure the effect of the leakage.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from traitlens._utils.arrays import Ints
from traitlens._utils.errors import TraitlensError
from traitlens._utils.filesystem import collect_input_paths, shorten_path, strip_directories
from traitlens.author_groups.clusters import assign_clusters, compute_cluster_ids
from traitlens.author_groups.groups import (
    AuthorLinks,
    find_connected_components,
    find_links,
    number_by_appearance,
)
from traitlens.author_groups.label_agreement import has_label_agreement
from traitlens.author_groups.vocabulary import compute_word_vectors, find_nearest_neighbors
from traitlens.core.corpus import Author, Corpus
from traitlens.core.ordering import sort_corpora
from traitlens.core.profiles import Estimate
from traitlens.core.tabular import Tabular
from traitlens.core.targets import Target, TargetLabels
from traitlens.evaluation.held_out import HeldOutPredictions, MethodRun, compute_base_rate
from traitlens.evaluation.label_alignment import align_labels
from traitlens.evaluation.scoring import ResultRow, score_runs
from traitlens.stats.groupby import group_row_indices
from traitlens.text.cleaning import prepare_texts
from traitlens.text.stated_labels import find_stated_labels

NEAREST_AUTHOR, NEAREST_OTHER_PERSON = "nearest author", "nearest other person"
_COPYING_METRICS = ("accuracy", "rmse", "joint_accuracy", "pan_global")
_MAX_QUERY_AUTHORS = 1000  # keeps the neighbor search linear in the corpus size
# A smaller fraction of duplicate authors changes accuracy by under half a percentage point.
MIN_LEAKAGE_FRACTION = 0.005
_MIN_MATCH_FRACTION = 0.1
_MAX_LISTED_CLASSES = 100


def score_label_copying(
    train: Corpus, test: Corpus | None, group_ids: Ints, *, seed: int
) -> tuple[list[ResultRow], list[str]]:
    """Score the nearest-neighbor baseline, and return its result rows and notes.

    Neighbors come from `train`. The queries come from `test`, or from `train` if `test` is None.
    `group_ids` covers `train` followed by `test`.
    """
    train, test, indices = sort_corpora(train, test)
    group_ids = number_by_appearance(group_ids[indices].tolist())
    query_corpus, offset = (train, 0) if test is None else (test, len(train))
    shuffled_rows = np.random.default_rng(seed).permutation(len(query_corpus))
    query_rows = np.sort(shuffled_rows[:_MAX_QUERY_AUTHORS])
    sample, notes = query_corpus.take(query_rows), []
    label_pairs: list[tuple[TargetLabels, HeldOutPredictions]] = []
    for target in train.targets:
        train_labels = train.get_labels(target)
        if train_labels.is_labeled.any() and any(target.name in a.labels for a in sample):
            try:
                label_pairs.append((train_labels, align_labels(target, sample, None)[0]))
            except TraitlensError as error:
                notes.append(strip_directories(str(error), [sample.source]))
    if not label_pairs or len(group_ids) < 2:
        return [], notes
    if len(sample) < len(query_corpus):
        notes.append(f"Copying is scored on {len(sample):,} authors drawn at random.")
    vectors = compute_word_vectors(
        train.authors + (test.authors if test else ()), fit_count=len(train)
    )
    is_candidate = np.any([labels.is_labeled for labels, _ in label_pairs], axis=0)
    candidate_rows = np.flatnonzero(is_candidate)
    exclusion_ids_by_method: dict[str, Ints] = {NEAREST_AUTHOR: np.arange(len(group_ids))}
    if group_ids.max() + 1 < len(group_ids):
        exclusion_ids_by_method[NEAREST_OTHER_PERSON] = group_ids
    method_runs = []
    for method, exclusion_ids in exclusion_ids_by_method.items():
        neighbors = find_nearest_neighbors(
            vectors, offset + query_rows, candidate_rows, exclusion_ids
        )
        method_runs.append(_copy_labels(method, label_pairs, neighbors, seed))
    results = score_runs(method_runs, group_ids[offset + query_rows])[0]
    return [row for row in results if row["metric"] in _COPYING_METRICS], notes


def _copy_labels(
    method: str,
    label_pairs: Sequence[tuple[TargetLabels, HeldOutPredictions]],
    neighbors: Ints,
    seed: int,
) -> MethodRun:
    all_rows, by_target = np.arange(len(neighbors)), {}
    for train_labels, template in label_pairs:
        held_out = by_target[train_labels.target.name] = HeldOutPredictions.create_empty(
            template.labels, template.class_indices
        )
        estimates = [_to_estimate(train_labels, neighbor) for neighbor in neighbors]
        held_out.record_estimates(all_rows, estimates, compute_base_rate(train_labels))
    return MethodRun(method, seed, np.zeros_like(all_rows), [], by_target)


def _to_estimate(labels: TargetLabels, row: int) -> Estimate | None:
    if row < 0 or np.isnan(value := labels.values[row]):
        return None
    if labels.target.is_number:
        return Estimate(float(value))
    class_name = labels.target.classes[int(value)]
    return Estimate(class_name, {class_name: 1.0})


@dataclass(frozen=True, repr=False)
class Audit(Tabular):
    """The result of `traitlens.audit`. Its fields are the keys of `audit --json`.

    Attributes:
        leakage: Whether at least 0.5% of the (test) authors have a duplicate (in training),
            or `clusters` or `stated_labels` has an entry.
        summary: The findings in a few sentences.
        corpora: Author, person and post counts and label statistics for each corpus.
        overlap: The test authors and people found in the training data; None for one corpus.
        groups: The `authors`, `corpus` indices and `reasons` of each group of duplicates.
        clusters: The `authors` and `corpus` indices of each cluster of similar text, if the
            similarity suggests repeated people beyond `groups`.
        stated_labels: The `label`, `corpus` index, `authors` and masked `terms` of each label that
            authors write in their own text.
        conflicts: Labels that differ within an author or a group.
        copying: Metrics of the baseline that copies the most similar author's labels.
        notes: Remarks on the data and on the audit.
        input_paths: The files that were read, which `traitlens.write` does not overwrite.

    Example:
        >>> audit = traitlens.audit("train.csv", "test.csv")
        >>> audit.leakage, audit.to_polars()
    """

    leakage: bool
    summary: str
    corpora: list[ResultRow]
    overlap: ResultRow | None
    groups: list[ResultRow]
    clusters: list[ResultRow]
    stated_labels: list[ResultRow]
    conflicts: list[ResultRow]
    copying: list[ResultRow]
    notes: list[str]
    input_paths: tuple[Path, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return f"Audit(leakage={self.leakage}: {self.summary})"

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that `--json` prints."""
        return {name: value for name, value in asdict(self).items() if name != "input_paths"}

    def to_polars(self) -> pl.DataFrame:
        """Return one row for each author who has a duplicate."""
        rows = [
            (group_number, author, corpus, "; ".join(group["reasons"]))
            for group_number, group in enumerate(self.groups, 1)
            for author, corpus in zip(group["authors"], group["corpus"], strict=True)
        ]
        schema = {"group": int, "author": str, "corpus": int, "reasons": str}
        return pl.DataFrame(rows, schema, orient="row")

    def _format_caption(self) -> str:
        return "\n".join([self.summary, *self.notes])


def run_audit(first: Corpus, second: Corpus | None, *, seed: int) -> Audit:
    """Audit `first` alone, or as the training data for the test data `second`."""
    first, second = first.merge_waves(), None if second is None else second.merge_waves()
    corpora = [first] if second is None else [first, second]
    authors = [author for corpus in corpora for author in corpus]
    links = find_links(first, second)
    group_ids = find_connected_components(len(authors), links)
    group_ids_by_corpus = np.split(group_ids, [len(first)])
    descriptions = [
        _describe_corpus(corpus, ids)
        for corpus, ids in zip(corpora, group_ids_by_corpus, strict=False)
    ]
    overlap = None
    if second is None:
        affected_count, author_count = descriptions[0]["repeated_authors"], len(first)
        finding = "authors seem to be the same person as another"
    else:
        is_in_training = np.isin(group_ids_by_corpus[1], group_ids_by_corpus[0])
        affected_count, author_count = int(is_in_training.sum()), len(second)
        overlap = {
            "authors": affected_count,
            "people": len(np.unique(group_ids_by_corpus[1][is_in_training])),
        }
        finding = "test authors seem to be people from the training data"
    finding = f"{affected_count:,} of {author_count:,} {finding}"
    has_leakage = affected_count >= max(1, MIN_LEAKAGE_FRACTION * author_count)
    groups = list(_iter_duplicate_groups(authors, group_ids, links, len(first)))
    names = sorted({target.name for corpus in corpora for target in corpus.targets})
    copying, notes = score_label_copying(first, second, group_ids, seed=seed)
    if second is None:
        notes += _describe_split_groups([members for _, members in groups])
    elif not has_leakage and any(row["repeated_authors"] for row in descriptions):
        notes.append("People do repeat inside a corpus: audit it alone before cross-validating it.")
    clusters, cluster_findings = _find_recurrence(corpora, group_ids)
    stated_labels, label_findings = _find_stated_labels(corpora)
    findings = [*cluster_findings, *label_findings]
    if has_leakage:
        findings.insert(0, f"{finding}. A split that ignores this rewards recognising people.")
    return Audit(
        leakage=bool(findings),
        summary=_summarize_findings(findings, finding if affected_count else None),
        corpora=descriptions,
        overlap=overlap,
        groups=[group for group, _ in groups],
        clusters=clusters,
        stated_labels=stated_labels,
        conflicts=[
            *(row for corpus in corpora for row in _find_row_conflicts(corpus)),
            *(row for _, members in groups for row in _find_group_conflicts(members, names)),
        ],
        copying=copying,
        notes=notes,
        input_paths=collect_input_paths(*corpora),
    )


def _summarize_findings(findings: Sequence[str], minor_finding: str | None) -> str:
    if findings:
        return f"Leakage: {' '.join(findings)}"
    return (
        f"No leakage that matters: only {minor_finding}." if minor_finding else "No leakage found."
    )


def _find_recurrence(
    corpora: Sequence[Corpus], group_ids: Ints
) -> tuple[list[ResultRow], list[str]]:
    """Return the clusters and a finding, if close matches are frequent and agree in their labels.

    With two corpora, only matches of a test author with a training author count.
    """
    first_size = len(corpora[0])
    authors = [author for corpus in corpora for author in corpus]
    # Named after the smallest id, as in `assign_groups`, since the names break ties.
    names = [
        min(f"{authors[row].id}\0{int(row >= first_size)}" for row in rows)
        for rows in group_row_indices(group_ids)
    ]
    authors = [replace(a, group=names[group]) for a, group in zip(authors, group_ids, strict=True)]
    corpus = assign_clusters(
        Corpus(tuple(authors), corpora[0].columns if len(corpora) == 1 else ()),
        for_splitting=False,
    )
    is_joint = len(corpora) > 1
    candidates = {author.group: author for author in authors[:first_size]}
    queries = authors[first_size:] if is_joint else authors
    pairs = [
        (author, candidates[match])
        for author in queries
        if (match := corpus.close_matches.get(author.group)) in candidates
    ]
    if len(pairs) <= _MIN_MATCH_FRACTION * len(queries) or not has_label_agreement(pairs):
        return [], []
    clusters: list[ResultRow] = [
        {
            "authors": [authors[row].id for row in rows],
            "corpus": [int(row >= first_size) for row in rows],
        }
        for rows in group_row_indices(compute_cluster_ids(corpus))
        if len(set(group_ids[rows])) > 1
    ]
    if is_joint:
        finding = "test authors write very much like a training author, so may not be new people."
    else:
        finding = (
            "authors write very much like another, so people probably have several ids. `train` "
            "and `evaluate` keep each cluster of similar authors in one fold."
        )
    return clusters, [f"{len(pairs):,} of {len(queries):,} {finding}"]


def _find_stated_labels(corpora: Sequence[Corpus]) -> tuple[list[ResultRow], list[str]]:
    """Return the labels that authors write in their own text, and a finding for each."""
    rows: list[ResultRow] = []
    findings = []
    for index, corpus in enumerate(corpora):
        for stated in find_stated_labels(corpus, prepare_texts(corpus)):
            authors = [corpus.authors[row].id for row in stated.author_indices]
            terms = list(stated.terms)
            rows.append(
                {"label": stated.label, "corpus": index, "authors": authors, "terms": terms}
            )
            consequence = (
                " in the test data." if index else ". `train` and `evaluate` mask the class names."
            )
            findings.append(stated.describe_authors() + consequence)
    return rows, findings


def _describe_corpus(corpus: Corpus, group_ids: Ints) -> ResultRow:
    group_sizes = np.unique(group_ids, return_counts=True)[1]
    columns = {column.name: column for column in (*corpus.columns, *corpus.targets)}
    return {
        "data": shorten_path(corpus.source),
        "authors": len(corpus),
        "people": len(group_sizes),
        "repeated_authors": int(group_sizes[group_sizes > 1].sum()),
        "posts": sum(len(author.posts) for author in corpus),
        "empty_authors": [a.id for a in corpus if not any(post.strip() for post in a.posts)],
        "labels": [_describe_label(corpus, column) for column in columns.values()],
    }


def _describe_label(corpus: Corpus, column: Target) -> ResultRow:
    labels = corpus.get_labels(column)
    # Sorted, so that rounding errors and ties do not depend on the row order.
    values = np.sort(labels.values[labels.is_labeled])
    row: ResultRow = {"label": column.name, "missing": len(corpus) - len(values)}
    if column.classes:
        counts = Counter(column.classes[int(value)] for value in values)
        class_counts = dict(sorted(counts.most_common(_MAX_LISTED_CLASSES)))
        return row | {"distinct": len(counts), "classes": class_counts}
    row["distinct"] = len(np.unique(values))
    if len(values):
        statistics = values.mean(), values.std(), values.min(), values.max()
        row |= zip(("mean", "deviation", "least", "most"), map(float, statistics), strict=True)
    return row


def _iter_duplicate_groups(
    authors: Sequence[Author], group_ids: Ints, links: AuthorLinks, first_corpus_size: int
) -> Iterator[tuple[ResultRow, list[Author]]]:
    ids_by_reason = {reason: {group_ids[a] for a, _ in pairs} for reason, pairs in links.items()}
    for group_id, rows in enumerate(group_row_indices(group_ids)):
        if len(rows) > 1:
            group = {
                "authors": [authors[row].id for row in rows],
                "corpus": [int(row >= first_corpus_size) for row in rows],
                "reasons": [reason for reason, ids in ids_by_reason.items() if group_id in ids],
            }
            yield group, [authors[row] for row in rows]


def _find_row_conflicts(corpus: Corpus) -> Iterator[ResultRow]:
    """Yield the labels that the reader rejected, as when one author's rows disagree."""
    paths: list[str | Path] = [corpus.source, *corpus.input_paths]
    for name, problem in corpus.unusable.items():
        yield {"label": name, "problem": strip_directories(problem, paths)}


def _find_group_conflicts(group: Sequence[Author], names: Sequence[str]) -> Iterator[ResultRow]:
    group = sorted(group, key=lambda author: author.id)
    for name in names:
        id_by_label = {author.labels[name]: author.id for author in group if name in author.labels}
        if len(id_by_label) > 1:
            examples = [f'"{author_id}" has "{label}"' for label, author_id in id_by_label.items()]
            problem = f"One person's authors differ in {name}: {', '.join(examples[:5])}."
            yield {"label": name, "problem": problem}


def _describe_split_groups(groups: Sequence[Sequence[Author]]) -> Iterator[str]:
    if split_count := sum(len({a.group for a in group} - {None}) > 1 for group in groups):
        yield (
            f"The group column puts {split_count:,} probable people into several groups, and "
            "folds follow that column. Correct it, or remove it to use the groups found here."
        )
