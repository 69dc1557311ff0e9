"""Train, predict and evaluate on the synthetic corpus that is included in the package."""

import os
from itertools import count
from pathlib import Path
from typing import Any

from traitlens._utils.errors import TraitlensError
from traitlens._utils.progress import log_message, quiet
from traitlens.api.data import read
from traitlens.api.training import train
from traitlens.core.corpus import Corpus
from traitlens.core.profiles import Profiles
from traitlens.evaluation.analysis import EvaluationSettings
from traitlens.evaluation.protocols import cross_validate
from traitlens.io.writer import check_output
from traitlens.judge.judge import DEFAULT_JUDGE, FAST_PRECISION
from traitlens.model.model import Model
from traitlens.report.html.evaluation import DEMO_COMMAND, build_demo_page
from traitlens.report.html.page import was_written_by, write_page

_DATA_DIRECTORY = Path(__file__).parents[1] / "data"
_REPORT_NAME = "traitlens-demo"
_METHOD = "rl-profiler"
_EVALUATED_TARGET = "extraversion"  # one trait produces every plot, in a fifth of the time
_FOLD_COUNT = 4
# The budget, in judge calls per trait, covers 32 authors with five selected posts each.
# Its judge is a third of the size of the default one for traits.
_SETTINGS: dict[str, Any] = {"budget": 320, "judge": DEFAULT_JUDGE, "precision": FAST_PRECISION}


def read_synthetic_corpus(split: str = "train") -> Corpus:
    """Return the model-written corpus: 32 authors if `split` is "train", and 4 if it is "new"."""
    with quiet():
        return read(_DATA_DIRECTORY / f"synthetic-{split}.csv")


def resolve_report_path(output_path: Path | None) -> Path:
    """Return `output_path`, or an available file name in the working directory if it is None.

    An existing file is available only if it is the report of a previous demo.
    """

    def is_available(path: Path) -> bool:
        return not os.path.lexists(path) or was_written_by(DEMO_COMMAND, path)

    if output_path is None:
        file_names = (
            f"{_REPORT_NAME}-{n}.html" if n > 1 else f"{_REPORT_NAME}.html" for n in count(1)
        )
        output_path = next(filter(is_available, map(Path, file_names)))
    check_output(output_path, allowed_formats=["html"])
    if not is_available(output_path):
        raise TraitlensError(
            f"{output_path} exists and is not a demo's report, so it is not replaced. Change --out."
        )
    return output_path


def run_demo(report_path: Path) -> tuple[Model, Profiles]:
    """Write the demo report to `report_path`, and return the trained model and its profiles."""
    corpus = read_synthetic_corpus()
    model = train(corpus, _METHOD, **_SETTINGS)
    profiles = model.predict(read_synthetic_corpus("new"))
    log_message(f"Cross-validating {_EVALUATED_TARGET} for the report.")
    methods = {_METHOD: _SETTINGS}
    evaluation = cross_validate(
        corpus.select_targets([_EVALUATED_TARGET]),
        methods,
        _FOLD_COUNT,
        EvaluationSettings(by_posts=True),
    )
    write_page(build_demo_page(profiles, evaluation), report_path)
    return model, profiles
