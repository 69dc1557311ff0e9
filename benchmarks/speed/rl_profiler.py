"""Time RL-Profiler with an empty cache.

python -m benchmarks.speed.rl_profiler
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
import transformers

import traitlens
from benchmarks.common import (
    DATA_DIRECTORY,
    RESULTS_DIRECTORY,
    load_or_measure,
    print_table,
    run_cli,
    time_call,
    use_empty_cache,
)
from traitlens.api.demo import read_synthetic_corpus
from traitlens.core.targets import BIG_FIVE
from traitlens.judge.prompts import build_question
from traitlens.pretrained.hub import locate_model
from traitlens.text.cleaning import prepare_texts

TRAIN_PATH, TEST_PATH, MODEL_DIRECTORY = (
    DATA_DIRECTORY / "pan15/train/en",
    DATA_DIRECTORY / "pan15/test/en",
    RESULTS_DIRECTORY / "pan15-model",
)
PAPER_EPOCH_COUNT, PAPER_AUTHOR_COUNT = 200, 30
TEST_AUTHOR_COUNT = 12


def time_published_step(authors):
    """Return the seconds per author of the published BERT update, without LLM or validation."""
    directory = locate_model("google-bert/bert-base-uncased").directory
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    policy = transformers.AutoModelForSequenceClassification.from_pretrained(directory).train()
    optimizer = torch.optim.AdamW(policy.parameters(), lr=1e-6)
    tokenizer_options = {
        "padding": "max_length",
        "truncation": True,
        "max_length": 64,
        "return_tensors": "pt",
    }

    def run_step(posts):
        batches = (
            tokenizer(list(posts[i : i + 8]), **tokenizer_options) for i in range(0, len(posts), 8)
        )
        logits = torch.cat([policy(**batch).logits for batch in batches])
        actions = torch.distributions.Categorical(logits=logits)
        optimizer.zero_grad()
        (-actions.log_prob(actions.sample()).sum()).backward()
        optimizer.step()

    run_step(authors[0].posts[:8])
    return time_call(lambda: [run_step(author.posts) for author in authors])[1] / len(authors)


def time_needle_training():
    task = traitlens.enrich(
        TRAIN_PATH, "openness", DATA_DIRECTORY / "needles.csv", test=TEST_PATH, balanced=True
    )
    with tempfile.TemporaryDirectory() as directory, use_empty_cache():
        traitlens.convert(task.train, table_path := Path(directory) / "task.csv")
        run = run_cli(
            "train", table_path, "--method", "rl-profiler", "--out", Path(directory) / "model"
        )
    step_seconds = time_published_step(task.train.authors[:2])
    return {
        "seconds": run["seconds"],
        "published_seconds": step_seconds * PAPER_AUTHOR_COUNT * PAPER_EPOCH_COUNT,
    }


def time_corpus_training():
    target_options = [option for trait in BIG_FIVE for option in ("--target", trait)]
    with use_empty_cache():
        return run_cli(
            "train",
            TRAIN_PATH,
            "--method",
            "rl-profiler",
            *target_options,
            "--out",
            MODEL_DIRECTORY,
        )


def time_prediction():
    """Return CPU seconds per author: RL-Profiler's, and its judge's on all posts in two modes.

    The judge's times are from five authors, with one trait each, and are scaled by the number of
    characters. Loading the networks is excluded.
    """
    corpus = traitlens.read(TEST_PATH)
    authors = corpus.take(range(TEST_AUTHOR_COUNT))
    # Prediction time does not depend on the training data, so a small corpus suffices.
    model = traitlens.train(read_synthetic_corpus(), "rl-profiler", budget=100)
    judge, trait_count = model.fitted_method.judge_, len(model.targets)
    posts = [document.cleaned for document in prepare_texts(authors).documents]
    lengths = [sum(map(len, author_posts)) for author_posts in posts]
    timed_fraction = sum(lengths[:trait_count]) / (trait_count * sum(lengths))

    def measure_cpu_seconds(function):
        start = time.process_time()
        function()
        return (time.process_time() - start) / len(authors)

    def judge_all_posts(*, is_joined):
        for texts, target in zip(posts, model.targets, strict=False):
            judge.score_texts(build_question(target), ["\n".join(texts)] if is_joined else texts)

    with use_empty_cache():
        model.predict(corpus.take([-1]))
        seconds = {"RL-Profiler": measure_cpu_seconds(partial(model.predict, authors))}
    for name, is_joined in (("All posts, separately", False), ("All posts, joined", True)):
        with use_empty_cache():
            judge_posts = partial(judge_all_posts, is_joined=is_joined)
            seconds[name] = measure_cpu_seconds(judge_posts) / timed_fraction
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", action="store_true", help="also time training")
    options = parser.parse_args()
    with traitlens.quiet():
        times = load_or_measure("rl/prediction", time_prediction)
        rows = [[name, f"{t:.1f}", f"{t / times['RL-Profiler']:.1f}"] for name, t in times.items()]
        print_table(["Five traits", "CPU seconds per author", "Relative"], rows)
        if options.training:
            run = load_or_measure("rl/whole", time_corpus_training)
            print(f"Five traits on PAN15 English: {run['seconds']:.0f} s, {run['peak_gb']:.1f} GB")
            run = load_or_measure("rl/training", time_needle_training)
            print(
                f"Training one needle trait: {run['seconds']:.0f} s; the published loop "
                f"{run['published_seconds'] / 3600:.1f} h"
            )
