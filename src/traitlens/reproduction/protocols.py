"""Corpora, settings and uncalibrated cross-validation for the paper reproductions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from traitlens._utils.arrays import Floats, Ints
from traitlens._utils.errors import TraitlensError
from traitlens._utils.progress import log_message
from traitlens.author_groups.groups import compute_group_ids
from traitlens.core.corpus import Corpus
from traitlens.core.method import Method
from traitlens.core.targets import Target, TargetLabels
from traitlens.evaluation.held_out import AuthorSample
from traitlens.evaluation.splitting import Fold, assign_sample_folds, iter_folds, raise_unsplittable
from traitlens.methods import registry
from traitlens.methods._per_post import decode_classes
from traitlens.reproduction.results import ResultStore
from traitlens.text.language import detect_main_language
from traitlens.text.text_stats import compute_text_stats

SplitUnit = Literal["post", "author", "person"]
FoldCounts = list[Annotated[int, Ge(2)]]
SPLIT_NAMES = {"post": "post folds", "author": "author folds", "person": "people kept apart"}
LANGUAGE_NAMES = {"en": "English", "es": "Spanish", "it": "Italian", "nl": "Dutch"}


@dataclass(frozen=True, eq=False)
class ReproductionCorpus:
    """A corpus, restricted to `target_names` and to the authors with text and such a label."""

    full_corpus: Corpus
    target_names: Sequence[str]

    @cached_property
    def sample(self) -> AuthorSample:
        """The usable authors, in canonical order and with validated labels."""
        corpus, names = self.full_corpus, self.target_names
        targets = tuple(t for name in names for t in corpus.targets if t.name == name)
        if not targets:
            raise TraitlensError(
                f"{corpus.source} has none of this paper's labels ({', '.join(names)}). Give a "
                "corpus that has one."
            )
        sample = AuthorSample.from_corpus(replace(corpus, targets=targets))
        has_text = compute_text_stats(sample.texts).word_counts > 0
        sample = sample.take(np.flatnonzero(sample.is_labeled & has_text))
        sample.validate_labels()
        return sample

    @property
    def targets(self) -> tuple[Target, ...]:
        """The corpus's targets among `target_names`, in that order."""
        return self.sample.corpus.targets

    @property
    def name(self) -> str:
        """A display name such as "PAN14 English blogs", or else the path."""
        if self.edition and self.genre:
            return f"{self.edition} {self.language} {self.genre}"
        return self.full_corpus.source

    @property
    def edition(self) -> str | None:
        """The edition, such as "PAN14", parsed from the path because PAN's files omit the year."""
        years = re.findall(r"pan[-_ ]?(?:20)?(\d\d)", self.full_corpus.source.lower())
        return f"PAN{years[-1]}" if years else None

    @property
    def genre(self) -> str | None:
        """The PAN genre, from the edition or the path."""
        if self.edition in ("PAN15", "PAN17"):
            return "twitter"
        genres = re.findall("blogs|reviews|socialmedia|twitter", self.full_corpus.source.lower())
        return genres[-1] if genres else None

    @cached_property
    def group_ids(self) -> Ints:
        """The group of each author in `sample`."""
        return compute_group_ids(self.sample.corpus)

    @cached_property
    def language(self) -> str:
        """The language's English name if it is in `LANGUAGE_NAMES`, or else its code."""
        code = self.full_corpus.language or detect_main_language(self.sample.texts)
        return LANGUAGE_NAMES.get(code, code)

    def get_labels(self, target: Target) -> TargetLabels:
        """Return the labels of `target`, one per author."""
        return self.sample.corpus.get_labels(target)

    def get_post_labels(self, target: Target) -> TargetLabels:
        """Return the labels of `target`, one per post."""
        return self.get_labels(target).take(self.sample.texts.author_indices)


def pop_setting(settings: dict[str, Any], name: str, annotation: Any, default: Any) -> Any:
    """Remove `name` from `settings` and validate it. A scalar for a list setting is wrapped."""
    if name not in settings:
        return default
    value = settings.pop(name)
    is_single = annotation is not bool and not isinstance(value, list | tuple)
    return registry.validate_setting(name, [value] if is_single else value, annotation)


