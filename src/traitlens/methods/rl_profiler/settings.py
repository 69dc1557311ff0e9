"""RL-Profiler's settings, and the two presets that supply their defaults."""

# ruff: noqa: RUF009  # `_preset_field` returns a descriptor, not a shared mutable default

import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt, MinLen

from traitlens._utils.cache import get_cache_directory
from traitlens._utils.errors import TraitlensError, format_names
from traitlens.core.targets import Target
from traitlens.core.user_functions import UserFunction
from traitlens.judge.definitions import find_definition
from traitlens.judge.judge import (
    DEFAULT_JUDGE,
    FAST_PRECISION,
    TRAIT_JUDGE,
    Judge,
    JudgeSettings,
    PositiveCount,
)
from traitlens.judge.prompts import Question, build_question
from traitlens.judge.responses import SamplingSettings
from traitlens.methods.rl_profiler.budget import TOP_CANDIDATES, CallBudget
from traitlens.methods.rl_profiler.selectors import RL_SELECTORS, SELECTORS, SelectorKind
from traitlens.pretrained.hub import PretrainedSource

if TYPE_CHECKING:
    from traitlens.judge.server import ChatClient

DEFAULT_PRESET: dict[str, Any] = {
    "tops": TOP_CANDIDATES,
    "prompt": "short",
    "together": False,
    "temperature": 0.0,
    "top_p": 0.9,
    "rewards": "table",
    "validation": "folds",
    "budget": 2000,
    "prior": True,
    "fine_tune": False,
    "dropout": 0.2,
    "pretrain_epochs": 2,
    "pretrain_top": 10,
    "epochs": 60,
    "check_every": 10,
    "subsets": 16,
    "window": 0,
    "balanced": True,
    "cost": 0.05,
    "entropy": 0.01,
    "learning_rate": 0.5,
    "decay": 0.02,
}
# Sections 3.1.1 and 4.1. The paper's dropout, pre-training, lambda and top-p equal the defaults.
PAPER_PRESET: dict[str, Any] = DEFAULT_PRESET | {
    "tops": (5, 10, 20, 30, 50),
    "prompt": "paper",
    "together": True,
    "temperature": 0.8,
    "rewards": "prompt",
    "validation": "split",
    "budget": None,
    "fine_tune": True,
    "epochs": 200,
    "check_every": 1,
    "subsets": 1,
    "window": 10,
    "balanced": False,
    "entropy": 0,
}
# These replace the values of either preset if `fine_tune` is true.
_FINE_TUNING_DEFAULTS = {"learning_rate": 1e-6, "decay": 0.01}

_MIN_BUDGET = 100


