"""The judge and its settings: cached scores from a local model, a server or a user function."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from annotated_types import Ge

from traitlens._utils.arrays import Floats
from traitlens._utils.cache import ScoreCache, compute_cache_key
from traitlens._utils.errors import TraitlensError
from traitlens._utils.progress import log_message, track_long_task
from traitlens.core.user_functions import UserFunction
from traitlens.judge.feelings import ADJECTIVES
from traitlens.judge.prompts import AdjectiveQuestion, Question
from traitlens.judge.responses import SamplingSettings
from traitlens.judge.usage import JudgeUsage
from traitlens.judge.user_judge import score_with_user_judge
from traitlens.pretrained.hub import PretrainedSource, locate_model

if TYPE_CHECKING:
    from traitlens.judge.server import ChatClient

DEFAULT_JUDGE = "google/flan-t5-base"
# RL-Profiler's default for the Big Five in English: it also reads posts that only imply a trait.
TRAIT_JUDGE = "google/flan-t5-large"
# The precision of these judges in new models, except `DEFAULT_JUDGE` in a trained RL-Profiler.
FAST_PRECISION = "int8"

_SCORER_VERSION = 1  # part of the cache key: increment it when a change to local.py alters scores
_PROMPT_OVERHEAD_TOKENS = 45  # the chat template, the final instruction and the reply
_CHARACTERS_PER_TOKEN = 4
_SHARED_QUESTION = "How does the writer feel?"
_ADJECTIVE_PREFIX = "The writer is"

type PositiveCount = Annotated[int, Ge(1)]


class JudgeRequest(NamedTuple):
    """The local model and the question that a `JudgeBackend` scores texts with."""

    source: PretrainedSource
    question: Question
    device: str | None
    precision: str


# Yields for each finished batch: log-probabilities by text index, and the batch's token count.
type JudgeBackend = Callable[[JudgeRequest, Sequence[str]], Iterator[tuple[dict[int, Floats], int]]]


def score_in_process(
    request: JudgeRequest, texts: Sequence[str]
) -> Iterator[tuple[dict[int, Floats], int]]:
    """Score `texts` in this process. This is the default `JudgeBackend`."""
    from traitlens.judge.local import LocalScorer
    from traitlens.pretrained.network import load_network

    source, question, device, precision = request
    network = load_network(source, is_generative=True, device=device, precision=precision)
    scorer, previous_token_count = LocalScorer(network, question), 0
    for scores_by_index in scorer.score_texts(texts):
        yield scores_by_index, scorer.token_count - previous_token_count
        previous_token_count = scorer.token_count


_active_backend: ContextVar[JudgeBackend] = ContextVar("judge_backend", default=score_in_process)


@contextmanager
def use_judge_backend(backend: JudgeBackend) -> Iterator[None]:
    """Run local models through `backend` inside the block."""
    reset_token = _active_backend.set(backend)
    try:
        yield
    finally:
        _active_backend.reset(reset_token)


@dataclass(kw_only=True)
class JudgeSettings:
    """Settings that select the language model and limit its usage.

    Attributes:
        judge: A Hugging Face model name, a model directory, or a model name on `server`.
        precision: The floating-point type of a local model.
        device: The PyTorch device of a local model. Defaults to the fastest available.
        server: The URL of an OpenAI-compatible server. It is never stored in a model.
        concurrency: The maximum number of concurrent requests to `server`.
        context: The served model's context length in tokens. A longer prompt is split.
        max_calls: The maximum number of requests in a run.
        max_tokens: The maximum number of prompt and reply tokens in a run.
    """

    judge: str | None = None
    precision: str = "float32"
    device: str | None = None
    server: str | None = None
    concurrency: PositiveCount = 8
    context: Annotated[int, Ge(256)] = 4096
    max_calls: Annotated[int, Ge(0)] | None = None
    max_tokens: Annotated[int, Ge(0)] | None = None

    def resolve_language_model(self, default: str) -> PretrainedSource | ChatClient:
        """Return a client if `server` is set, else the local model `judge` or `default`."""
        if self.server:
            return self.create_client(self.judge)
        return locate_model(self.judge or default)

    def create_client(self, model: str | None) -> ChatClient:
        """Return a client for `model` on `server`, or for its only model if `model` is None."""
        from traitlens.judge.server import ChatClient  # importing openai takes a second

        limits = (self.concurrency, self.context, self.max_calls, self.max_tokens)
        return ChatClient(self.server or "", model, *limits)


@dataclass(frozen=True)
class Judge:
    """Scores the answers to a `Question` for each text.

    Attributes:
        source: A local model, a server or a user function.
        device: The PyTorch device of a local model.
        precision: The floating-point type of a local model.
        usage: Counters that each call updates.
        sampling: If set, a text's scores encode one sampled answer instead of log-probabilities.
        cache: The disk cache for the scores of a local model or a server.
        failed_prompts: The prompts whose latest request to the server failed.
    """

    source: PretrainedSource | ChatClient | UserFunction
    device: str | None = None
    precision: str = "float32"
    usage: JudgeUsage = field(default_factory=JudgeUsage)
    sampling: SamplingSettings | None = None
    cache: ScoreCache = field(default_factory=ScoreCache)
    failed_prompts: set[str] = field(default_factory=set)

    @property
    def is_local(self) -> bool:
        """Whether `source` is a local model. Calls to a server or user function may cost money."""
        return isinstance(self.source, PretrainedSource)

    def score_texts(self, question: Question, texts: Sequence[str]) -> Floats:
        """Return log-probabilities of shape (texts, answers), with each row centred on zero.

        A row is NaN if the request failed or the reply contains no answer.
        """
        if isinstance(self.source, PretrainedSource):
            if isinstance(question, AdjectiveQuestion):
                scores = self._average_adjectives(question, texts)
            else:
                scores = self._score_with_cache(self.source, question, texts)
            scores = self._sample_answers(scores, question, texts)
        elif isinstance(self.source, UserFunction):
            scores = score_with_user_judge(self.source, question, texts, self.usage)
            scores = self._sample_answers(scores, question, texts)
        else:
            from traitlens.judge.server import RemoteScorer

            scorer = RemoteScorer(self.source, question, self.sampling, self.cache, self.usage)
            scores = scorer.score_texts(texts)
            self.failed_prompts.difference_update(map(question.prompt, texts))
            self.failed_prompts.update(map(question.prompt, scorer.errors))
        scores = scores.reshape(-1, len(question.answers))
        return np.asarray(scores - scores.mean(axis=1, keepdims=True))

    def score_adjectives(
        self,
        texts: Sequence[str],
        adjectives: Sequence[str] = ADJECTIVES,
        prefix: str = _ADJECTIVE_PREFIX,
    ) -> Floats:
        """Return the centred log-probabilities of `adjectives` after `prefix`, in one pass.

        The shape is (texts, adjectives). By default the pass covers every built-in adjective, so
        a text has one cache entry, whichever targets are requested now or later.
        """
        answers = tuple(f"{prefix} {adjective}" for adjective in adjectives)
        return self.score_texts(Question(_SHARED_QUESTION, answers), texts)

    def copy_without_usage(self) -> Judge:
        """Return a copy with zeroed `usage`. A user function's cache is reset to bound memory."""
        source = (
            UserFunction(self.source.function)
            if isinstance(self.source, UserFunction)
            else self.source
        )
        return replace(self, source=source, usage=JudgeUsage())

    def copy_with_draw(self, draw: int) -> Judge:
        """Return a copy whose sampled answers are independent of those with another `draw`."""
        return replace(self, sampling=self.sampling and replace(self.sampling, draw=draw))

    def log_cost_estimate(
        self, call_count: int, question: Question, posts: Sequence[str], posts_per_call: float
    ) -> None:
        """Log the estimated tokens of `call_count` requests, if `source` is a server.

        Each prompt is assumed to contain `posts_per_call` posts with the mean length of `posts`.
        """
        if isinstance(self.source, PretrainedSource | UserFunction):
            return
        sample = posts[:: len(posts) // 1000 + 1]
        posts_length = posts_per_call * sum(map(len, sample)) / len(sample)
        prompt_length = len(question.prompt("")) + posts_length
        tokens_per_call = prompt_length / _CHARACTERS_PER_TOKEN + _PROMPT_OVERHEAD_TOKENS
        log_message(
            f"Next for {self.source.url}: up to about {call_count:,} calls and "
            f"{round(call_count * tokens_per_call):,} tokens, less what is cached."
        )

    def _average_adjectives(self, question: AdjectiveQuestion, texts: Sequence[str]) -> Floats:
        """Return the mean score of each answer's adjectives, shape (texts, answers)."""
        groups = question.adjectives[:: -1 if question.turned else 1]
        # A stored question may have adjectives that are not built in.
        extra_adjectives = sorted({word for group in groups for word in group} - set(ADJECTIVES))
        adjectives = [*ADJECTIVES, *extra_adjectives]
        scores = replace(self, sampling=None).score_adjectives(texts, adjectives)
        return np.column_stack(
            [scores[:, list(map(adjectives.index, group))].mean(axis=1) for group in groups]
        )

    def _score_with_cache(
        self, source: PretrainedSource, question: Question, texts: Sequence[str]
    ) -> Floats:
        key_prefix = (_SCORER_VERSION, source.revision, self.precision, question.answers)
        key_suffix = [question.system] if question.system else []
        keys = [
            compute_cache_key(*key_prefix, question.prompt(text), *key_suffix) for text in texts
        ]
        scores_by_key = self.cache.get_scores(keys)
        self.usage.cache_hit_count += len(scores_by_key)
        uncached_texts = {
            key: text for key, text in zip(keys, texts, strict=True) if key not in scores_by_key
        }
        if uncached_texts:
            scores_by_key |= self._run_local_model(source, question, uncached_texts)
        return np.array([scores_by_key[key] for key in keys], float)

    def _sample_answers(self, scores: Floats, question: Question, texts: Sequence[str]) -> Floats:
        """Replace each row of `scores` in place with a sampled answer, if `sampling` is set."""
        if self.sampling:
            for row, text in enumerate(texts):
                if not np.isnan(scores[row, 0]):
                    scores[row] = self.sampling.sample_answer(scores[row], question.prompt(text))
        return scores

    def _run_local_model(
        self, source: PretrainedSource, question: Question, texts_by_key: dict[bytes, str]
    ) -> dict[bytes, Floats]:
        """Return scores by cache key. Each batch is cached at once, so that a run can resume."""
        request = JudgeRequest(source, question, self.device, self.precision)
        keys, texts, scores_by_key = list(texts_by_key), list(texts_by_key.values()), {}
        advice = "Scores are cached, so a later run does not repeat the work."
        with track_long_task("Judging", sum(map(len, texts)), "characters", advice) as advance:
            for scores_by_index, token_count in _active_backend.get()(request, texts):
                self.usage.token_count += token_count
                batch_scores: dict[bytes, Floats] = {
                    keys[index]: scores.astype(np.float32)
                    for index, scores in scores_by_index.items()
                }
                if not all(np.isfinite(scores).all() for scores in batch_scores.values()):
                    raise TraitlensError(
                        f'"{source.name}" overflowed in {self.precision}. Use --precision float32.'
                    )
                self.cache.store_scores(batch_scores)
                scores_by_key.update(batch_scores)
                advance(sum(len(texts[index]) for index in scores_by_index))
        self.usage.call_count += len(texts)
        return scores_by_key
