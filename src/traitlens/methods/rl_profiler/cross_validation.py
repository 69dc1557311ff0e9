"""The default validation: select the checkpoint and N on five folds, then train on all authors.

It replaces the single split of section 4.1, which leaves too few validation authors in a small
study. Candidates are compared on the score table, so the comparison needs no extra judge calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traitlens._utils.arrays import Bools, Floats, Ints
from traitlens.core.method import HeldOutScores
from traitlens.core.targets import TargetLabels
from traitlens.methods.rl_profiler.candidates import CandidatePosts
from traitlens.methods.rl_profiler.class_order import encode_ranks, learn_class_ranks
from traitlens.methods.rl_profiler.inference import TargetProfiler, build_readout
from traitlens.methods.rl_profiler.pooling import PassagePooling
from traitlens.methods.rl_profiler.post_scores import PostScores, require_answers
from traitlens.methods.rl_profiler.probe import LinearProbe
from traitlens.methods.rl_profiler.reinforce import ReinforceState, RewardTargets
from traitlens.methods.rl_profiler.selector_training import SelectorTrainer, describe_selection
from traitlens.methods.rl_profiler.selectors import POLICY_SELECTORS, RL_SELECTORS, PostRanker
from traitlens.methods.rl_profiler.settings import ProfilerSettings
from traitlens.stats.folds import (
    assign_target_folds,
    count_rarest_class_groups,
    select_best_candidates,
)

_FOLD_COUNT = 5
_MIN_GROUPS_TO_VALIDATE = 5
# Penalizes the run time of a larger N. The validation loss is 2 at a correlation of 0.
_LOSS_PER_POST = 0.015
# The top N of a third of an author's passages are about a sample of the top 3 N of all.
_TREND_TOP_FACTOR = 3


@dataclass(frozen=True, slots=True)
class BestCheckpoint:
    """The best checkpoint `index` and N.

    `passage_indices` and `passage_tops`, of shape (passages,), have the checkpoint and N that are
    best on the other folds, so the held-out scores are not biased by the selection.
    """

    index: int
    top: int
    passage_indices: Ints
    passage_tops: Ints


@dataclass(frozen=True)
class FoldValidator:
    """Cross-validates a selector. `labels` and `groups` describe the authors of `post_scores`."""

    settings: ProfilerSettings
    post_scores: PostScores
    labels: TargetLabels
    groups: Ints
    probe: LinearProbe | None = None

    def fit_profiler(self) -> tuple[TargetProfiler, HeldOutScores]:
        """Return the profiler trained on all authors, and each author's held-out scores."""
        settings, budget, post_scores = self.settings, self.settings.call_budget, self.post_scores
        posts, question = post_scores.posts, post_scores.question
        folds = assign_target_folds(self.labels, self.groups, _FOLD_COUNT, seed=settings.seed)
        relevance = self._compute_held_out_relevance(folds)
        ranks = np.array(list(map(posts.compute_ranks, relevance)))

        tops, first_checkpoint, notes = budget.list_top_candidates(len(folds)), 0, []
        if self.probe:  # Its passages are weighted by relevance, so N has little effect.
            tops = [budget.default_top]
        if count_rarest_class_groups(self.labels, self.groups) < _MIN_GROUPS_TO_VALIDATE:
            tops, first_checkpoint = [budget.default_top], len(ranks) - 1
            notes.append(
                f"Fixed settings: validation needs {_MIN_GROUPS_TO_VALIDATE} people in each class."
            )
        if not self._uses_reinforce and (len(tops) > 1 or not question.oriented):
            self._table.score_passages(np.flatnonzero(ranks[0] < max(tops)))
        scores = self._imputed_scores if self._uses_reinforce else np.nan_to_num(self._table.scores)
        ranked_labels, fold_readouts = self._learn_held_out_class_order(folds)
        targets = RewardTargets.from_labels(ranked_labels, scores.shape[1])
        best = _select_best_checkpoint(
            posts, ranks[first_checkpoint:], scores, targets, folds, tops
        )
        checkpoint = first_checkpoint + best.index

        all_authors = np.ones(len(folds), bool)
        class_ranks = learn_class_ranks(self._table, self.labels, all_authors)
        readout = build_readout(self.labels.target, question, class_ranks)
        selectors, state = self._train_selectors(all_authors)
        curves = {}
        if state:
            correlations = [
                _compute_correlation(posts, checkpoint_ranks < best.top, scores, targets)
                for checkpoint_ranks in ranks
            ]
            curves = state.build_curves("correlation", correlations, settings.check_every)

        cells = first_checkpoint + best.passage_indices, np.arange(ranks.shape[1])
        pooling, answer_scores = self._fit_pooling(
            relevance[cells], ranks[cells], best.passage_tops, targets.weights
        )
        is_scored = ~np.isnan(answer_scores[:, 0])
        bias = answer_scores[is_scored].mean(axis=0)
        top = None if settings.selector == "all" else best.top
        epochs = min((checkpoint + 1) * settings.check_every, settings.epochs)
        notes.append(describe_selection(top, epochs if self._uses_reinforce else None))
        profiler = TargetProfiler(
            question, selectors[checkpoint], top, readout, bias @ readout, pooling
        )
        values = np.vecmat(np.nan_to_num(answer_scores - bias), fold_readouts[folds])
        return profiler, HeldOutScores(values, np.where(is_scored, folds, -1), tuple(notes), curves)

    @property
    def _uses_reinforce(self) -> bool:
        return self.settings.selector in RL_SELECTORS

    @cached_property
    def _table(self) -> PostScores:
        """The scores that training compares. They come from the probe, which is cheaper, if set."""
        return replace(self.post_scores, probe=self.probe) if self.probe else self.post_scores

    @cached_property
    def _imputed_scores(self) -> Floats:
        call_count = self.settings.call_budget.count_exploration_calls(len(self.groups))
        self._table.explore_passages(call_count)
        return self._table.impute_scores()

    def _fit_pooling(
        self, relevance: Floats, ranks: Ints, tops: Ints, author_weights: Floats
    ) -> tuple[PassagePooling, Floats]:
        """Return the pooling, and the scores (authors, answers) of the passages ranked in `tops`.

        `relevance`, `ranks` and `tops` are held-out values of shape (passages,).
        """
        post_scores, is_selected = self.post_scores, ranks < tops
        answer_scores = post_scores.score_authors(is_selected, together=self.settings.together)
        require_answers(~np.isnan(answer_scores[:, 0]), post_scores.question)
        if self.settings.together:
            return PassagePooling(), answer_scores
        is_linear = self.settings.selector in (*POLICY_SELECTORS, "similarity")
        pooling = PassagePooling.from_probe(
            self.probe, is_binary=len(self.labels.target.classes) == 2, is_weighted=is_linear
        )
        if is_linear:
            table = post_scores.impute_scores() if self._uses_reinforce else post_scores.scores
            table = np.where((ranks < _TREND_TOP_FACTOR * tops)[:, None], table, np.nan)
            pooling = pooling.fit_trend(
                post_scores.posts, table, relevance, is_selected, author_weights
            )
        return pooling, post_scores.pool_scores(is_selected, relevance, pooling)[0]

    def _compute_held_out_relevance(self, folds: Ints) -> Floats:
        """Return shape (checkpoints, passages), from selectors trained on the other folds."""
        posts = self.post_scores.posts
        relevance = np.zeros((self.settings.checkpoint_count, len(posts.author_indices)))
        for fold in np.unique(folds):
            fold_posts = posts.take(folds == fold)
            selectors, _ = self._train_selectors(folds != fold)
            relevance[:, folds[posts.author_indices] == fold] = [
                selector.compute_relevance(fold_posts) for selector in selectors
            ]
        return relevance

    def _learn_held_out_class_order(self, folds: Ints) -> tuple[TargetLabels, Floats]:
        """Return the labels as class ranks, and the readouts (folds, answers, columns).

        Each fold uses the class order learned from the other folds.
        """
        target, ranked_values, readouts = self.labels.target, self.labels.values.copy(), []
        for fold in range(folds.max() + 1):
            is_held_out = folds == fold
            class_ranks = learn_class_ranks(self._table, self.labels, ~is_held_out)
            ranked_values[is_held_out] = encode_ranks(self.labels, class_ranks).values[is_held_out]
            readouts.append(build_readout(target, self.post_scores.question, class_ranks))
        return TargetLabels(target, ranked_values), np.array(readouts)

    def _train_selectors(
        self, is_training: Bools
    ) -> tuple[list[PostRanker], ReinforceState | None]:
        """Return the selector of each checkpoint, and the final state if REINFORCE was used."""
        post_scores, rows = self._table, np.flatnonzero(is_training)
        posts, labels = post_scores.posts.take(is_training), self.labels.take(rows)
        trainer = SelectorTrainer(
            self.settings, posts, post_scores.question, labels, self.groups[rows]
        )
        if not self._uses_reinforce:
            return [
                trainer.build_fixed_selector(post_scores).standardize_relevance(posts, None)
            ], None
        # This fills the score table, which `learn_class_ranks` then reads.
        scores = self._imputed_scores[is_training[post_scores.posts.author_indices]]
        class_ranks = learn_class_ranks(post_scores, self.labels, is_training)
        trainer = replace(trainer, labels=encode_ranks(labels, class_ranks))
        policy, state = trainer.start_training(post_scores)
        epochs = trainer.iter_checkpoints(policy, state, trainer.bind_table_scorer(scores))
        prior = post_scores.prior if post_scores.prior_source == "bank" else None
        return [policy.to_selector().standardize_relevance(posts, prior) for _ in epochs], state


