"""Read a study's participants, score their surveys, and apply the exclusion rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from traitlens._utils.arrays import Bools
from traitlens._utils.errors import TraitlensError, format_names
from traitlens._utils.progress import quiet
from traitlens.analysis.measures import TokenizedCorpus
from traitlens.api.data import read
from traitlens.api.surveys import score
from traitlens.core.corpus import Corpus
from traitlens.core.targets import Target
from traitlens.core.waves import WAVE_COLUMN
from traitlens.evaluation.word_counts import WORDS_COLUMN
from traitlens.io.column_names import normalize_name, resolve_label_name
from traitlens.io.labels import canonicalize_cell
from traitlens.io.surveys import ScoredSurvey
from traitlens.studies.study_file import (
    READING_KEYS,
    ExclusionRule,
    Study,
    StudyFile,
    Survey,
    name_key,
    suggest_name,
)

_COLUMN_KEYS = ("covariates", "by", "discriminant", "cutoffs", "display_names")
_MAX_NAMED_VALUES = 12  # A column with more distinct values may hold ids.


@dataclass(frozen=True, slots=True)
class Exclusion:
    """The people and rows that one reason removed, after the earlier reasons."""

    reason: str
    person_count: int
    row_count: int


@dataclass
class Sample:
    """The participants of a study.

    Attributes:
        corpus: The data that the analyses get. As in the single commands, it includes people
            without a value for any target.
        surveys: The scored surveys.
        word_counts: The word count of each row of `corpus`.
        is_included: Whether a row has passed the exclusions so far.
        exclusions: The participant flow.
    """

    corpus: Corpus
    surveys: Sequence[ScoredSurvey]
    word_counts: Sequence[int]
    is_included: Bools
    exclusions: list[Exclusion] = field(default_factory=list)

    @property
    def person_count(self) -> int:
        """The number of included author ids."""
        return len({self.corpus.authors[row].id for row in np.flatnonzero(self.is_included)})

    def exclude_rows(self, reason: str, is_excluded: Sequence[bool]) -> None:
        """Record that the rows with `is_excluded` are left out for `reason`."""
        person_count, row_count = self.person_count, int(self.is_included.sum())
        self.is_included = self.is_included & ~np.array(is_excluded)
        removed_rows = row_count - int(self.is_included.sum())
        self.exclusions.append(Exclusion(reason, person_count - self.person_count, removed_rows))
        if not self.is_included.any():
            raise TraitlensError(f'no participant remains after the exclusion "{reason}".')

    def drop_excluded_rows(self) -> None:
        """Remove the excluded rows from `corpus` and `word_counts`."""
        rows = np.flatnonzero(self.is_included).tolist()
        self.corpus, self.word_counts = self.corpus.take(rows), [self.word_counts[i] for i in rows]
        self.is_included = self.is_included[rows]


def load_sample(study: Study) -> Sample:
    """Return the training sample. Raise for any column name in `study` that its data lacks."""
    file, surveys = study.file, [_score_survey(study, survey) for survey in study.file.survey]
    labels = join_scores(surveys) if surveys else file.labels and study.resolve_path(file.labels)
    with name_key("data"):
        corpus = _read_corpus(study, file.data, labels)
    corpus = corpus.select_targets([find_column(corpus, "targets", n) for n in study.target_names])
    for key in _COLUMN_KEYS:
        for name in getattr(file, key):
            find_column(corpus, key, name)
    sample = _create_sample(corpus, surveys)
    if isinstance(labels, pl.DataFrame):
        # The scores lack those who withdrew their consent, whose text must not be used either.
        respondents = set(labels["author"])
        sample.exclude_rows("no usable survey response", [a.id not in respondents for a in corpus])
    return _apply_exclusions(sample, file, file.exclusions)


def load_test_sample(study: Study, targets: Sequence[Target]) -> Sample | None:
    """Return the external sample, with the exclusion rules for the columns that it has."""
    file = study.file
    if file.test is None:
        return None
    with name_key("test"):
        labels = file.test_labels and study.resolve_path(file.test_labels)
        corpus = _read_corpus(study, file.test, labels)
    corpus = corpus.select_targets([find_column(corpus, "test", item.name) for item in targets])
    rules = [rule for rule in file.exclusions if rule.column and _match_name(corpus, rule.column)]
    return _apply_exclusions(_create_sample(corpus, []), file, rules)


def find_column(corpus: Corpus, key: str, name: str) -> str:
    """Return the exact name of the label `name`, which the study file gives under `key`."""
    match = _match_name(corpus, name)
    if match is None or (
        match == WORDS_COLUMN and key == "targets" and _is_word_count(corpus, match)
    ):
        names = [column.name for column in corpus.columns]
        is_misplaced = key in ("cutoffs", "display_names") and name in StudyFile.model_fields
        hint = f"Move {name} above [{key}]. " if is_misplaced else suggest_name(name, names)
        raise TraitlensError(
            f'{key}: the data has no label "{name}". {hint}Its labels are '
            f"{format_names(names, max_count=30) or 'none'}."
        )
    if match in corpus.unusable:
        raise TraitlensError(f"{key}: {corpus.unusable[match]}")
    return match


def _match_name(corpus: Corpus, name: str) -> str | None:
    names = [WORDS_COLUMN, *corpus.unusable, *(column.name for column in corpus.columns)]
    name_by_key = {normalize_name(item): item for item in names}
    return name_by_key.get(normalize_name(name)) or name_by_key.get(resolve_label_name(name))


def _is_word_count(corpus: Corpus, name: str) -> bool:
    return name == WORDS_COLUMN and all(column.name != name for column in corpus.columns)


def _score_survey(study: Study, survey: Survey) -> ScoredSurvey:
    options = survey.select_values(*Survey.model_fields.keys() - {"data", "key"})
    if survey.data == study.file.data:
        options = study.file.select_values(*Survey.model_fields.keys() - {"data"}) | options
    options = study.file.select_values("wave") | options
    with name_key("survey"):
        return score(study.resolve_path(survey.data), study.resolve_path(survey.key), **options)


def join_scores(surveys: Sequence[ScoredSurvey]) -> pl.DataFrame:
    """Return the scores of those who are in every survey. A withdrawal is often in only one."""
    scale_names = [scale.name for survey in surveys for scale in survey.scales]
    if repeated_names := sorted({name for name in scale_names if scale_names.count(name) > 1}):
        raise TraitlensError(f"survey: two keys score {format_names(repeated_names)}. Keep one.")
    table = surveys[0].table
    for survey in surveys[1:]:
        keys = [k for k in ("author", WAVE_COLUMN) if k in table and k in survey.table]
        scores = survey.table.drop(set(table.columns) - set(keys), strict=False)
        common_authors = set(table["author"]) & set(scores["author"])
        table = table.join(scores, keys, "full", coalesce=True, maintain_order="left_right")
        table = table.filter(pl.col("author").is_in(common_authors))
    return table


def _read_corpus(study: Study, name: str, labels: pl.DataFrame | str | None) -> Corpus:
    options = study.file.select_values(*READING_KEYS)
    options["labels"] = labels
    if not isinstance(labels, str):
        options.pop("labels_author", None)
    options["ranges"] = {key: tuple(bounds) for key, bounds in study.file.ranges.items()}
    try:
        return read(study.resolve_path(name), targets=study.target_names, **options)
    except TraitlensError:
        # `find_column` has the better message for a misspelled target.
        with quiet():
            corpus = read(study.resolve_path(name), strict=False, **options)
        if all(_match_name(corpus, target) for target in study.target_names):
            raise
        return corpus


def _create_sample(corpus: Corpus, surveys: Sequence[ScoredSurvey]) -> Sample:
    word_counts = TokenizedCorpus(corpus).word_counts.tolist()
    return Sample(corpus, surveys, word_counts, np.ones(len(corpus), bool))


def _apply_exclusions(sample: Sample, file: StudyFile, rules: Sequence[ExclusionRule]) -> Sample:
    for rule in rules:
        is_excluded = list(_match_rule(sample, rule))
        sample.exclude_rows(rule.reason or _describe_rule(rule, sample.corpus, file), is_excluded)
    if file.min_words:
        is_short = [count < file.min_words for count in sample.word_counts]
        sample.exclude_rows(f"fewer than {file.min_words:,} words", is_short)
    sample.drop_excluded_rows()
    corpus = sample.corpus
    is_unlabeled = [all(t.name not in author.labels for t in corpus.targets) for author in corpus]
    if any(is_unlabeled):
        sample.exclude_rows("no value for any outcome", is_unlabeled)
    return sample


def _match_rule(sample: Sample, rule: ExclusionRule) -> Iterator[bool]:
    corpus = sample.corpus
    if rule.column is None:
        excluded_ids, ids = set(rule.authors), {author.id for author in corpus}
        if unknown_ids := sorted(excluded_ids - ids):
            raise TraitlensError(
                f"exclusions.authors: the data has no author {format_names(unknown_ids)}. "
                f"{suggest_name(unknown_ids[0], ids)}Correct or remove the id."
            )
        yield from (author.id in excluded_ids for author in corpus)
        return
    name = find_column(corpus, "exclusions.column", rule.column)
    is_word_count = _is_word_count(corpus, name)
    classes = () if is_word_count else corpus.get_column(name).classes
    values = {canonicalize_cell(str(value)): value for value in rule.values}
    if classes and {rule.below, rule.above} != {None}:
        raise TraitlensError(
            f'exclusions: below and above need numbers, but "{name}" has the classes '
            f"{format_names(classes)}. Use values."
        )
    known_values = set(map(canonicalize_cell, classes))
    for key, value in values.items():
        if key not in known_values if classes else not isinstance(key, float):
            expected = format_names(classes) if classes else "numbers"
            raise TraitlensError(
                f'exclusions.values: "{name}" has no value "{value}". '
                f"{suggest_name(str(value), classes)}It has {expected}."
            )
    for label in sample.word_counts if is_word_count else (a.labels.get(name) for a in corpus):
        if label is None:
            yield rule.missing
            continue
        is_below = rule.below is not None and float(label) < rule.below
        is_above = rule.above is not None and float(label) > rule.above
        yield is_below or is_above or canonicalize_cell(str(label)) in values


def _describe_rule(rule: ExclusionRule, corpus: Corpus, file: StudyFile) -> str:
    if rule.column is None:
        return "excluded by the researcher"
    name = find_column(corpus, "exclusions.column", rule.column)
    may_hold_ids = len({author.labels.get(name) for author in corpus}) > _MAX_NAMED_VALUES
    values = ["a listed value"] if rule.values and may_hold_ids else rule.values
    conditions = [
        *(f"{key} {value:g}" for key, value in rule.select_values("below", "above").items()),
        *(f"equal to {value}" for value in values),
        *["missing"] * rule.missing,
    ]
    return f"{file.display_names.get(rule.column, rule.column)} {' or '.join(conditions)}"
