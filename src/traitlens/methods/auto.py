"""The default method: a stacked ensemble per target, whose members depend on `effort`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from traitlens._utils.arrays import Ints, filter_by_prefix
from traitlens._utils.errors import TraitlensError, format_names
from traitlens._utils.progress import log_message, track_progress
from traitlens.core.method import AuthorScores, HeldOutScores, Method, MethodState
from traitlens.core.targets import Target, TargetLabels
from traitlens.core.texts import Texts
from traitlens.judge.judge import DEFAULT_JUDGE
from traitlens.methods import registry
from traitlens.methods.efforts import EFFORTS
from traitlens.methods.judge_prior import JudgePrior
from traitlens.methods.ngram.length_directions import compute_length_basis
from traitlens.methods.ngram.method import NgramRidge
from traitlens.pretrained.embeddings import select_default_encoder
from traitlens.pretrained.hub import BASE_ENCODER, ENGLISH_ENCODER
from traitlens.stats.folds import assign_inner_folds
from traitlens.stats.ridge.solver import RidgeFit, fit_reweighted_ridge, fit_ridge
from traitlens.stats.stacking import MemberPrior, StackedEnsemble, fit_ensemble

_NGRAMS, _REWEIGHTED_NGRAMS, _JUDGE_PRIOR = "n-grams", "reweighted n-grams", "judge prior"
_FORMAT_2_JUDGE_PRIOR = "feeling prior"
# With few labels, the pretrained members are better. A target's name may mislead the judge.
_MEMBER_PRIORS = {
    _NGRAMS: MemberPrior(1.0),
    _REWEIGHTED_NGRAMS: MemberPrior(0.5),
    "embedding": MemberPrior(1.5),
    _JUDGE_PRIOR: MemberPrior(4.0, zero_probability=0.3),
    "rl-profiler": MemberPrior(1.5, zero_probability=0.3),
}
_BASE_ENCODER_PRIOR = MemberPrior(3.5)
_REWEIGHTED_PENALTY_FACTOR = 3.0  # Reweighting concentrates the norm on fewer terms.
_JUDGE_CALLS_PER_AUTHOR = 20  # Enough for RL-Profiler to hold out every author.
_FORWARDED_SETTINGS = ("encoder", "judge", "definitions", "device")


@dataclass(kw_only=True)
class AutoEnsemble:
    """N-grams, reweighted n-grams and, as `effort` allows, embeddings and the judge.

    Attributes:
        methods_: The fitted members by method name.
        weights_: `weights_[target][method]` is the weight on that member's scores.
    """

    effort: str = "medium"
    encoder: str | None = None
    judge: str | None = None
    definitions: list[dict[str, Any]] | None = None
    device: str | None = None
    seed: int = 0

    def fit(
        self, texts: Texts, target_labels: Sequence[TargetLabels], groups: Ints
    ) -> dict[str, HeldOutScores]:
        """Fit the members and each target's mixture, and return its cross-validated scores."""
        members = self._create_members(texts, [labels.target for labels in target_labels])
        member_priors = dict(_MEMBER_PRIORS)
        if getattr(members.get("embedding"), "encoder", None) == BASE_ENCODER:
            member_priors["embedding"] = _BASE_ENCODER_PRIOR
        try:
            member_scores = {
                name: member.fit(texts, target_labels, groups) for name, member in members.items()
            }
        except TraitlensError as error:
            raise TraitlensError(f"{error}\n--effort low needs no pretrained model.") from error
        ngram = NgramRidge(seed=self.seed)
        x = ngram.vectorize_texts(texts, groups)
        folds = [assign_inner_folds(labels, groups, seed=self.seed) for labels in target_labels]
        length_basis = compute_length_basis(texts, x, ngram.ngrams, ngram.tfidf_)
        plain_fits = fit_ridge(x, target_labels, folds, ngram.penalties, length_basis)
        self.weights_: dict[str, dict[str, float]] = {}
        combined_fits, held_out = [], {}
        with track_progress("Combining", len(target_labels), "targets") as advance:
            for labels, fold_ids, plain_fit in zip(target_labels, folds, plain_fits, strict=True):
                target_name = labels.target.name
                reweighted_fit = fit_reweighted_ridge(
                    x,
                    labels,
                    fold_ids,
                    _REWEIGHTED_PENALTY_FACTOR * plain_fit.penalty,
                    length_basis,
                )
                candidates = {
                    _NGRAMS: plain_fit.held_out,
                    _REWEIGHTED_NGRAMS: reweighted_fit.held_out,
                    **{
                        name: scores[target_name]
                        for name, scores in member_scores.items()
                        if target_name in scores
                    },
                }
                ensemble = fit_ensemble(
                    list(candidates.values()),
                    labels,
                    fold_ids,
                    [member_priors[name] for name in candidates],
                )
                plain_weight, reweighted_weight, *member_weights = ensemble.weights.tolist()
                combined_fits.append(
                    _combine_linear_models(
                        plain_weight, plain_fit, reweighted_weight, reweighted_fit
                    )
                )
                member_names = list(candidates)[2:]
                self.weights_[target_name] = {"ngram": 1.0}
                self.weights_[target_name].update(zip(member_names, member_weights, strict=True))
                notes = (_describe_mixture(list(candidates), ensemble),)
                held_out[target_name] = replace(ensemble.held_out, notes=notes)
                advance(1)
        ngram.set_weights(target_labels, combined_fits)
        self.methods_: dict[str, Method] = {"ngram": ngram}
        self.methods_ |= {
            name: member
            for name, member in members.items()
            if any(weights.get(name) for weights in self.weights_.values())
        }
        return held_out

    def _create_members(self, texts: Texts, targets: Sequence[Target]) -> dict[str, Method]:
        """Return the unfitted members besides n-grams, by name."""
        if self.effort not in EFFORTS:
            raise TraitlensError(
                f'There is no effort "{self.effort}". Choose {format_names(EFFORTS)}.'
            )
        limits, character_count = EFFORTS[self.effort], sum(map(len, texts.passages))
        can_judge = limits.allows_prior(character_count, len(texts))
        is_english = can_judge and select_default_encoder(texts) == ENGLISH_ENCODER
        members: dict[str, Method] = {}
        if is_english and limits.is_small_study(character_count, len(texts)):
            members["embedding"] = self._create_method(
                "embedding", encoder=self.encoder or BASE_ENCODER
            )
        elif character_count <= limits.max_embedded_characters:
            members["embedding"] = self._create_method("embedding")
        prior = self._create_prior(traits=limits.judges_traits)
        if is_english and any(map(prior.supports_target, targets)):
            members[_JUDGE_PRIOR] = prior
        if len(texts) <= limits.max_judged_authors:
            budget = max(100, _JUDGE_CALLS_PER_AUTHOR * len(texts))
            members["rl-profiler"] = self._create_method("rl-profiler", budget=budget)
        log_message(
            f"Effort {self.effort} on {len(texts):,} authors and {character_count:,} characters "
            f"tries {', '.join([_NGRAMS, _REWEIGHTED_NGRAMS, *members])}."
        )
        return members

    def _create_prior(self, *, traits: bool = False) -> JudgePrior:
        return JudgePrior(
            judge=self.judge,
            definitions=self.definitions,
            traits=traits,
            device=self.device,
            seed=self.seed,
        )

    def _create_method(self, name: str, **settings: Any) -> Method:
        # The prior cannot score every target, so it is not a method in the registry.
        if name in (_JUDGE_PRIOR, _FORMAT_2_JUDGE_PRIOR):
            return self._create_prior()
        if name == "rl-profiler":  # It shares the prior's download. A model stores no precision.
            settings |= {"judge": self.judge or DEFAULT_JUDGE, "precision": "float32"}
        forwarded_settings = {
            key: value
            for key in _FORWARDED_SETTINGS
            if (value := getattr(self, key)) is not None
            and key in registry.get_default_settings(name)
        }
        return registry.create_method(name, seed=self.seed, **forwarded_settings | settings)

    def score_authors(self, texts: Texts, *, evidence: bool) -> dict[str, AuthorScores]:
        """Return the weighted sum of the members' scores, by target."""
        scores_by_member = {
            name: member.score_authors(texts, evidence=evidence)
            for name, member in self.methods_.items()
        }
        scores = scores_by_member.pop("ngram")
        for member_name, member_scores in scores_by_member.items():
            for target_name, target_scores in member_scores.items():
                weight = self.weights_[target_name][member_name]
                scores[target_name] = _add_weighted_scores(
                    scores[target_name], weight, target_scores
                )
        return scores

    def get_state(self) -> MethodState:
        """Return the mixture weights and the members' states, with arrays named `member/array`."""
        states = {name: member.get_state() for name, member in self.methods_.items()}
        member_values = {name: state.values for name, state in states.items()}
        return MethodState(
            {"weights": self.weights_, "parts": member_values},
            {f"{name}/{k}": v for name, state in states.items() for k, v in state.arrays.items()},
            {k: v for state in states.values() for k, v in state.pretrained.items()},
        )

    def restore_state(self, state: MethodState) -> Self:
        """Load a result of `get_state`."""
        self.weights_, self.methods_ = state.values["weights"], {}
        for name, values in state.values["parts"].items():
            arrays = filter_by_prefix(state.arrays, f"{name}/")
            self.methods_[name] = self._create_method(name).restore_state(
                MethodState(values, arrays, state.pretrained)
            )
        return self


def _combine_linear_models(a: float, first: RidgeFit, b: float, second: RidgeFit) -> RidgeFit:
    """Return `a * first + b * second` as one model, so that scoring needs a single pass."""
    return replace(
        first,
        weights=a * first.weights + b * second.weights,
        intercept=a * first.intercept + b * second.intercept,
    )


def _add_weighted_scores(scores: AuthorScores, weight: float, other: AuthorScores) -> AuthorScores:
    passage_scores = scores.passage_scores
    if passage_scores is not None and other.passage_scores is not None:
        passage_scores = passage_scores + weight * np.nan_to_num(other.passage_scores)
    values = scores.values + weight * other.values
    return replace(scores, values=values, passage_scores=passage_scores)


def _describe_mixture(names: Sequence[str], ensemble: StackedEnsemble) -> str:
    ranking = sorted(zip(ensemble.fractions, ensemble.correlations, names, strict=True))[::-1]
    summary = ", ".join(f"{name} {fraction:.0%} (r = {r:.2f})" for fraction, r, name in ranking)
    return f"Mixes {summary}; r is each one's held-out correlation with the label."
