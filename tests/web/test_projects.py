"""Uploads, messages, study files and estimates, without a worker process."""

import io
import tomllib
import zipfile

import pytest
from werkzeug.datastructures import FileStorage

import traitlens
from tests.support.paths import FIXTURES
from traitlens import TraitlensError
from traitlens._utils.keywords import use_command_line_options
from traitlens.studies.study_file import Study
from traitlens.web import estimates
from traitlens.web.fields import FIELDS, ONE_ROW_PER_AUTHOR, FieldError, get_subfield_name
from traitlens.web.job_log import read_progress
from traitlens.web.messages import convert_error, rewrite_message
from traitlens.web.preview import write_preview
from traitlens.web.projects import ProjectStore
from traitlens.web.settings import format_study_file
from traitlens.web.uploads import extract_model, store_upload


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = ProjectStore(tmp_path / "studies").create_project("study")
    monkeypatch.chdir(project.directory)
    with use_command_line_options():
        yield project


def upload(project, field_name, contents):
    files = [FileStorage(io.BytesIO(content), name) for name, content in contents.items()]
    store_upload(project, field_name, files)
    return project.uploads[field_name].path


def compute_preview(project):
    write_preview(project)
    return project.read_json("preview.json")["corpus"]


@pytest.mark.parametrize(
    ("name", "expected_path"),
    [
        ("../../outside.CSV", "inputs/posts.csv"),
        ("C:\\Users\\me\\a.csv.gz", "inputs/posts.csv.gz"),
        ("a.csv/..", "inputs/posts"),
        ("a." + "x" * 300, "inputs/posts"),
        ("a.csv\n", "inputs/posts"),
    ],
)
def test_upload_name_gives_only_a_suffix(project, tmp_path, name, expected_path):
    upload(project, "posts", {"earlier.txt": b"x"})
    assert upload(project, "posts", {name: b"x"}) == expected_path
    files = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {project.directory / "project.json", project.directory / expected_path}


def test_authors_keep_the_names_of_their_files(project):
    path = upload(project, "posts", {"../p01.txt": b"First text.", "José.txt": b"Second text."})
    assert {author.id for author in traitlens.read(path)} == {"p01", "José"}
    with pytest.raises(FieldError, match=r'named "p01\.txt"'):
        upload(project, "posts", {"a/p01.txt": b"x", "b/p01.txt": b"y"})


@pytest.mark.parametrize(
    "path", sorted((FIXTURES / "conversations").iterdir()), ids=lambda p: p.name
)
def test_upload_reads_as_the_original_file(project, path):
    stored_path = upload(project, "posts", {path.name: path.read_bytes()})
    assert traitlens.read(stored_path).authors == traitlens.read(path).authors


def test_preview_counts_what_was_left_out(project):
    posts = b"author,text\na,Hello there\na,\nb,Good morning\nNA,Nobody wrote this\n"
    upload(project, "posts", {"my posts.csv": posts})
    upload(project, "labels", {"scores.csv": b"author,phq9\na,3\nz,4\n"})
    corpus = compute_preview(project)
    assert (corpus["person_count"], corpus["post_count"]) == (2, 2)
    left_out = "\n".join(corpus["left_out"])
    for expected in ("1 empty text", "1 row(s) whose author", 'in scores.csv: "z"', 'csv: "b"'):
        assert expected in left_out
    assert "from my posts.csv" in corpus["notes"][0]


def test_missing_value_code_makes_a_label_usable(project):
    rows = [f"a{i},Some text,{-99 if i == 3 else i % 20}" for i in range(40)]
    upload(project, "posts", {"a.csv": "\n".join(["author,text,phq9", *rows]).encode()})
    reason = compute_preview(project)["unusable"]["phq9"]
    assert "(-99) in “Missing-value codes”" in reason
    assert "--" not in reason
    project.values["missing"] = ["\N{MINUS SIGN}99, 999"]
    assert compute_preview(project)["labels"][0]["value_count"] == 39


