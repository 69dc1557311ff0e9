"""The judge's scores for passages and authors (CNet, section 3.2), and its bias.

The paper prompts CNet once per episode. By default, a limited number of passages are scored once
and the rest are imputed, so that episodes need no judge calls.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from traitlens._utils.arrays import Bools, Floats, Ints
from traitlens._utils.errors import TraitlensError
from traitlens.core.user_functions import UserFunction
from traitlens.judge.judge import Judge
from traitlens.judge.prompts import Question
from traitlens.methods.rl_profiler.candidates import CandidatePosts
from traitlens.methods.rl_profiler.example_bank import fit_bank_prior
from traitlens.methods.rl_profiler.pooling import PassagePooling
from traitlens.methods.rl_profiler.probe import LinearProbe
from traitlens.pretrained.embeddings import SentenceEncoder

PRIOR_SCALE = 8.0  # the norm of a prior along the direction of the question's examples

_EXPLORATION_FRACTIONS = (0.6, 0.4)  # of the calls, for each round of `explore_passages`
_IMPUTATION_PENALTY = 1.0

# Model-written posts that are unrelated to any target.
_NEUTRAL_POSTS = (
    "Just got home from work.",
    "The train was ten minutes late today.",
    "Having pasta for dinner tonight.",
    "New video is up, link below http",
    "@user thanks, see you on Tuesday",
    "Watching the game on TV.",
    "It is raining again this morning.",
    "The council votes on the budget next week http",
    "I need to buy milk and bread.",
    "Anyone know when the shop opens?",
    "Listening to the radio in the car.",
    "Here is a photo from last weekend http",
)


@dataclass(frozen=True)
class PostScores:
    """A lazily filled table of the scores that `judge` gives `posts` for `question`.

    It uses no labels, so all folds can share one table without leakage. `prior_source` selects
    the examples behind `prior`: the example bank, those of `question`, or none. If `probe` is set,
    it scores the passages instead of `judge`.
    """

    posts: CandidatePosts
    judge: Judge
    question: Question
    prior_source: Literal["bank", "question"] | None = "question"
    probe: LinearProbe | None = None

    @cached_property
    def scores(self) -> Floats:
        """The answer scores, shape (passages, answers). A row is NaN until it is scored."""
        return np.full((len(self.posts.author_indices), len(self.question.answers)), np.nan)

    @cached_property
    def is_requested(self) -> Bools:
        """Whether each passage was sent to the judge. A failed request leaves its scores NaN."""
        return np.zeros(len(self.posts.author_indices), bool)

    @property
    def is_scored(self) -> Bools:
        """Whether each passage has scores, shape (passages,)."""
        return ~np.isnan(self.scores[:, 0])

    @cached_property
    def prior(self) -> Floats:
        """A linear head that prefers passages like the examples, shape (dimensions,)."""
        posts, question = self.posts, self.question
        if self.prior_source is None:
            return np.zeros(posts.embeddings.shape[1], np.float32)
        if self.prior_source == "bank":
            return fit_bank_prior(question.target, posts)
        return PRIOR_SCALE * _compute_topic_direction(question, posts.encoder, posts.embeddings)

    def score_passages(self, passage_indices: Ints) -> None:
        """Fill `scores` at those `passage_indices` that were not requested before."""
        new_indices = passage_indices[~self.is_requested[passage_indices]]
        if len(new_indices):
            passages = [self.posts.texts.passages[index] for index in new_indices]
            self.scores[new_indices] = (
                self.probe.combine_scores(passages, np.zeros((len(passages), 2)))
                if self.probe
                else self.judge.score_texts(self.question, passages)
            )
            self.is_requested[new_indices] = True

    def score_authors(self, is_selected: Bools, *, together: bool) -> Floats:
        """Return CNet's scores for each author's selected passages, shape (authors, answers).

        With `together`, an author's passages share one prompt, as in the paper. Otherwise their
        scores are averaged. An author gets NaN if the judge gave no answer or a request failed.
        """
        posts, judge, passages = self.posts, self.judge, self.posts.texts.passages
        selected_indices = np.flatnonzero(is_selected)
        if not together:
            self.score_passages(selected_indices)
            author_scores = posts.average_by_author(self.scores, is_selected & self.is_scored)
            if judge.failed_prompts:
                failed_indices = [
                    index
                    for index in selected_indices
                    if self.question.prompt(passages[index]) in judge.failed_prompts
                ]
                author_scores[posts.author_indices[failed_indices]] = np.nan
            return author_scores
        author_scores = np.full((len(posts.texts), len(self.question.answers)), np.nan)
        authors, offsets = np.unique(posts.author_indices[selected_indices], return_index=True)
        joined_texts = [
            "\n".join(sorted(passages[index] for index in indices))
            for indices in np.split(selected_indices, offsets)[1:]
        ]
        author_scores[authors] = judge.score_texts(self.question, joined_texts)
        return author_scores

    def pool_scores(
        self, is_selected: Bools, relevance: Floats, pooling: PassagePooling
    ) -> tuple[Floats, Floats, Floats]:
        """Judge the selected passages separately, and combine their scores with `pooling`.

        Return the author scores as in `score_authors`, and the two results of
        `PassagePooling.compute_contributions`.
        """
        is_missing = np.isnan(self.score_authors(is_selected, together=False))
        contributions, weights = pooling.compute_contributions(
            self.posts, self.scores, relevance, is_selected & self.is_scored
        )
        author_scores = np.where(is_missing, np.nan, self.posts.texts.sum_by_author(contributions))
        return author_scores, contributions, weights

    def explore_passages(self, call_count: int) -> None:
        """Score `call_count` passages in two rounds, spread evenly over the authors.

        The first round follows `prior`, or is random without one. The second also prefers
        passages whose imputed scores are far from the median.
        """
        similarity = _standardize_values(
            self.posts.centered_embeddings @ self.prior
            if self.prior_source
            else self.posts.compute_random_scores()
        )
        priority = similarity
        for fraction in _EXPLORATION_FRACTIONS:
            ranks = self.posts.compute_ranks(np.where(self.is_requested, -np.inf, priority))
            order = np.lexsort((-priority, ranks, self.is_requested))
            self.score_passages(order[: max(1, int(fraction * call_count))])
            estimates = self.impute_scores()
            extremity = np.linalg.norm(estimates - np.median(estimates, axis=0), axis=1)
            priority = similarity + _standardize_values(extremity)

    def impute_scores(self) -> Floats:
        """Return `scores` with each NaN row predicted from the embeddings by ridge regression."""
        is_scored = self.is_scored
        if is_scored.all():
            return self.scores
        require_answers(is_scored, self.question)
        x, y = self.posts.embeddings[is_scored].astype(float), self.scores[is_scored]
        x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
        x -= x_mean
        penalty = _IMPUTATION_PENALTY * np.eye(x.shape[1])
        weights = np.linalg.solve(x.T @ x + penalty, x.T @ (y - y_mean))
        estimates = self.posts.embeddings @ weights.astype(np.float32) - x_mean @ weights + y_mean
        return np.where(is_scored[:, None], self.scores, estimates)


def require_answers(is_answered: Bools, question: Question) -> None:
    """Raise `TraitlensError` if no element of `is_answered` is true."""
    if not is_answered.any():
        raise TraitlensError(
            f'The judge never answered "{question.text}" with one of its options. Check what it '
            "replies, or choose a --judge that follows instructions."
        )


def compute_similarity_weights(question: Question, encoder: SentenceEncoder | None) -> Floats:
    """Return the weights of the selector `similarity`: from neutral posts to the examples."""
    assert encoder is not None
    return _compute_topic_direction(question, encoder, encoder.embed_passages(_NEUTRAL_POSTS))


def build_reference_texts(question: Question, *, together: bool) -> list[str]:
    """Return the neutral posts, joined into three texts if `together`, and then the examples."""
    neutral = ["\n".join(_NEUTRAL_POSTS[i::3]) for i in range(3)] if together else _NEUTRAL_POSTS
    return [*neutral, *question.examples]


def estimate_judge_bias(
    judge: Judge, question: Question, *, together: bool, use_examples: bool = True
) -> Floats:
    """Return the judge's expected scores for uninformative text, shape (answers,).

    They are the mean of two means: over the neutral posts, and over the examples of all levels.
    Without `use_examples`, they are the first of these.
    """
    texts = build_reference_texts(question, together=together)
    scores = judge.score_texts(question, texts)
    if judge.failed_prompts & set(map(question.prompt, texts)):
        raise TraitlensError(
            "The server failed on the reference posts, which are needed to correct the judge's "
            "bias in every result. Run again."
        )
    if isinstance(judge.source, UserFunction) and np.isnan(scores[:, 0]).all():
        return np.zeros(len(question.answers))  # a user's judge may abstain on these posts
    require_answers(~np.isnan(scores[:, 0]), question)
    parts = [part[~np.isnan(part[:, 0])] for part in np.split(scores, [-len(question.examples)])]
    parts = parts if use_examples else parts[:1]
    return np.asarray(np.mean([part.mean(axis=0) for part in parts if len(part)], axis=0))


def _compute_topic_direction(
    question: Question, encoder: SentenceEncoder | None, reference_embeddings: Floats
) -> Floats:
    """Return the unit vector from the mean of `reference_embeddings` to that of the examples."""
    assert encoder is not None
    example_mean = encoder.embed_passages(question.examples).mean(axis=0)
    direction = example_mean - reference_embeddings.mean(axis=0)
    return np.asarray(direction / max(float(np.linalg.norm(direction)), 1e-9))


def _standardize_values(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))
