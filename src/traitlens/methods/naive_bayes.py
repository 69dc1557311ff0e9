"""The DAEDALUS system of PAN 2014: multinomial Naive Bayes per post, and a vote per author."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from traitlens._utils.arrays import Floats, Ints
from traitlens.core.method import AuthorScores, HeldOutScores, MethodState
from traitlens.core.targets import TargetLabels
from traitlens.core.texts import Texts
from traitlens.methods._per_post import (
    FoldValidatedMethod,
    aggregate_votes,
    average_post_scores,
    decode_classes,
    to_score_columns,
)
from traitlens.stats.folds import assign_target_folds
from traitlens.text.tokenization import hash_delimited_words

_FOLD_COUNT = 5


class _TargetParameters(NamedTuple):
    """One target's arrays. Saved models name them by their index here."""

    weights: Floats
    log_prior: Floats
    vote_weights: Floats


@dataclass(kw_only=True)
class NaiveBayes(FoldValidatedMethod):
    """Naive Bayes on word counts. A numeric target is split into two classes at its mean.

    Args:
        vote: How posts are aggregated. "majority" is the paper's rule. "cost" weights each vote
            by P(true class | vote) on held-out posts. "mean" averages the log-odds.
    """

    preset: Literal["paper"] | None = None
    vote: Literal["majority", "cost", "mean"] | None = None
    seed: int = 0

    def fit(
        self, texts: Texts, target_labels: Sequence[TargetLabels], groups: Ints
    ) -> dict[str, HeldOutScores]:
        """Fit one classifier per target, and return its cross-validated scores."""
        words = hash_delimited_words(texts)
        group_counts = words.count_groups_per_term(groups[texts.author_indices])
        self.buckets_ = np.flatnonzero(group_counts >= 2).astype(np.int32)
        x = words.to_count_matrix(self.buckets_)
        self.parameters_: dict[str, _TargetParameters] = {}
        self.fold_parameters_: dict[str, list[_TargetParameters]] = {}
        held_out = {}
        for labels in target_labels:
            name = labels.target.name
            self.parameters_[name], held_out[name] = self._fit_target(texts, x, labels, groups)
        return held_out

    def _fit_target(
        self, texts: Texts, x: Any, labels: TargetLabels, groups: Ints
    ) -> tuple[_TargetParameters, HeldOutScores]:
        class_count = max(2, labels.target.column_count)
        folds = assign_target_folds(labels, groups, _FOLD_COUNT, seed=self.seed)
        classes = _encode_classes(labels)[texts.author_indices]
        post_folds = folds[texts.author_indices]
        is_labeled = labels.is_labeled[texts.author_indices]
        post_scores = np.zeros((len(classes), labels.target.column_count))
        counts = _count_by_fold(x, classes, np.where(is_labeled, post_folds, -1), class_count)
        total_counts, fold_weights = counts.sum(axis=0), []
        for fold in range(_FOLD_COUNT):
            test_rows = np.flatnonzero(post_folds == fold)
            weights, log_prior = _fit_weights(total_counts - counts[fold])
            post_scores[test_rows] = x[test_rows] @ weights + log_prior
            fold_weights.append((weights, log_prior))

        confusion_by_fold = np.zeros((_FOLD_COUNT, class_count, class_count), int)
        cells = np.stack([post_folds, classes, decode_classes(post_scores)])[:, is_labeled]
        np.add.at(confusion_by_fold, tuple(cells), 1)
        confusion = confusion_by_fold.sum(axis=0)
        self.fold_parameters_[labels.target.name] = fold_parameters = [
            _TargetParameters(*arrays, _compute_vote_weights(confusion - fold_confusion))
            for arrays, fold_confusion in zip(fold_weights, confusion_by_fold, strict=True)
        ]
        values = np.zeros_like(labels.columns)
        for fold in np.unique(folds[labels.is_labeled]):
            values[folds == fold] = self._aggregate_posts(
                texts.take(np.flatnonzero(folds == fold)),
                post_scores[post_folds == fold],
                fold_parameters[fold].vote_weights,
            ).values

        weights, log_prior = _fit_weights(total_counts)
        parameters = _TargetParameters(weights, log_prior, _compute_vote_weights(confusion))
        return parameters, HeldOutScores(values, folds)

    def _score_uncorrected(self, texts: Texts) -> dict[str, AuthorScores]:
        x = hash_delimited_words(texts).to_count_matrix(self.buckets_)
        return {
            name: self._aggregate_posts(texts, x @ weights + log_prior, vote_weights)
            for name, (weights, log_prior, vote_weights) in self.parameters_.items()
        }

    def _score_by_fold(self, texts: Texts) -> dict[str, list[AuthorScores]]:
        x = hash_delimited_words(texts).to_count_matrix(self.buckets_)
        return {
            name: [
                self._aggregate_posts(texts, x @ weights + log_prior, vote_weights)
                for weights, log_prior, vote_weights in fold_parameters
            ]
            for name, fold_parameters in self.fold_parameters_.items()
        }

    def _aggregate_posts(
        self, texts: Texts, post_scores: Floats, vote_weights: Floats
    ) -> AuthorScores:
        rule = self.vote or ("majority" if self.preset else "mean")
        if rule == "mean":
            return average_post_scores(texts, post_scores)
        return aggregate_votes(texts, post_scores, vote_weights if rule == "cost" else None)

    def _get_parameters(self) -> MethodState:
        """Return the vocabulary and each target's parameters."""
        arrays = {
            f"{target_index}.{array_index}": array
            for target_index, parameters in enumerate(self.parameters_.values())
            for array_index, array in enumerate(parameters)
        }
        return MethodState(
            {"targets": list(self.parameters_)}, {**arrays, "buckets": self.buckets_}
        )

    def _restore_parameters(self, state: MethodState) -> None:
        self.buckets_ = state.arrays["buckets"]
        self.parameters_ = {
            name: _TargetParameters(*(state.arrays[f"{target_index}.{i}"] for i in range(3)))
            for target_index, name in enumerate(state.values["targets"])
        }


