"""Add the missing stored models of this format: `python -m tests.support.make_saved_models`.

The stored models of a released format represent those on users' disks and are never regenerated.
If their test fails, fix the code, or raise the format version and keep reading the old one.
"""

import os
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import traitlens
from tests.support.corpora import make_english_corpus
from tests.support.paths import SAVED_MODELS
from traitlens import Author
from traitlens.api.demo import read_synthetic_corpus
from traitlens.io.writer import write_table
from traitlens.judge.judge import DEFAULT_JUDGE
from traitlens.model.serialization import FORMAT_VERSION

MODEL_DIRECTORY = SAVED_MODELS / f"v{FORMAT_VERSION}"
TINY_GRU = {"hidden": 4, "epochs": 2, "cross_validate": False}
JUDGE = "google/flan-t5-small"
SETTINGS = {
    "ngram": {"cutoffs": {"height": 170}, "sensitivity": 0.6, "population": "Synthetic"},
    "auto": {"effort": "low"},
    "auto-pretrained": {"method": "auto", "targets": ["anxiety"], "judge": JUDGE},
    "zero-shot": {"method": None, "targets": ["anxiety", "openness"]},
    "dictionary": {},
    "baseline": {},
    "naive-bayes": {},
    "svr": {},
    "forest": {"trees": [2, 4]},
    "caps": {"topics": 2},
    "embedding": {},
    "c2w2s4pt": TINY_GRU,
    "bi-gru-char": TINY_GRU,
    "bi-gru-word": TINY_GRU,
    "rl-profiler-probe": {
        "method": "rl-profiler",
        "targets": ["neuroticism"],
        "judge": DEFAULT_JUDGE,
    },
    "rl-profiler": {"targets": ["gender"], "judge": JUDGE, "top": 2},
}
QUANTIZED_MODELS = ("auto-pretrained", "embedding", "rl-profiler-probe")
# These make the predictions sensitive to changes in cleaning, tokenization and hashing.
SUFFIXES = {
    "female": ["@ann 🙂", "Café &amp; tea", "<b>don't</b>", "\u201cwon\u2019t\u201d"],
    "male": ["http://example.org/a #Go", "WOW!!! 42", "雨 :-)", "\uff28i httpd http @ 2^3"],
}


def append_suffixes(corpus):
    rng = np.random.default_rng(0)

    def extend_posts(author):
        return tuple(f"{p} {rng.choice(SUFFIXES[author.labels['gender']])}" for p in author.posts)

    return replace(corpus, authors=tuple(replace(a, posts=extend_posts(a)) for a in corpus))


def make_prediction_corpus():
    """Return typical authors, and one each with short text, one long post and no text."""
    *typical, short, long = append_suffixes(make_english_corpus(5, posts=4, seed=1))
    edge_cases = (
        Author("short", short.posts[:2]),
        Author("essay", (". ".join(long.posts * 3),)),
        Author("silent", ()),
    )
    return traitlens.Corpus((*typical, *edge_cases))


if __name__ == "__main__":
    if not (posts_path := MODEL_DIRECTORY / "posts.csv").exists():
        traitlens.convert(make_prediction_corpus().to_polars().select("author", "text"), posts_path)
    corpus = append_suffixes(make_english_corpus(24, posts=4, strength=0.9))
    frame = corpus.to_polars().with_columns(anxiety="height")
    for name, settings in SETTINGS.items():
        if not (MODEL_DIRECTORY / name).exists():
            settings = {"method": name, "targets": ["gender", "team", "height"]} | settings
            is_zero_shot = settings["method"] is None
            model = traitlens.zero_shot(settings["targets"], judge=JUDGE) if is_zero_shot else None
            model = model or traitlens.train(
                read_synthetic_corpus() if name.endswith("probe") else frame, **settings
            )
            model.save(MODEL_DIRECTORY / name)
            (MODEL_DIRECTORY / name / "README.md").unlink()  # loading does not read the card
            # 8-bit rounding differs between processors, so those embeddings are stored too.
            cache = {"TRAITLENS_CACHE": str(MODEL_DIRECTORY / "cache")}
            with patch.dict(os.environ, cache if name in QUANTIZED_MODELS else {}):
                predictions = traitlens.load(MODEL_DIRECTORY / name).predict(posts_path)
            write_table(predictions.to_polars(), MODEL_DIRECTORY / f"{name}.json")
