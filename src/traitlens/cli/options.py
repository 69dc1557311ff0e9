"""Arguments and option groups that several commands share."""

import json
import re
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from traitlens._utils.errors import TraitlensError
from traitlens.cli.decorators import create_option_factory

if TYPE_CHECKING:
    from traitlens.core.targets import Threshold

_create_method_option = create_option_factory("Method settings")
_create_server_option = create_option_factory("A judge on a server")
_create_engine_option = create_option_factory("Parallel and distributed execution")
_create_read_option = create_option_factory("Reading the data")

DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A table of posts, a PAN corpus, a directory of text files, or - for standard input.",
        show_default=False,
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="The random seed.")]


@dataclass(frozen=True)
class TargetOptions:
    """Options that select and binarize the targets."""

    target: Annotated[
        list[str] | None,
        typer.Option(help="A label, or a .toml that defines one; repeatable. Default: built-in."),
    ] = None
    binarize: Annotated[
        str | None,
        typer.Option(
            metavar="CUT",
            help='Split numbers into low and high at CUT or "median". A value equal to a numeric '
            "CUT is high, except with --preset paper.",
        ),
    ] = None

    @property
    def names(self) -> list[str]:
        """The values of `--target`."""
        return self.target or []

    @property
    def threshold(self) -> Threshold | None:
        """The parsed value of `--binarize`, or None."""
        return None if self.binarize is None else parse_threshold(self.binarize)


def parse_threshold(text: str) -> Threshold:
    """Parse a value of `--binarize`: a number or "median"."""
    if text.casefold() == "median":
        return "median"
    try:
        return float(text)
    except ValueError:
        raise TraitlensError(f'--binarize takes a number or "median", not "{text}".') from None


def _parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """Parse the NAME=VALUE pairs of `--set`. A value is JSON, or else a plain string."""
    settings = {}
    for assignment in assignments or []:
        name, separator, text = assignment.partition("=")
        if not (name.strip() and separator):
            raise TraitlensError(f'--set takes NAME=VALUE, such as epochs=5, not "{assignment}".')
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        settings[name.strip().replace("-", "_")] = value
    return settings


@dataclass(frozen=True)
class LanguageModelOptions:
    """Options that select the language model and where it runs."""

    judge: Annotated[
        str | None, _create_method_option("The language model: a name or a directory.")
    ] = None
    precision: Annotated[
        str | None,
        _create_method_option(
            "The judge's dtype: float32, bfloat16, float16 or int8. Default: int8 for "
            "flan-t5-large and for the default judge without a model, else float32."
        ),
    ] = None
    device: Annotated[
        str | None, _create_method_option("cpu, cuda or mps. Default: the best available.")
    ] = None
    server: Annotated[
        str | None, _create_server_option("Send posts to this OpenAI-compatible server.", "URL")
    ] = None
    concurrency: Annotated[
        int | None, _create_server_option("Concurrent requests. Default: 8.")
    ] = None
    context: Annotated[
        int | None, _create_server_option("The context length in tokens. Default: 4096.")
    ] = None
    max_calls: Annotated[int | None, _create_server_option("The maximum number of requests.")] = (
        None
    )
    max_tokens: Annotated[int | None, _create_server_option("The maximum number of tokens.")] = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options that were set, merged with the assignments of `--set`."""
        option_settings = {name: value for name, value in asdict(self).items() if value is not None}
        assigned_settings = _parse_assignments(option_settings.pop("assignments", None))
        if "seed" in assigned_settings:
            raise TraitlensError("Give the seed with --seed, not with --set.")
        if repeated_names := [name for name in assigned_settings if name in option_settings]:
            name = repeated_names[0]
            raise TraitlensError(
                f"{name} is given twice: {option_settings[name]!r} with "
                f"--{name.replace('_', '-')}, and {assigned_settings[name]!r} with --set. "
                "Give it once."
            )
        return option_settings | assigned_settings


@dataclass(frozen=True)
class PresetOptions(LanguageModelOptions):
    """The language model's options, with `--preset` and `--set`."""

    preset: Annotated[
        str | None, _create_method_option("paper: the method with its published settings.")
    ] = None
    assignments: Annotated[
        list[str] | None,
        _create_method_option("Any other setting; repeatable.", "NAME=VALUE", "--set"),
    ] = None


@dataclass(frozen=True)
class ProfilerOptions(PresetOptions):
    """The options of a method that apply to prediction."""

    encoder: Annotated[
        str | None, _create_method_option("The text encoder: a name or a directory.")
    ] = None
    selector: Annotated[
        str | None,
        _create_method_option("rl, confidence, similarity, pretrained, npmi, random or all."),
    ] = None
    top: Annotated[
        int | None, _create_method_option("Posts to judge per author. Default: tuned.")
    ] = None
    together: Annotated[
        bool | None, _create_method_option("Judge the selected posts in one prompt.")
    ] = None