def _encode_classes(labels: TargetLabels) -> Ints:
    if labels.target.is_number:
        return (labels.values > np.nanmean(labels.values)).astype(int)
    return np.nan_to_num(labels.values).astype(int)


def _count_by_fold(x: Any, classes: Ints, folds: Ints, class_count: int) -> Floats:
    """Return shape (folds, words + 1, classes): word counts, and in the last row post counts.

    A post whose entry in `folds` is negative is not counted.
    """
    rows = np.flatnonzero(folds >= 0)
    cells = folds[rows] * class_count + classes[rows]
    shape = _FOLD_COUNT * class_count, len(folds)
    membership = sparse.csr_array((np.ones(len(rows)), (cells, rows)), shape)
    counts = np.column_stack([(membership @ x).toarray(), membership.sum(axis=1)])
    return counts.reshape(_FOLD_COUNT, class_count, -1).mT


def _fit_weights(counts: Floats) -> tuple[Floats, Floats]:
    """Return log P(word | class) and log P(class), add-one smoothed and centred over classes.

    `counts` is a sum over the folds of `_count_by_fold`. Words that it lacks are outside the
    vocabulary, and get zero weight.
    """
    log_probabilities = np.log(counts + 1)
    if len(vocabulary := np.flatnonzero(counts[:-1].any(axis=1))):
        log_probabilities[vocabulary] -= np.log((counts[vocabulary] + 1).sum(axis=0))
    log_probabilities -= log_probabilities.mean(axis=1, keepdims=True)
    weights = to_score_columns(log_probabilities).astype(np.float32)
    return weights[:-1], weights[-1]


def _compute_vote_weights(confusion: Ints) -> Floats:
    """Return P(true class | vote), shape (votes, classes), from `confusion` (classes, votes)."""
    smoothed_counts = confusion.T + 1.0
    return np.asarray(smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True))
