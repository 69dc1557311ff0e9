"""The method `rl-profiler`, and the conversion of its fitted parts to and from `MethodState`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Self

from traitlens._utils.arrays import Ints, filter_by_prefix
from traitlens._utils.errors import TraitlensError
from traitlens._utils.progress import log_message, track_progress
from traitlens.core.method import AuthorScores, HeldOutScores, MethodState
from traitlens.core.targets import Target, TargetLabels
from traitlens.core.texts import Texts
from traitlens.core.user_functions import UserFunction
from traitlens.judge.judge import Judge
from traitlens.judge.prompts import restore_question
from traitlens.judge.usage import share_usage_limits
from traitlens.methods.rl_profiler.candidates import CandidatePosts
from traitlens.methods.rl_profiler.checkpoints import contains_checkpoints
from traitlens.methods.rl_profiler.inference import TargetProfiler
from traitlens.methods.rl_profiler.pooling import PassagePooling
from traitlens.methods.rl_profiler.probe import LinearProbe, ProbeEncoder
from traitlens.methods.rl_profiler.selectors import PostRanker, UserSelector
from traitlens.methods.rl_profiler.settings import ProfilerSettings
from traitlens.methods.rl_profiler.trainer import ProfilerTrainer, announce_prediction_cost
from traitlens.methods.rl_profiler.zero_shot import ZeroShotProfiler
from traitlens.pretrained.embeddings import SentenceEncoder
from traitlens.pretrained.hub import PretrainedSource, locate_model

if TYPE_CHECKING:
    from traitlens.judge.server import ChatClient


class RLProfiler(ProfilerSettings):
    """One selector (the paper's SelNet) for each target, and one shared judge (its CNet)."""

    judge_: Judge
    encoder_: SentenceEncoder | None
    together_: bool
    profilers_: dict[str, TargetProfiler]

    @share_usage_limits()
    def fit(
        self, texts: Texts, target_labels: Sequence[TargetLabels], groups: Ints
    ) -> dict[str, HeldOutScores]:
        """Train a selector for each target, on as many labeled authors as `budget` covers."""
        targets = [labels.target for labels in target_labels]
        trainer = ProfilerTrainer.from_settings(self, texts, targets)
        rows_by_target = [
            self.call_budget.sample_authors(texts, labels, seed=self.seed)
            for labels in target_labels
        ]
        trainer.announce_cost(list(map(texts.take, rows_by_target)), targets[0])
        profilers, held_out = {}, {}
        with track_progress("Training", len(target_labels), "targets") as advance:
            for labels, rows in zip(target_labels, rows_by_target, strict=True):
                name = labels.target.name
                profilers[name], scores = trainer.fit_profiler(
                    texts.take(rows), labels.take(rows), groups[rows]
                )
                if len(rows) < (labeled_count := labels.is_labeled.sum()):
                    note = f"The budget covered {len(rows):,} of {labeled_count:,} authors."
                    scores = replace(scores, notes=(*scores.notes, note))
                held_out[name] = scores.expand_rows(len(texts), rows)
                advance(1)
        self._store_profilers(trainer, profilers)
        return held_out

    @share_usage_limits()
    def has_checkpoint(
        self, texts: Texts, target_labels: Sequence[TargetLabels], groups: Ints
    ) -> bool:
        """Return whether `fit` with these arguments would resume any target from a checkpoint."""
        directory = self.checkpoint_directory
        if directory is None or not contains_checkpoints(directory):
            return False
        trainer = ProfilerTrainer.from_settings(self, texts)
        for labels in target_labels:
            rows = self.call_budget.sample_authors(texts, labels, seed=self.seed)
            if trainer.has_checkpoint(texts.take(rows), labels.take(rows), groups[rows]):
                return True
        return False

    @share_usage_limits()
    def fit_without_labels(self, texts: Texts, targets: Sequence[Target]) -> None:
        """Build a zero-shot profiler for each of `targets`."""
        trainer = ProfilerTrainer.from_settings(self, texts)
        self._store_profilers(trainer, trainer.fit_without_labels(texts, targets))

    @share_usage_limits()
    def score_authors(self, texts: Texts, *, evidence: bool) -> dict[str, AuthorScores]:
        """Judge each author's selected passages, for each target."""
        self.judge_ = judge = self.judge_.copy_without_usage()
        posts, scores = CandidatePosts(texts, self.encoder_), {}
        announce_prediction_cost(
            judge, list(self.profilers_.values()), texts, together=self.together_
        )
        with track_progress("Profiling", len(self.profilers_), "targets") as advance:
            for name, profiler in self.profilers_.items():
                scores[name] = profiler.score_authors(
                    posts, judge, together=self.together_, evidence=evidence
                )
                advance(1)
        log_message(str(judge.usage))
        return scores

    def get_state(self) -> MethodState:
        """Return the selectors' weights, and the names and revisions of the pretrained models."""
        return _build_state(self.profilers_, self.judge_, self.encoder_, together=self.together_)

    def restore_state(self, state: MethodState) -> Self:
        """Restore the judge, the encoder and the profilers from `state`."""
        self.validate_settings()
        self.judge_ = _restore_judge(state, self)
        self.encoder_ = restore_encoder(state, self)
        self.profilers_ = restore_profilers(state, self)
        self.together_ = state.values["together"]
        return self

    def _store_profilers(
        self, trainer: ProfilerTrainer, profilers: dict[str, TargetProfiler]
    ) -> None:
        trainer.finish_training()
        self.judge_, self.encoder_ = trainer.judge, trainer.encoder
        self.together_, self.profilers_ = self.together, profilers


def _build_state(
    profilers: Mapping[str, TargetProfiler],
    judge: Judge,
    encoder: SentenceEncoder | None,
    *,
    together: bool,
) -> MethodState:
    targets, arrays = {}, {}
    sources: dict[str, PretrainedSource | ChatClient] = {}
    for index, (name, profiler) in enumerate(profilers.items()):
        selector, pooling = profiler.selector, profiler.pooling
        targets[name] = {
            "question": asdict(profiler.question.drop_examples()),
            "top": profiler.top,
            "words": selector.word_weights,
            "is_zero_shot": isinstance(profiler, ZeroShotProfiler),
            "depth": selector.depth,
            "intercepts": list(selector.intercepts),
            "weight_exponent": pooling.weight_exponent,
            "saturation": pooling.saturation,
        }
        if pooling.trend is not None:
            arrays[f"{index}.trend"] = pooling.trend
        if pooling.probe:
            arrays[f"{index}.probe"] = pooling.probe.weights
            sources["probe"] = pooling.probe.model.encoder.source
        arrays[f"{index}.readout"], arrays[f"{index}.centre"] = profiler.readout, profiler.center
        if selector.weights is not None:
            arrays[f"{index}.policy"] = selector.weights
        # Sorted, because weights loaded from a checkpoint have a different key order.
        encoder_weights = selector.encoder_weights or {}
        arrays |= {f"{index}.tuned.{key}": encoder_weights[key] for key in sorted(encoder_weights)}
    if not isinstance(judge.source, UserFunction):
        sources["judge" if judge.is_local else "served"] = judge.source
    if encoder:
        sources["encoder"] = encoder.source
    model_names = {role: source.name for role, source in sources.items()}
    revisions = {source.name: source.revision for source in sources.values()}
    return MethodState(
        {"models": model_names, "together": together, "targets": targets}, arrays, revisions
    )


def _restore_judge(state: MethodState, settings: ProfilerSettings) -> Judge:
    if isinstance(settings.judge, UserFunction):
        return settings.create_judge(settings.judge)
    model_names = state.values["models"]
    served_name = model_names.get("served")
    if served_name and not settings.server:
        raise TraitlensError(
            f'This model\'s judge, "{served_name}", runs on a server, and posts are sent only to a '
            "server that you name. Give its address with --server."
        )
    if settings.server and not served_name:
        raise TraitlensError(
            f'This model was calibrated on the local judge "{model_names["judge"]}". Leave out '
            "--server, or train again with it."
        )
    return settings.create_judge(
        settings.create_client(served_name) if served_name else _locate_pretrained(state, "judge")
    )


def restore_encoder(state: MethodState, settings: ProfilerSettings) -> SentenceEncoder | None:
    """Return the encoder named in `state`, or None if the selector uses no embeddings."""
    if "encoder" not in state.values["models"]:
        return None
    return SentenceEncoder(_locate_pretrained(state, "encoder"), settings.device)


def restore_profilers(state: MethodState, settings: ProfilerSettings) -> dict[str, TargetProfiler]:
    """Return the profilers in `state` by target name, without loading the judge."""
    profilers, kind = {}, settings.selector
    for index, (name, values) in enumerate(state.values["targets"].items()):
        question = restore_question(values["question"])
        arrays = filter_by_prefix(state.arrays, f"{index}.")
        selector = PostRanker(
            weights=arrays.get("policy"),
            word_weights=values["words"],
            seed=settings.seed,
            encoder_weights=filter_by_prefix(arrays, "tuned."),
            user_selector=UserSelector(kind, question) if isinstance(kind, UserFunction) else None,
            depth=values.get("depth", 1.0),
            intercepts=tuple(values.get("intercepts", [0.0])),
        )
        probe = None
        if "probe" in arrays:
            probe_name = state.values["models"]["probe"]
            model = ProbeEncoder(probe_name, state.pretrained[probe_name], settings.device)
            probe = LinearProbe(model, arrays["probe"])
        pooling = PassagePooling(
            probe,
            values.get("weight_exponent", 0.0),
            values.get("saturation", 0.0),
            arrays.get("trend"),
        )
        profiler_class = ZeroShotProfiler if values.get("is_zero_shot") else TargetProfiler
        profilers[name] = profiler_class(
            question, selector, values["top"], arrays["readout"], arrays["centre"], pooling
        )
    return profilers


def _locate_pretrained(state: MethodState, role: str) -> PretrainedSource:
    name = state.values["models"][role]
    return locate_model(name, state.pretrained[name])
