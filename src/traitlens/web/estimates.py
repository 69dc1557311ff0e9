"""Estimate how long a run takes, from the size of its data and measured rates.

The rates are CPU seconds on one slow core. docs/guides/app.md has their sources.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from traitlens._utils.progress import format_duration
from traitlens.judge.feelings import find_feeling
from traitlens.methods.efforts import EFFORTS
from traitlens.web.projects import Project
from traitlens.web.settings import ZERO_SHOT_MODEL

_LIMITS = EFFORTS["medium"]
_MAX_JUDGED_CHARACTERS_PER_AUTHOR = 1500

_CHARACTERS_PER_TOKEN = 4.3
_BASE_ENCODER_RATE, _SMALL_ENCODER_RATE, _JUDGE_RATE = 900, 3400, 590  # tokens per second
_NETWORK_LOAD_SECONDS = 15
_JUDGED_POSTS = 5
_FAST_MACHINE_FACTOR = 6


@dataclass(frozen=True, slots=True)
class _Cost:
    """Seconds as a linear function of the size of the data."""

    fixed: float
    per_million_characters: float
    per_thousand_rows: float

    def compute_seconds(self, corpus: Mapping[str, Any]) -> float:
        character_seconds = self.per_million_characters * corpus["character_count"] / 1e6
        row_seconds = self.per_thousand_rows * corpus["row_count"] / 1e3
        return float(self.fixed + character_seconds + row_seconds)


# From benchmarks/speed/app_estimates.py, rounded up. The fixed parts add imports and figures.
_STUDY_COST, _TARGET_COST = _Cost(7, 4.5, 1), _Cost(1, 0, 0.2)
_ANALYSIS_COSTS = {
    "explain": _Cost(1, 0.2, 0),
    "topics": _Cost(1, 1.1, 0),
    "reliability": _Cost(0.5, 0, 0.3),
    "learning_curve": _Cost(4, 2, 4),
    "covariates": _Cost(0.5, 0, 0),
    "by": _Cost(1, 0, 0),
    "discriminant": _Cost(1, 0, 0),
}
_PREDICTION_COST = _Cost(4, 1, 0.5)


def estimate_times(project: Project, corpus: Mapping[str, Any], method: str) -> dict[str, str]:
    """Return a phrase for each choice on the page of analyses, and for the selection as "total".

    `corpus` is the description in the project's preview. `method` is "ngram", "auto" or
    `ZERO_SHOT_MODEL`.
    """
    if project.kind == "scoring":
        seconds = _estimate_scoring(project, corpus)
        total = seconds[method]
        return {name: _format_range(value) for name, value in (seconds | {"total": total}).items()}
    targets = project.values.get("targets") or [""]
    ngram_seconds = _STUDY_COST.compute_seconds(corpus)
    ngram_seconds += len(targets) * _TARGET_COST.compute_seconds(corpus)
    encoder_seconds = _estimate_encoder(corpus)
    judge_seconds = _estimate_judge(corpus) * any(map(find_feeling, targets))
    methods = {"ngram": ngram_seconds, "auto": 2 * ngram_seconds + encoder_seconds + judge_seconds}
    analyses = {
        name: cost.compute_seconds(corpus) * (1 if name == "topics" else len(targets))
        for name, cost in _ANALYSIS_COSTS.items()
    }
    if method == "auto":  # These analyses fit more models, or embed parts of the posts.
        analyses["learning_curve"] = 2 * analyses["learning_curve"] + encoder_seconds
        analyses["reliability"] = 2 * analyses["reliability"] + encoder_seconds
    selected_names = [name for name in analyses if project.get_value(name)]
    if "explain" not in selected_names and "topics" in selected_names:
        selected_names.remove("topics")
    total = methods[method] + sum(analyses[n] for n in selected_names)
    return {name: _format_range(value) for name, value in (methods | {"total": total}).items()} | {
        name: f"adds {_format_range(value)}" for name, value in analyses.items()
    }


def _estimate_encoder(corpus: Mapping[str, Any]) -> float:
    character_count: int = corpus["character_count"]
    if character_count > _LIMITS.max_embedded_characters:
        return 0
    is_small_study = _LIMITS.is_small_study(character_count, corpus["row_count"])
    rate = _BASE_ENCODER_RATE if is_small_study else _SMALL_ENCODER_RATE
    return _estimate_network(character_count, rate)


def _estimate_judge(corpus: Mapping[str, Any]) -> float:
    character_count, row_count = corpus["character_count"], corpus["row_count"]
    if not _LIMITS.allows_prior(character_count, row_count):
        return 0
    judged_count = min(character_count, _MAX_JUDGED_CHARACTERS_PER_AUTHOR * row_count)
    return _estimate_network(judged_count, _JUDGE_RATE)


def _estimate_scoring(project: Project, corpus: Mapping[str, Any]) -> dict[str, float]:
    character_count, base_seconds = (
        corpus["character_count"],
        _PREDICTION_COST.compute_seconds(corpus),
    )
    judged_fraction = min(1, _JUDGED_POSTS * corpus["row_count"] / max(1, corpus["post_count"]))
    target_count = len(project.values.get("constructs") or [""])
    judge_seconds = _estimate_network(target_count * judged_fraction * character_count, _JUDGE_RATE)
    selector_seconds = _estimate_network(character_count, _SMALL_ENCODER_RATE)
    network_seconds = _estimate_network(character_count, _BASE_ENCODER_RATE)
    return {
        ZERO_SHOT_MODEL: base_seconds + selector_seconds + judge_seconds,
        "ngram": base_seconds,
        "auto": base_seconds + network_seconds,
    }


def _estimate_network(character_count: float, tokens_per_second: float) -> float:
    return _NETWORK_LOAD_SECONDS + character_count / _CHARACTERS_PER_TOKEN / tokens_per_second


def _format_range(seconds: float) -> str:
    """Return the range from a fast machine to the slow one that needs `seconds`."""
    low, high = (format_duration(value) for value in (seconds / _FAST_MACHINE_FACTOR, seconds))
    if seconds < 60:
        return "a few seconds" if seconds < 10 else "less than a minute"
    if low.split()[1] == high.split()[1]:
        low = low.split()[0]
    return f"about {low} to {high}"