class _PresetField:
    """A dataclass field that stores None by default, and then reads as the preset's value.

    `vars(settings)` keeps the None, so a saved model records only the values that its user set.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, settings: ProfilerSettings, value: object) -> None:
        vars(settings)[self.name] = value

    def __get__(self, settings: ProfilerSettings | None, owner: type | None = None) -> Any:
        if settings is None:
            return None  # `dataclass` reads the field's default from the class
        value = vars(settings)[self.name]
        return settings.get_preset_value(self.name) if value is None else value


def _preset_field() -> Any:
    """Return a `_PresetField`, typed as Any so that each field declares its resolved type."""
    return _PresetField()


@dataclass(kw_only=True)
class ProfilerSettings(JudgeSettings):
    """The settings of RL-Profiler. A `_preset_field` left at None has its preset's value.

    Args:
        judge: A language model as in `JudgeSettings`, or a user-defined `JudgeFunction`. Default:
            `TRAIT_JUDGE` if a target has a probe, or else `DEFAULT_JUDGE`.
        precision: Default: `FAST_PRECISION` for `TRAIT_JUDGE`, or else float32.
        preset: `paper` for `PAPER_PRESET`, or None for `DEFAULT_PRESET`.
        encoder: The policy's encoder. Default: BERT with `fine_tune`, or else a sentence encoder
            for the corpus's language.
        selector: `rl`, a variant from section 4.3 (`pretrained`, `npmi`, `random`, `all`), a
            label-free selector (`similarity`, `confidence`), or a user-defined `SelectorFunction`.
        reward: A user-defined `RewardFunction`, which replaces equation 1.
        top: The paper's N, the posts judged per author. Default: selected by validation.
        tops: The values of N that a validation split compares.
        prompt: `short`, or `paper` for the structure of figure 2, which describes the levels.
        together: Put an author's selected posts in one prompt. It is the default with `server`.
        temperature: Above 0, answers are sampled at this temperature instead of scored.
        top_p: The nucleus of that sampling.
        rewards: `table` averages the scores of single posts; `prompt` judges each sampled subset.
        validation: Five `folds`, or one `split`. `fine_tune`, `rewards="prompt"` and `tops` each
            imply `split`.
        budget: The judge calls for training one target. It limits the number of training authors.
        definitions: User-defined targets, as read from `--target FILE.toml`.
        checkpoints: A directory that keeps the checkpoints of `fine_tune`. Default: the cache
            directory, from which they are deleted after training.
        seed: The seed of all sampling and splitting.
        prior: Start a linear policy from example posts about the target, instead of from zero.
        probe: Combine the judge's scores with a linear probe, for a Big Five trait in English.
            Default: true with either default judge, unless another setting conflicts with it.
        fine_tune: Train the whole encoder, with one update per author. Otherwise train a linear
            head, with one update per epoch on all authors.
        dropout: The dropout rate before the fine-tuned encoder's head.
        pretrain_epochs: The epochs of supervised pre-training (section 3.1.2).
        pretrain_top: The paper's M, the posts per author that NPMI annotates as relevant.
        epochs: The paper's E, the epochs of REINFORCE.
        check_every: The epochs between the checkpoints that validation compares.
        subsets: The subsets sampled per author and epoch.
        window: The updates averaged in the baseline b. With 0, b is the mean over the subsets.
        balanced: Give each class the same total weight.
        cost: Lambda of equation 1, the penalty per selected post.
        entropy: The coefficient of the entropy bonus.
        learning_rate: Alpha of equation 2.
        decay: AdamW's weight decay.
    """

    judge: str | UserFunction | None = None  # type: ignore[assignment]
    precision: str | None = None  # type: ignore[assignment]
    preset: Literal["paper"] | None = None
    encoder: str | None = None
    selector: SelectorKind = "rl"
    reward: UserFunction | None = None
    top: int | None = None
    tops: Annotated[list[PositiveCount], MinLen(1)] = _preset_field()
    prompt: Literal["short", "paper"] = _preset_field()
    together: bool = _preset_field()
    temperature: Annotated[float, Ge(0)] = _preset_field()
    top_p: Annotated[float, Gt(0), Le(1)] = _preset_field()
    rewards: Literal["table", "prompt"] = _preset_field()
    validation: Literal["folds", "split"] = _preset_field()
    budget: int | None = _preset_field()
    definitions: list[dict[str, Any]] | None = None
    checkpoints: str | None = None
    seed: int = 0

    prior: bool = _preset_field()
    probe: bool = _preset_field()
    fine_tune: bool = _preset_field()
    dropout: Annotated[float, Ge(0), Lt(1)] = _preset_field()
    pretrain_epochs: Annotated[int, Ge(0)] = _preset_field()
    pretrain_top: PositiveCount = _preset_field()
    epochs: PositiveCount = _preset_field()
    check_every: PositiveCount = _preset_field()
    subsets: PositiveCount = _preset_field()
    window: Annotated[int, Ge(0)] = _preset_field()
    balanced: bool = _preset_field()
    cost: Annotated[float, Ge(0)] = _preset_field()
    entropy: Annotated[float, Ge(0)] = _preset_field()
    learning_rate: Annotated[float, Gt(0)] = _preset_field()
    decay: Annotated[float, Ge(0)] = _preset_field()

    @property
    def checkpoint_count(self) -> int:
        """The number of checkpoints that a training run produces."""
        if self.selector not in RL_SELECTORS:
            return 1
        return math.ceil(self.epochs / self.check_every)

    @property
    def sampling(self) -> SamplingSettings | None:
        """The judge's sampling parameters, or None if it scores the answers instead."""
        if not self.temperature:
            return None
        return SamplingSettings(self.temperature, self.top_p, self.seed)

    @property
    def call_budget(self) -> CallBudget:
        """The allocation of `budget`, which is unlimited if None."""
        return CallBudget(self.budget or sys.maxsize, self.selector, self.top)

    @property
    def fixed_top(self) -> int | None:
        """The N to use without validation. None means all posts."""
        return None if self.selector == "all" else self.call_budget.default_top

    @property
    def checkpoint_directory(self) -> Path | None:
        """The directory for checkpoints, or None if these settings write none.

        A linear head needs none, because it retrains quickly from cached scores. A user-defined
        judge or reward has no digest that could match a checkpoint to its training run.
        """
        is_fine_tuned = self.fine_tune and self.selector in RL_SELECTORS
        if not is_fine_tuned or isinstance(self.judge, UserFunction) or self.reward:
            return None
        return Path(self.checkpoints or get_cache_directory() / "checkpoints")

    def get_preset_value(self, name: str) -> Any:
        """Return the default of the setting `name`, given `preset` and the other settings."""
        if name == "together" and self.server:
            return True
        if name == "validation" and self._requires_split:
            return "split"
        if name == "probe":
            return self.judge in (None, DEFAULT_JUDGE, TRAIT_JUDGE) and self._supports_probe
        if name in _FINE_TUNING_DEFAULTS and self.fine_tune:
            return _FINE_TUNING_DEFAULTS[name]
        return (PAPER_PRESET if self.preset else DEFAULT_PRESET)[name]

    def build_question(self, target: Target) -> Question:
        """Return the judge's question for `target`, from `definitions` if they include it."""
        is_user_judge = isinstance(self.judge, UserFunction)
        question = build_question(
            target,
            find_definition(target.name, self.definitions or ()),
            self.prompt,
            # In a generated reply, the answer "A" is indistinguishable from the article.
            multiple_choice=not (self.server or is_user_judge),
            allow_code_answers=is_user_judge,
        )
        return replace(question, target=target.name)

    def create_judge(self, source: PretrainedSource | ChatClient | UserFunction) -> Judge:
        """Return a judge for `source` with the configured device, precision and sampling."""
        is_trait_judge = isinstance(source, PretrainedSource) and source.name == TRAIT_JUDGE
        precision = self.precision or (FAST_PRECISION if is_trait_judge else "float32")
        return Judge(source, self.device, precision, sampling=self.sampling)

    def validate_settings(self) -> None:
        """Raise `TraitlensError` if a setting is out of range or conflicts with another."""
        self._validate_user_functions()
        if isinstance(self.selector, str) and self.selector not in SELECTORS:
            raise TraitlensError(
                f'There is no selector "{self.selector}". Choose from {format_names(SELECTORS)}.'
            )
        if self.top is not None and self.top < 1:
            raise TraitlensError(f"--top must be 1 or more, not {self.top}.")
        if self.budget is not None and self.budget < _MIN_BUDGET:
            raise TraitlensError(f"--budget must be {_MIN_BUDGET} or more, not {self.budget}.")
        if self.validation == "folds" and self._requires_split:
            raise TraitlensError(
                "fine_tune, rewards=prompt and tops need validation=split. Leave validation out."
            )
        if self.probe and not self._supports_probe:
            raise TraitlensError(
                "probe needs a local judge, validation=folds, prompt=short, temperature=0 and "
                "together=false. Leave probe out."
            )
        if self.subsets == 1 and not self.window:
            raise TraitlensError(
                "With subsets=1 and window=0 each reward is its own baseline, so nothing is "
                "learned. Raise one of them."
            )

    @property
    def _requires_split(self) -> bool:
        return self.fine_tune or self.rewards == "prompt" or self._is_set("tops")

    @property
    def _supports_probe(self) -> bool:
        is_local = not self.server and not isinstance(self.judge, UserFunction)
        scores_single_posts = self.prompt == "short" and not (self.together or self.temperature)
        return is_local and scores_single_posts and self.validation == "folds"

    def _is_set(self, name: str) -> bool:
        """Return whether the setting `name` was passed explicitly."""
        return vars(self)[name] is not None

    def _validate_user_functions(self) -> None:
        def reject_settings(reason: str, *names: str) -> None:
            if conflicting_names := list(filter(self._is_set, names)):
                raise TraitlensError(f"{reason} Leave out {format_names(conflicting_names)}.")

        is_user_judge = isinstance(self.judge, UserFunction)
        if is_user_judge:
            reason = "Your own judge makes its own calls; `budget` limits those of training."
            reject_settings(reason, "server", "max_calls", "max_tokens")
        if self.selector not in RL_SELECTORS:
            reason = f"Only the selectors {format_names(RL_SELECTORS)} learn from a reward."
            reject_settings(reason, "reward")
        if self.reward:
            reject_settings("Your own reward sets the cost of a post.", "cost")
        if self.reward or is_user_judge:
            reason = "Training with your own judge or reward cannot be resumed."
            reject_settings(reason, "checkpoints")