@pytest.mark.parametrize(
    ("posts", "labels", "values", "expected_field"),
    [
        (b"author,answer\na,Hello\n", None, {}, "text"),
        (b"who,text\na,Hello\n", None, {}, "author"),
        (b"%PDF-1.7", None, {}, "posts"),
        (b"author,text\na,Hello\n", b"%PDF-1.7", {}, "labels"),
        (b"author,text\na,Hello\n", b"author,age\nz,30\n", {}, "labels_author"),
        (b"author,text\na,Hello\n", b"who,q1\na,3\n", {"keys": ["phq-9"]}, "labels_author"),
        (b"author,text\na,Hello\n", None, {"keys": ["custom"]}, "key_file"),
        (b"author,text\na,Hello\n", None, {"encoding": ["unknown"]}, "encoding"),
    ],
)
def test_read_error_is_assigned_to_its_field(project, posts, labels, values, expected_field):
    upload(project, "posts", {"mine.csv": posts})
    if labels:
        upload(project, "labels", {"survey.csv": labels})
    project.values = values
    with pytest.raises(FieldError) as error:
        write_preview(project)
    assert error.value.field == expected_field
    assert "--" not in str(error.value)
    assert "inputs/" not in str(error.value)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            'It has "--text. x". Name it with --text.',
            'It has "--text. x". Name it with “Text columns”.',
        ),
        ("Bad. Give --missing -99.", "Bad. Set “Missing-value codes” to -99."),
        ("Bad. Raise --concurrency. Use `traitlens audit`. Retry.", "Bad. Retry."),
        ("Bad --concurrency.", "Bad concurrency."),
    ],
)
def test_message_names_fields_and_keeps_quoted_text(project, message, expected):
    assert rewrite_message(message, project) == expected


def test_study_error_is_assigned_by_its_key(project):
    error = convert_error(TraitlensError('study.toml: by: the data has no label "x".'), project)
    assert (error.field, str(error)) == ("by", 'The data has no label "x".')


def test_study_file_has_every_choice_and_is_valid(project):
    upload(project, "posts", {"a.csv": b"x"})
    upload(project, "dictionary", {"LIWC.dic": b"x"})
    target = 'mood "today"\n[x]'
    project.values = {
        "targets": [target],
        "method": ["ngram"],
        "author": [ONE_ROW_PER_AUTHOR],
        "missing": ["-99"],
        "keys": ["phq-9"],
        "explain": ["on"],
        "topics": ["5"],
        "learning_curve": ["on"],
        get_subfield_name("cutoff", target): ["10"],
        get_subfield_name("cutoff", "unselected"): ["3"],
        get_subfield_name("answer_range", "phq-9"): ["1-4"],
    }
    project.write_text("study.toml", text := format_study_file(project))
    reading = {"data": "inputs/posts.csv", "one_row_per_author": True, "missing": ["-99"]}
    assert tomllib.loads(text) == reading | {
        "targets": [target],
        "method": "ngram",
        "explain": True,
        "topics": 5,
        "dictionary": ["inputs/dictionary.dic"],
        "learning_curve": True,
        "cutoffs": {target: 10},
        "survey": [reading | {"key": "phq-9", "answer_range": [1, 4]}],
    }
    assert Study(project.directory / "study.toml").file.cutoffs == {target: 10}
    project.values["topics"] = ["many"]
    with pytest.raises(FieldError, match="whole number") as error:
        format_study_file(project)
    assert error.value.field == "topics"


def test_archive_without_a_model_is_refused(project):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("notes.txt", "x")
    for content in (stream.getvalue(), b"no archive"):
        upload(project, "model_file", {"other.zip": content})
        with pytest.raises(FieldError, match=r'"other\.zip" is not a saved model'):
            extract_model(project)


def test_progress_follows_the_log(project):
    lines = [
        "Step evaluation: running.",
        "Embedding will take about 3 minutes. --method ngram needs no encoder.",
        "Folds: 0/5 folds; Embedding: 1,000/4,000 characters, 02:10 left",
    ]
    project.write_text("job.log", "\n".join(lines))
    progress = read_progress(project)
    assert [step.state for step in progress.steps] == ["done", "current", "pending"]
    assert (progress.fraction, progress.duration) == (0.25, "Embedding will take about 3 minutes.")
    assert "--" not in "".join(progress.log)


def test_estimates_follow_the_size_and_the_method(project):
    def estimate(method, character_count):
        corpus = {"row_count": 500, "post_count": 500, "character_count": character_count}
        return estimates.estimate_times(project, corpus, method)["total"]

    assert estimate("ngram", 100_000) == "a few seconds"
    assert estimate("auto", 500_000).endswith("minutes")
    assert estimate("ngram", 400_000_000).endswith(("minutes", "hours"))


def test_no_help_names_an_option():
    assert not [name for name, field in FIELDS.items() if "--" in field.label + field.help]