def _select_best_checkpoint(
    posts: CandidatePosts,
    ranks: Ints,
    scores: Floats,
    targets: RewardTargets,
    folds: Ints,
    tops: Sequence[int],
) -> BestCheckpoint:
    """Minimize the squared error of the standardized author scores over checkpoints and `tops`.

    `ranks` has the held-out ranks, shape (checkpoints, passages).
    """
    candidates = [(checkpoint, top) for top in tops for checkpoint in range(len(ranks))]
    if len(candidates) == 1:
        checkpoints, passage_tops = np.repeat(candidates, ranks.shape[1], axis=0).T
        return BestCheckpoint(*candidates[0], checkpoints, passage_tops)
    losses = []
    for checkpoint, top in candidates:
        predicted, expected = _standardize_scores(posts, ranks[checkpoint] < top, scores, targets)
        squared_errors = ((predicted - expected) ** 2).sum(axis=1)
        losses.append(targets.weights * (squared_errors + _LOSS_PER_POST * top))
    best_index, index_by_author = select_best_candidates(np.array(losses), folds)
    checkpoints, passage_tops = np.array(candidates)[index_by_author[posts.author_indices]].T
    return BestCheckpoint(*candidates[best_index], checkpoints, passage_tops)


def _compute_correlation(
    posts: CandidatePosts, is_selected: Bools, scores: Floats, targets: RewardTargets
) -> float:
    """Return the weighted correlation of the selected passages' mean scores with `targets`."""
    predicted, expected = _standardize_scores(posts, is_selected, scores, targets)
    return float(targets.weights @ (predicted * expected).sum(axis=1))


def _standardize_scores(
    posts: CandidatePosts, is_selected: Bools, scores: Floats, targets: RewardTargets
) -> tuple[Floats, Floats]:
    """Return the authors' mean scores and `targets.correctness`, at mean 0 and total variance 1."""

    def standardize_columns(values: Floats) -> Floats:
        values = values - targets.weights @ values
        return np.asarray(values / np.sqrt((targets.weights @ values**2).sum() + 1e-12))

    author_scores = posts.average_by_author(scores, is_selected)
    return standardize_columns(author_scores), standardize_columns(targets.correctness)
