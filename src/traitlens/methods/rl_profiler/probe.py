"""A linear probe that scores selected passages together with the judge, and others without it.

A small judge misreads posts that only imply a trait, and its bias varies with the writer's voice.
The probe is fitted to the example bank, so it uses no labels. The paper has no counterpart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from traitlens._utils.arrays import Floats
from traitlens.judge.judge import TRAIT_JUDGE, Judge
from traitlens.judge.prompts import Question
from traitlens.methods.rl_profiler.example_bank import BANK_DEPTH, load_level_examples
from traitlens.pretrained.embeddings import SentenceEncoder
from traitlens.pretrained.hub import BASE_ENCODER, PretrainedSource, locate_model

_RIDGE_PENALTY = 1.0  # for embeddings with a mean squared norm of 1
# Relative to the probe, after standardizing both on the examples.
_TRAIT_JUDGE_WEIGHT, _OTHER_JUDGE_WEIGHT = 1.0, 0.4
_JUDGED_EXAMPLES_PER_LEVEL = 16


@dataclass(frozen=True)
class ProbeEncoder:
    """The probe's encoder. It is located on first use, because selecting posts does not need it."""

    name: str = BASE_ENCODER
    revision: str | None = None
    device: str | None = None

    @cached_property
    def encoder(self) -> SentenceEncoder:
        """The encoder, downloaded if necessary."""
        source = locate_model(self.name, self.revision)
        return SentenceEncoder(source, self.device, (BANK_DEPTH,), quantize=True)


@dataclass(frozen=True, slots=True)
class LinearProbe:
    """Scores a passage on the scale between a question's two answers. 0 is between the levels.

    Attributes:
        model: Embeds the passages.
        weights: Shape (dimensions + 2,). For the embedding, the judge's log-odds and a constant.
    """

    model: ProbeEncoder
    weights: Floats

    @classmethod
    def fit_examples(cls, model: ProbeEncoder, judge: Judge, question: Question) -> Self:
        """Fit the probe to the examples of `question.target`, and standardize `judge` on some."""
        low, high = load_level_examples(question.target)
        embeddings = model.encoder.embed_passages([*low, *high]).astype(float)
        signs = np.repeat([-1.0, 1.0], [len(low), len(high)])
        mean = embeddings.mean(axis=0)
        centered = embeddings - mean
        kernel = centered @ centered.T
        inverse = np.linalg.inv(
            kernel + _RIDGE_PENALTY * kernel.diagonal().mean() * np.eye(len(signs))
        )
        coefficients = inverse @ signs
        leave_one_out_scores = signs - coefficients / inverse.diagonal()
        weights = centered.T @ coefficients / leave_one_out_scores.std()

        judged_posts = [
            posts[index * len(posts) // _JUDGED_EXAMPLES_PER_LEVEL]
            for posts in (low, high)
            for index in range(_JUDGED_EXAMPLES_PER_LEVEL)
        ]
        log_odds = np.diff(judge.score_texts(question, judged_posts))
        assert isinstance(judge.source, PretrainedSource)
        is_trait_judge = judge.source.name == TRAIT_JUDGE
        judge_weight = _TRAIT_JUDGE_WEIGHT if is_trait_judge else _OTHER_JUDGE_WEIGHT
        judge_weight /= float(log_odds.std())
        intercept = -mean @ weights - judge_weight * log_odds.mean()
        return cls(model, np.append(weights, [judge_weight, intercept]))

    def combine_scores(self, passages: Sequence[str], judge_scores: Floats) -> Floats:
        """Return `judge_scores` of `passages`, shape (passages, 2), combined with the probe's."""
        embeddings = self.model.encoder.embed_passages(passages)
        features = np.column_stack([embeddings, np.diff(judge_scores), np.ones(len(passages))])
        return np.outer(features @ self.weights, [-0.5, 0.5])
