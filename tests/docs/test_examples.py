"""The examples of the guides run, and the command lines of all other pages parse."""

import re
import shutil
from functools import partial
from pathlib import Path

import polars as pl
import pytest

import traitlens
from tests.docs.example_files import make_posts_table, write_example_files
from tests.docs.pages import PAGES, iter_examples, read_prose
from traitlens._utils.runtime import reduce_gc_frequency
from traitlens.cli.app import build_app
from traitlens.judge.judge import DEFAULT_JUDGE
from traitlens.methods.efforts import EFFORTS
from traitlens.pretrained.hub import locate_model

APP = build_app()
# These need a server or a cluster, never return, or load the full judge.
PARSE_ONLY = re.compile(r"^traitlens (app|demo)\b|--server|--engine ray")
# The other pages use the papers' corpora, or networks that train for minutes.
RUNNABLE_PAGES = [
    page
    for page in PAGES
    if re.match(r"docs/(index|guides/|reference/models)", page)
    and any(not PARSE_ONLY.search(example.source) for example in iter_examples(page))
]
OUTPUT_OPTIONS = ("--out", "--report", "--plots", "--predictions")
# A page that needs only these labels in posts.csv runs faster, or joins others of the same name.
LABELS_BY_PAGE = {
    "docs/guides/audit.md": ["gender"],
    "docs/guides/dictionaries.md": ["extraversion", "phq9", "my_prediction"],
    "docs/guides/reports.md": ["extraversion"],
    "docs/guides/surveys.md": [],
}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    write_example_files(directory)
    return directory


@pytest.fixture(autouse=True)
def _use_example_files(example_directory, tmp_path, monkeypatch):
    """Run in a copy of the example files, by default with two folds and no network."""
    shutil.copytree(example_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(EFFORTS, "medium", EFFORTS["low"])
    monkeypatch.setattr("traitlens.api.evaluation.DEFAULT_FOLD_COUNT", 2)


@pytest.fixture(scope="module")
def tiny_judge(tmp_path_factory):
    """Return the directory of a random one-layer T5, which replaces the default judge."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("judge")
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate_model(DEFAULT_JUDGE).directory)
    sizes = {"num_layers": 1, "num_heads": 2, "d_model": 8, "d_kv": 4, "d_ff": 8}
    torch.manual_seed(0)
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


@reduce_gc_frequency()
def run_examples(page, extra_arguments=()):
    """Run the page's examples in order, and return the variables of its Python blocks."""
    namespace = {"traitlens": traitlens}
    for example in iter_examples(page):
        if example.is_python:
            exec(compile(example.source, f"<example in {page}>", "exec"), namespace)
        elif not PARSE_ONLY.search(example.source):
            run_command([*example.arguments, *extra_arguments])
    return namespace


def run_command(arguments):
    """Run a command in this process, and check that it writes each output that it names."""
    outputs = [Path(arguments[i + 1]) for i, name in enumerate(arguments) if name in OUTPUT_OPTIONS]
    for path in outputs:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    assert not APP.main(arguments, prog_name="traitlens", standalone_mode=False), arguments
    assert all(path.exists() for path in outputs), arguments


def test_zero_shot_guide_runs(tiny_judge, tiny_encoder, monkeypatch):
    make_posts_table(4).write_csv("posts.csv")
    networks = {"judge": tiny_judge, "encoder": tiny_encoder}
    monkeypatch.setattr(traitlens, "zero_shot", partial(traitlens.zero_shot, **networks))
    options = [f"--{name}={directory}" for name, directory in networks.items()]
    profiles = run_examples("docs/guides/zero-shot.md", options)["profiles"]
    assert profiles.to_polars()["neuroticism_verdict"].to_list() == ["zero-shot"] * 4


def test_python_guide_runs():
    namespace = run_examples("docs/guides/python.md")
    assert list(namespace["frame"]["status"]) == ["ok"] * 4
    assert namespace["intervals"].shape == (33, 2)
    assert sorted(namespace["selected_rows"]["text"]) == sorted(
        post for posts in namespace["selected_posts"] for post in posts
    )
    assert len(namespace["rewards"]) == 60
    assert "alpha: extraversion 0.82" in namespace["survey"]._repr_html_()
    assert len(namespace["survey"].to_pandas()) == 33


@pytest.mark.parametrize(
    "page", [page for page in RUNNABLE_PAGES if Path(page).stem not in ("zero-shot", "python")]
)
def test_guide_runs(page):
    if page in LABELS_BY_PAGE:
        posts = pl.read_csv("posts.csv", columns=["author", "text", *LABELS_BY_PAGE[page]])
        posts.write_csv("posts.csv")
    run_examples(page)


def test_all_command_lines_parse():
    examples = [e for page in PAGES for e in iter_examples(page) if not e.is_python]
    assert len(examples) > 70
    for example in examples:
        name, *arguments = example.arguments
        if name.startswith("--"):  # Parsing `--install-completion` would already run it.
            assert any(name in parameter.opts for parameter in APP.params), example.source
        else:
            APP.commands[name].make_context(name, arguments)


def test_options_in_prose_exist():
    options = {"--help"} | {
        option
        for command in [APP, *APP.commands.values()]
        for parameter in command.params
        for option in [*parameter.opts, *parameter.secondary_opts]
    }
    unknown_options = []
    for page in PAGES:
        if page.startswith("docs/benchmarks/"):  # They describe the benchmark scripts' options.
            continue
        prose = read_prose(page)
        if page == "docs/guides/migrating.md":  # The first columns have other tools' options.
            prose = re.sub(r"^\|[^|]*", "", prose, flags=re.MULTILINE)
        for code in re.findall(r"`([^`]+)`", prose):
            if code.startswith(("--", "traitlens ", *(f"{name} " for name in APP.commands))):
                names = re.findall(r"--[a-z][\w-]*", code)
                unknown_options += [(page, name) for name in names if name not in options]
    assert not unknown_options
