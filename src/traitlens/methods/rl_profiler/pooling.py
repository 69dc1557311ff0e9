"""The pooling of selected passages' scores into author scores. The paper uses one joint prompt."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from traitlens._utils.arrays import Bools, Floats
from traitlens.methods.rl_profiler.candidates import CandidatePosts
from traitlens.methods.rl_profiler.probe import LinearProbe

# With a probe, a passage's weight is exp(this * its relevance as a z-score).
_PROBE_WEIGHT_EXPONENT = 0.7
# With a probe and two classes, the score is tanh(this * mean) / this. Training authors with clear
# evidence then saturate on both sides, and the class boundary stays near the probe's zero even if
# one class is written more emphatically than the other.
_PROBE_SATURATION = 2.0
# The slopes also reflect which class's evidence is longer or more relevant in the training authors'
# voice. In full, they would move the class boundary of saturated scores for another voice.
_SATURATED_SLOPE_FACTOR = 0.5
_SLOPE_PENALTY = 0.01  # relative to the total weight; it keeps a constant covariate's slope at 0


@dataclass(frozen=True, slots=True)
class PassagePooling:
    """A weighted mean of the selected passages' scores. The defaults give the plain mean.

    Attributes:
        probe: If set, it is combined with the judge's scores.
        weight_exponent: A passage's weight is exp(`weight_exponent` * relevance).
        saturation: If positive, the mean log-odds m becomes tanh(`saturation` * m) / `saturation`.
        trend: Shape (3, answers). The expected scores of a passage, by its relevance, its log
            length and a constant. They are subtracted, because an author with fewer posts has
            less relevant selected passages, which would otherwise shift the author's score.
    """

    probe: LinearProbe | None = None
    weight_exponent: float = 0.0
    saturation: float = 0.0
    trend: Floats | None = None

    @classmethod
    def from_probe(cls, probe: LinearProbe | None, *, is_binary: bool, is_weighted: bool) -> Self:
        """Return the pooling for `probe`. `is_weighted` requires z-scored relevance."""
        if probe is None:
            return cls()
        return cls(probe, _PROBE_WEIGHT_EXPONENT * is_weighted, _PROBE_SATURATION * is_binary)

    def fit_trend(
        self,
        posts: CandidatePosts,
        judge_scores: Floats,
        relevance: Floats,
        is_selected: Bools,
        author_weights: Floats,
    ) -> Self:
        """Return a copy whose `trend` is fitted within authors, and is 0 on average if selected.

        Args:
            posts: The training passages.
            judge_scores: Shape (passages, answers). Rows with NaN are ignored.
            relevance: The held-out relevance, shape (passages,).
            is_selected: The passages that prediction would judge, shape (passages,).
            author_weights: Shape (authors,). They balance the classes.
        """
        is_used = ~np.isnan(judge_scores[:, 0])
        covariates = _compute_covariates(posts, relevance)
        scores = self._combine_scores(posts, judge_scores, is_used)
        x, y = (
            (values - posts.average_by_author(values, is_used)[posts.author_indices])[is_used]
            for values in (covariates[:, :-1], scores)
        )
        weights = author_weights[posts.author_indices[is_used]]
        penalty = _SLOPE_PENALTY * weights.sum() * np.eye(x.shape[1])
        slopes = np.linalg.solve((weights * x.T) @ x + penalty, (weights * x.T) @ y)
        slopes *= _SATURATED_SLOPE_FACTOR if self.saturation else 1
        fractions = self._compute_weights(posts, relevance, is_selected)
        origin = (fractions * author_weights[posts.author_indices]) @ covariates[:, :-1]
        return replace(self, trend=np.vstack([slopes, -origin @ slopes]))

    def compute_contributions(
        self, posts: CandidatePosts, judge_scores: Floats, relevance: Floats, is_judged: Bools
    ) -> tuple[Floats, Floats]:
        """Return each passage's term of its author's scores, and its weight in that mean.

        The shapes are (passages, answers) and (passages,). Both are 0 outside `is_judged`.
        """
        scores = self._combine_scores(posts, judge_scores, is_judged)
        if self.trend is not None:
            scores = scores - _compute_covariates(posts, relevance) @ self.trend
        weights = self._compute_weights(posts, relevance, is_judged)
        contributions = np.where(is_judged[:, None], weights[:, None] * scores, 0)
        if self.saturation:
            means = self.saturation * np.diff(posts.texts.sum_by_author(contributions))
            factors = np.divide(np.tanh(means), means, out=np.ones_like(means), where=means != 0)
            contributions *= factors[posts.author_indices]
        return contributions, weights

    def _combine_scores(self, posts: CandidatePosts, judge_scores: Floats, mask: Bools) -> Floats:
        if self.probe is None:
            return judge_scores
        scores = np.full(judge_scores.shape, np.nan)
        passages = [posts.texts.passages[index] for index in np.flatnonzero(mask)]
        scores[mask] = self.probe.combine_scores(passages, judge_scores[mask])
        return scores

    def _compute_weights(self, posts: CandidatePosts, relevance: Floats, mask: Bools) -> Floats:
        """Return weights of shape (passages,) that sum to 1 over each author's `mask`."""
        weights = mask * np.exp(self.weight_exponent * relevance)
        totals = posts.texts.sum_by_author(weights)[posts.author_indices]
        return np.asarray(np.divide(weights, totals, out=np.zeros(len(weights)), where=totals > 0))


def _compute_covariates(posts: CandidatePosts, relevance: Floats) -> Floats:
    lengths = np.fromiter(map(len, posts.texts.passages), float)
    return np.column_stack([relevance, np.log1p(lengths), np.ones(len(lengths))])