@dataclass(frozen=True)
class MethodOptions(ProfilerOptions):
    """All options of a method, including those that apply only to training."""

    effort: Annotated[
        str | None, _create_method_option("What auto tries: low, medium or high.")
    ] = None
    budget: Annotated[
        int | None, _create_method_option("The maximum judge calls to train one target.")
    ] = None
    checkpoints: Annotated[
        str | None, _create_method_option("The directory for fine-tuning checkpoints.", "DIR")
    ] = None
    dictionary: Annotated[
        list[str] | None,
        _create_method_option(
            "A .dic, .dicx or .csv file for --method dictionary; repeatable.", "FILE"
        ),
    ] = None
    columns: Annotated[
        list[str] | None,
        _create_method_option("Numeric columns for --method columns, such as WC,Tone.", "COLUMNS"),
    ] = None


@dataclass(frozen=True)
class EngineOptions:
    """Options that select local or Ray execution."""

    engine: Annotated[
        str, _create_engine_option("Run on this machine, or on Ray.", "local|ray")
    ] = "local"
    address: Annotated[
        str | None,
        _create_engine_option("An existing Ray cluster, or auto to find it.", "HOST:PORT"),
    ] = None
    workers: Annotated[
        int | None, _create_engine_option("Worker processes. Default: one per core or GPU.", "N")
    ] = None
    gpus: Annotated[
        float | None,
        _create_engine_option("GPUs per Ray worker. Default: 1, if available.", "FRACTION"),
    ] = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options as keyword arguments of `traitlens.predict`."""
        return asdict(self)

    def open_judge_engine(self) -> AbstractContextManager[None]:
        """Return a context manager that runs the judge on the selected engine."""
        from traitlens.streaming.options import EngineSettings

        return EngineSettings(**self.settings).use_judge_engine()


@dataclass(frozen=True)
class TableOptions:
    """Reading options that apply to any table, including a survey."""

    author: Annotated[str | None, _create_read_option("The author column.", "COLUMN")] = None
    one_row_per_author: Annotated[
        bool,
        _create_read_option("Treat each row as a separate author.", None, "--one-row-per-author"),
    ] = False
    duplicates: Annotated[
        str | None,
        _create_read_option("Which of an author's conflicting values to keep.", "first|last"),
    ] = None
    missing: Annotated[
        list[str] | None,
        _create_read_option("A missing-value code, such as -99; repeatable.", "CODE"),
    ] = None
    sheet: Annotated[str | None, _create_read_option("The workbook's sheet.", "NAME")] = None
    encoding: Annotated[
        str | None, _create_read_option("Needed unless UTF-8, UTF-16 or Windows-1252.", "NAME")
    ] = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options as keyword arguments of `traitlens.read`."""
        return asdict(self)


@dataclass(frozen=True)
class ReadOptions(TableOptions):
    """All reading options of a corpus."""

    text: Annotated[
        list[str] | None, _create_read_option("The text column; repeatable.", "COLUMN")
    ] = None
    group: Annotated[
        str | None, _create_read_option("The column that identifies the same person.", "COLUMN")
    ] = None
    labels: Annotated[
        Path | None, _create_read_option("A file of labels, joined by author.", "FILE")
    ] = None
    labels_author: Annotated[
        str | None, _create_read_option("The author column of --labels.", "COLUMN")
    ] = None
    classes: Annotated[
        list[str] | None, _create_read_option("Read as classes; repeatable.", "COLUMN")
    ] = None
    numbers: Annotated[
        list[str] | None, _create_read_option("Read as numbers; repeatable.", "COLUMN")
    ] = None
    ranges: Annotated[
        list[str] | None,
        _create_read_option(
            "A number's scale, such as openness=1:5; repeatable.", "COLUMN=A:B", "--range"
        ),
    ] = None
    language: Annotated[
        str | None, _create_read_option("Keep only this language of a corpus, such as en.", "CODE")
    ] = None
    keep_quotes: Annotated[
        bool,
        _create_read_option("Keep retweets, and quoted and forwarded text.", None, "--keep-quotes"),
    ] = False
    interviewer: Annotated[
        list[str] | None,
        _create_read_option("A speaker who is no author, or none; repeatable.", "NAME"),
    ] = None
    wave: Annotated[
        str | None,
        _create_read_option("The occasion, if labels change within an author.", "COLUMN"),
    ] = None
    every: Annotated[
        str | None, _create_read_option("Make waves from timestamps.", "day|week|month")
    ] = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options as keyword arguments of `traitlens.read`, with `--range` parsed."""
        return asdict(self) | {"ranges": dict(map(_parse_range, self.ranges or []))}

    def list_input_paths(self, *data: Path | str | None) -> list[Path]:
        """Return the paths in `data` and `--labels`, which an output must not overwrite."""
        return [Path(path) for path in (*data, self.labels) if path is not None]


def _parse_range(text: str) -> tuple[str, tuple[float, float]]:
    number_pattern = r"\s*(-?\d*\.?\d+)\s*"
    if not (match := re.fullmatch(rf"(.+)={number_pattern}(?::|\.\.|-){number_pattern}", text)):
        raise TraitlensError(
            f'--range takes a column and its bounds, such as openness=1:5, not "{text}".'
        )
    return match[1], (float(match[2]), float(match[3]))


@dataclass(frozen=True)
class ReportOptions:
    """Options for the HTML report and its plots."""

    report: Annotated[
        Path | None, typer.Option(help="Also write a page with plots.", metavar="FILE.html")
    ] = None
    plots: Annotated[
        Path | None, typer.Option(help="Also save the report's plots as SVG.", metavar="DIR")
    ] = None