def fit_method(
    sample: AuthorSample, group_ids: Ints, method: str, settings: Mapping[str, Any]
) -> Method:
    """Fit `method` on all targets of `sample`, without calibration."""
    estimator = registry.create_method(method, **settings)
    labels = [sample.corpus.get_labels(target) for target in sample.corpus.targets]
    held_out = estimator.fit(sample.texts, labels, group_ids)
    for note in dict.fromkeys(note for scores in held_out.values() for note in scores.notes):
        log_message(note)
    return estimator


def predict_uncalibrated(
    fitted_method: Method, train: AuthorSample, test: AuthorSample
) -> dict[str, Floats]:
    """Return the predicted class index or number for each row of `test`, by target."""
    scores = fitted_method.score_authors(test.texts, evidence=False)

    def decode_scores(target: Target) -> Floats:
        values = scores[target.name].values
        if target.is_number:  # a score is the offset from the training mean
            return np.asarray(values[:, 0] + np.nanmean(train.corpus.get_labels(target).values))
        return decode_classes(values).astype(float)

    return {target.name: decode_scores(target) for target in train.corpus.targets}


@dataclass(frozen=True, slots=True)
class OutOfFoldPredictions:
    """Held-out predictions by target. With post folds, `by_author` is NaN for class targets."""

    by_post: dict[str, Floats]
    by_author: dict[str, Floats]


@dataclass(frozen=True, slots=True)
class CrossValidation:
    """One fold scheme on `corpus`. Each fold is cached in `output_directory`, so runs resume."""

    corpus: ReproductionCorpus
    split: str
    fold_count: int
    output_directory: Path

    def predict_out_of_fold(
        self, method: str, settings: Mapping[str, Any], *, per_post: bool = True
    ) -> OutOfFoldPredictions:
        """Return the uncalibrated predictions of `method` for authors and, if `per_post`, posts."""
        corpus, split, authors = self.corpus, self.split, self.corpus.sample
        if split == "person" and len(np.unique(corpus.group_ids)) == len(authors):
            split = "author"  # identical folds, so they share cache entries
        units = authors.posts if split == "post" else authors
        group_ids = corpus.group_ids if split == "person" else np.arange(len(units))
        folds = assign_sample_folds(units, group_ids, self.fold_count, seed=settings.get("seed", 0))
        author_indices = authors.texts.author_indices
        post_folds = folds if split == "post" else folds[author_indices]

        def predict_fold(fold: Fold) -> list[dict[str, list[float]]]:
            step = f"fold {fold.index + 1} of {folds.max() + 1}"
            log_message(f"{corpus.name}, {method}, {SPLIT_NAMES[split]}: {step}.")
            for target in fold.find_unlearnable_targets():
                raise_unsplittable(authors, target)
            estimator = fit_method(fold.train, group_ids[fold.train_rows], method, settings)
            test_samples = (
                authors.posts.take(np.flatnonzero(post_folds == fold.index)) if per_post else None,
                authors.take(fold.test_rows) if split != "post" else None,
            )
            return [
                _round_to_lists(predict_uncalibrated(estimator, fold.train, test)) if test else {}
                for test in test_samples
            ]

        store = ResultStore(self.output_directory, [corpus.full_corpus])
        names = [target.name for target in corpus.targets]
        predictions = OutOfFoldPredictions(
            by_post={name: np.full(len(author_indices), np.nan) for name in names},
            by_author={name: np.full(len(authors), np.nan) for name in names},
        )
        for fold in iter_folds(units, folds):
            key = [method, dict(settings), names, split, self.fold_count, fold.index, per_post]
            by_post, by_author = store.run_cached_step(key, partial(predict_fold, fold))
            for name, values in by_post.items():
                predictions.by_post[name][post_folds == fold.index] = values
            for name, values in by_author.items():
                predictions.by_author[name][fold.test_rows] = values
        for target in corpus.targets:
            if split == "post" and target.is_number:
                sums = np.bincount(author_indices, predictions.by_post[target.name])
                predictions.by_author[target.name] = sums / np.bincount(author_indices)
        return predictions


def _round_to_lists(predictions: Mapping[str, Floats]) -> dict[str, list[float]]:
    return {name: values.round(5).tolist() for name, values in predictions.items()}


def format_missing_experiments(experiments: Sequence[str]) -> str:
    """Return a Markdown section that lists `experiments`, or "" if there are none."""
    lines = [f"- {experiment}" for experiment in experiments]
    return "\n".join(["## Not run, for lack of data", "", *lines, ""]) if lines else ""
