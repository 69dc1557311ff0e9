"""Training a profiler for each target, with or without labels, and estimating the judge's cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from traitlens._utils.arrays import Bools, Ints
from traitlens._utils.progress import log_message
from traitlens.core.method import HeldOutScores
from traitlens.core.targets import BIG_FIVE, Target, TargetLabels
from traitlens.core.texts import Texts
from traitlens.core.user_functions import UserFunction
from traitlens.judge.definitions import find_definition
from traitlens.judge.judge import DEFAULT_JUDGE, TRAIT_JUDGE, Judge
from traitlens.judge.prompts import AdjectiveQuestion, Question
from traitlens.methods.rl_profiler.candidates import CandidatePosts
from traitlens.methods.rl_profiler.class_order import encode_ranks, learn_class_ranks
from traitlens.methods.rl_profiler.cross_validation import FoldValidator
from traitlens.methods.rl_profiler.example_bank import BANK_DEPTH, has_example_bank
from traitlens.methods.rl_profiler.inference import TargetProfiler, build_readout
from traitlens.methods.rl_profiler.post_scores import (
    PostScores,
    build_reference_texts,
    estimate_judge_bias,
)
from traitlens.methods.rl_profiler.probe import LinearProbe, ProbeEncoder
from traitlens.methods.rl_profiler.selector_training import SelectorTrainer
from traitlens.methods.rl_profiler.selectors import POLICY_SELECTORS, RL_SELECTORS, PostRanker
from traitlens.methods.rl_profiler.settings import ProfilerSettings
from traitlens.methods.rl_profiler.validation import SplitValidator
from traitlens.methods.rl_profiler.zero_shot import ZeroShotProfiler, build_zero_shot_question
from traitlens.pretrained.embeddings import ENGLISH_ENCODER, SentenceEncoder, select_default_encoder
from traitlens.pretrained.hub import DEFAULT_BERT, locate_model
from traitlens.stats.folds import assign_target_folds


@dataclass
class ProfilerTrainer:
    """Trains profilers that share one judge and one encoder.

    `probed_targets` names the targets that get a `LinearProbe`.
    """

    settings: ProfilerSettings
    encoder: SentenceEncoder | None
    probed_targets: frozenset[str] = frozenset()
    _split_validators: list[SplitValidator] = field(default_factory=list)

    @classmethod
    def from_settings(
        cls, settings: ProfilerSettings, texts: Texts, labeled_targets: Sequence[Target] = ()
    ) -> Self:
        """Validate `settings`, and locate an encoder for `texts` if the selector needs one."""
        settings.validate_settings()
        probed_targets = frozenset(
            target.name for target in labeled_targets if _can_use_probe(settings, target, texts)
        )
        if settings.selector not in (*POLICY_SELECTORS, "similarity"):
            return cls(settings, None, probed_targets)
        is_fine_tuned = settings.fine_tune and settings.selector in POLICY_SELECTORS
        default_name = select_default_encoder(texts) if len(texts) else ENGLISH_ENCODER
        name = settings.encoder or (DEFAULT_BERT if is_fine_tuned else default_name)
        return cls(settings, SentenceEncoder(locate_model(name), settings.device), probed_targets)

    @cached_property
    def judge(self) -> Judge:
        """The judge, created on first use because untrained selectors do not need it."""
        settings = self.settings
        if isinstance(settings.judge, UserFunction):
            return settings.create_judge(settings.judge)
        default_name = TRAIT_JUDGE if self.probed_targets else DEFAULT_JUDGE
        return settings.create_judge(settings.resolve_language_model(default_name))

    def announce_cost(self, texts_by_target: Sequence[Texts], target: Target) -> None:
        """Log the estimated cost of training all targets, using the prompt of `target`."""
        judge, question = self.judge, self.settings.build_question(target)
        estimates = [_estimate_training_cost(self.settings, texts) for texts in texts_by_target]
        call_count, passage_count = map(sum, zip(*estimates, strict=True))
        judge.log_cost_estimate(
            round(call_count), question, texts_by_target[0].passages, passage_count / call_count
        )

    def fit_profiler(
        self, texts: Texts, labels: TargetLabels, groups: Ints
    ) -> tuple[TargetProfiler, HeldOutScores]:
        """Train and validate one target's profiler. Every author of `texts` is labeled."""
        if self.settings.validation == "folds":
            post_scores = self._create_post_scores(texts, labels.target)
            probe = self._fit_probe(post_scores.question)
            return FoldValidator(self.settings, post_scores, labels, groups, probe).fit_profiler()
        is_validation = self._select_validation_authors(labels, groups)
        validator = self.create_split_validator(texts, labels, groups, is_validation)
        profilers_by_top = validator.fit_profilers()
        top, held_out = validator.select_top(groups[is_validation])
        validator.selectors.clear()  # each may hold the weights of a whole encoder
        validation_rows = np.flatnonzero(is_validation)
        return profilers_by_top[top], held_out.expand_rows(len(texts), validation_rows)

    def has_checkpoint(self, texts: Texts, labels: TargetLabels, groups: Ints) -> bool:
        """Return whether `fit_profiler` would resume from a checkpoint for these arguments."""
        is_validation = self._select_validation_authors(labels, groups)
        store = self.create_split_validator(texts, labels, groups, is_validation).checkpoint_store
        return store is not None and store.is_resumable(self.settings.epochs)

    def create_split_validator(
        self, texts: Texts, labels: TargetLabels, groups: Ints, is_validation: Bools
    ) -> SplitValidator:
        """Return the validator of section 4.1, with the authors in `is_validation` held out."""
        train_rows, validation_rows = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
        train_scores = self._create_post_scores(texts.take(train_rows), labels.target)
        class_ranks = None
        if not train_scores.question.oriented:
            train_scores, class_ranks = self._orient_question(train_scores, labels.take(train_rows))
            labels = encode_ranks(labels, class_ranks)
        validation_posts = CandidatePosts(texts.take(validation_rows), self.encoder)
        validator = SplitValidator(
            selector_trainer=SelectorTrainer(
                self.settings,
                train_scores.posts,
                train_scores.question,
                labels.take(train_rows),
                groups[train_rows],
            ),
            train_scores=train_scores,
            validation_scores=replace(train_scores, posts=validation_posts),
            validation_labels=labels.take(validation_rows),
            class_ranks=class_ranks,
        )
        self._split_validators.append(validator)
        return validator

    def fit_without_labels(
        self, texts: Texts, targets: Sequence[Target]
    ) -> dict[str, TargetProfiler]:
        """Return zero-shot profilers by target. Only the selector `confidence` uses `texts`."""
        settings, budget = self.settings, self.settings.call_budget
        profilers: dict[str, TargetProfiler] = {}
        rows = np.random.default_rng(settings.seed).permutation(len(texts))
        texts = texts.take(np.sort(rows[: budget.max_calls // (2 * budget.default_top)]))
        questions = [build_zero_shot_question(settings, self.judge, target) for target in targets]
        together = settings.together
        reference_texts = [
            text for q in questions for text in build_reference_texts(q, together=together)
        ]
        self.judge.log_cost_estimate(len(reference_texts), questions[0], reference_texts, 1)
        for target, question in zip(targets, questions, strict=True):
            selector = self.fit_label_free_selector(texts, target)
            readout = build_readout(target, question)
            # In the shared pass, a trait's examples of the two levels do not score symmetrically.
            is_symmetric = not (isinstance(question, AdjectiveQuestion) and target.name in BIG_FIVE)
            bias = estimate_judge_bias(
                self.judge, question, together=together, use_examples=is_symmetric
            )
            profilers[target.name] = ZeroShotProfiler(
                question, selector, settings.fixed_top, readout, bias @ readout
            )
        return profilers

    def fit_label_free_selector(self, texts: Texts, target: Target) -> PostRanker:
        """Return a selector for `target` without labels. `confidence` keeps its last epoch."""
        settings, missing_labels = self.settings, TargetLabels(target, np.full(len(texts), np.nan))
        posts, question = CandidatePosts(texts, self.encoder), settings.build_question(target)
        trainer = SelectorTrainer(settings, posts, question, missing_labels, texts.rows)
        if settings.selector not in RL_SELECTORS:
            return trainer.build_fixed_selector()
        post_scores = PostScores(
            posts, self.judge, question, "question" if settings.prior else None
        )
        call_count = settings.call_budget.count_exploration_calls(len(texts))
        self.judge.log_cost_estimate(call_count, question, texts.passages, 1)
        post_scores.explore_passages(call_count)
        create_scorer = trainer.bind_table_scorer(post_scores.impute_scores())
        policy, state = trainer.start_training(post_scores)
        for _ in trainer.iter_checkpoints(policy, state, create_scorer):
            pass
        return policy.to_selector()

    def finish_training(self) -> None:
        """Log the judge's usage, and delete the checkpoints unless `checkpoints` is set."""
        for validator in self._split_validators:
            if validator.checkpoint_store and not self.settings.checkpoints:
                validator.checkpoint_store.remove_checkpoints()
        log_message(str(self.judge.usage))

    def _create_post_scores(self, texts: Texts, target: Target) -> PostScores:
        settings, posts = self.settings, CandidatePosts(texts, self.encoder)
        question = settings.build_question(target)
        is_linear = settings.selector in ("rl", "pretrained") and not settings.fine_tune
        if is_linear and _can_use_bank(question, texts):
            prior_source: Literal["bank"] | None = "bank" if settings.prior else None
            return PostScores(posts.at_depth(BANK_DEPTH), self.judge, question, prior_source)
        return PostScores(posts, self.judge, question, "question" if settings.prior else None)

    def _fit_probe(self, question: Question) -> LinearProbe | None:
        if question.target not in self.probed_targets:
            return None
        encoder = ProbeEncoder(device=self.settings.device)
        return LinearProbe.fit_examples(encoder, self.judge, question)

    def _select_validation_authors(self, labels: TargetLabels, groups: Ints) -> Bools:
        """Return a mask of a stratified 20% of the authors (section 4.2), with groups intact."""
        return np.asarray(assign_target_folds(labels, groups, 5, seed=self.settings.seed) == 0)

    def _orient_question(
        self, post_scores: PostScores, labels: TargetLabels
    ) -> tuple[PostScores, Ints | None]:
        """Learn the class order from the scores of random passages.

        Return an empty table with an oriented question, and the class ranks. These are None for
        two classes, whose answers are swapped instead, because sampled answers are compared with
        class indices.
        """
        is_sampled = (
            PostRanker().rank_posts(post_scores.posts) < self.settings.call_budget.default_top
        )
        post_scores.score_passages(np.flatnonzero(is_sampled))
        class_ranks = learn_class_ranks(post_scores, labels, np.ones(len(labels.values), bool))
        question = replace(post_scores.question, oriented=True)
        if class_ranks is not None and len(class_ranks) == 2:
            if class_ranks[0]:
                question = replace(question, answers=question.answers[::-1], turned=True)
            class_ranks = None
        return replace(post_scores, question=question), class_ranks


def announce_prediction_cost(
    judge: Judge, profilers: Sequence[TargetProfiler], texts: Texts, *, together: bool
) -> None:
    """Log the estimated cost of running `profilers` on `texts`."""
    counts = texts.passage_counts
    passage_count = sum(int(np.minimum(counts, p.top or counts).sum()) for p in profilers)
    call_count = len(profilers) * len(texts) if together else passage_count
    judge.log_cost_estimate(
        call_count, profilers[0].question, texts.passages, passage_count / call_count
    )


def _can_use_probe(settings: ProfilerSettings, target: Target, texts: Texts) -> bool:
    """Return whether `probe` is set and `target` is a trait with the built-in question."""
    is_defined = find_definition(target.name, settings.definitions or ()) is not None
    return (
        settings.probe and not is_defined and _can_use_bank(settings.build_question(target), texts)
    )


def _can_use_bank(question: Question, texts: Texts) -> bool:
    """Return whether the example bank covers `question`, and `texts` is English like the bank."""
    return has_example_bank(question) and select_default_encoder(texts) == ENGLISH_ENCODER


def _estimate_training_cost(settings: ProfilerSettings, texts: Texts) -> tuple[float, float]:
    """Return the judge calls that training one target needs, and the passages in those calls."""
    budget, uses_reinforce = settings.call_budget, settings.selector in RL_SELECTORS
    author_count = len(texts)
    mean_passage_count = len(texts.passages) / author_count
    tops = budget.list_top_candidates(author_count)
    single_passage_calls = budget.count_exploration_calls(author_count)
    # Each entry is (number of subsets, passages per subset).
    subsets = [(float(author_count), max(tops))]
    if settings.validation == "split":
        if not settings.top and settings.selector != "all":
            tops = settings.tops
        subsets = [(author_count / 5 * settings.checkpoint_count, top) for top in tops]
        if uses_reinforce and settings.rewards == "prompt":
            episode_count = 0.8 * author_count * settings.epochs * settings.subsets
            subsets.append((episode_count, settings.pretrain_top))
            single_passage_calls = 0
    elif settings.together and not uses_reinforce and len(tops) > 1:
        single_passage_calls = int(author_count * min(max(tops), mean_passage_count))
    subset_passages = sum(count * min(size, mean_passage_count) for count, size in subsets)
    subset_calls = sum(count for count, _ in subsets) if settings.together else subset_passages
    return single_passage_calls + subset_calls, single_passage_calls + subset_passages
