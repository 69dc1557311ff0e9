"""Peers on pretrained networks: sentence-transformers, and plain Transformers loops."""

import numpy as np
import pandas as pd

from benchmarks.baselines.peers import (
    average_by_author,
    join_by_author,
    read_posts,
)

# The networks that traitlens uses for these jobs.
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BASE_ENCODER = "sentence-transformers/all-mpnet-base-v2"
JUDGE = "google/flan-t5-large"
QUESTION, POLES = '"{0}"\nIs this person {2} or {1}?', ("reserved", "energetic")


def download_models():
    """Download the peers' models, including the subdirectory with the pooling settings."""
    from huggingface_hub import snapshot_download

    for name in (SMALL_ENCODER, BASE_ENCODER, JUDGE):
        snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"])


def embed_texts(texts, encoder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(encoder).encode(list(texts), normalize_embeddings=True)


def run_in_batches(tokenizer, texts, forward):
    """Apply `forward` to padded batches of similar length, and restore the order of `texts`."""
    import torch

    texts = np.array(texts, object)
    order = np.argsort(list(map(len, texts)))
    with torch.inference_mode():
        outputs = [
            forward(tokenizer(list(texts[rows]), padding=True, return_tensors="pt"))
            for rows in np.split(order, range(32, len(order), 32))
        ]
    return torch.cat(outputs).numpy()[np.argsort(order)]


def judge_texts(texts):
    """Return the log-odds of the second pole's first token, shape (texts,)."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(JUDGE)
    model = AutoModelForSeq2SeqLM.from_pretrained(JUDGE)

    answer_ids = [tokenizer(pole)["input_ids"][0] for pole in POLES]

    def compute_answer_logits(batch):
        start_tokens = torch.zeros((len(batch["input_ids"]), 1), dtype=torch.long)
        logits = model(**batch, decoder_input_ids=start_tokens, use_cache=False).logits
        return logits[:, 0, answer_ids]

    prompts = [QUESTION.format(text, *POLES) for text in texts]
    return np.diff(run_in_batches(tokenizer, prompts, compute_answer_logits))[:, 0]


class Embedding:
    def compute_features(self, posts):
        vectors = pd.DataFrame(embed_texts(posts["text"], BASE_ENCODER))
        return vectors.groupby(posts["author"], sort=False).mean()

    def fit(self, posts):
        from sklearn.linear_model import RidgeClassifierCV

        self.model = RidgeClassifierCV().fit(
            self.compute_features(posts), join_by_author(posts)["y"]
        )

    def predict(self, posts):
        x = self.compute_features(posts)
        return pd.Series(self.model.decision_function(x), x.index)


class AllPosts(Embedding):
    """The judge on every post, with a learned threshold: RL-Profiler without its selector."""

    def compute_features(self, posts):
        return average_by_author(posts, judge_texts(posts["text"])).to_frame()


class Ensemble:
    """The sum of `Recipe` and `Embedding`."""

    def fit(self, posts):
        from benchmarks.baselines.peers.linear import Recipe

        self.members = [Recipe(), Embedding()]
        for member in self.members:
            member.fit(posts)

    def predict(self, posts):
        return sum(member.predict(posts) for member in self.members)


def select_posts(input_path, output_path):
    """Rank each author's posts by their cosine similarity to an example of either pole."""
    posts, examples = (
        read_posts(input_path),
        ["I love parties and meeting people.", "I like to be alone."],
    )
    vectors = embed_texts([*posts["text"], *examples], SMALL_ENCODER)
    posts["score"] = (vectors[:-2] @ vectors[-2:].T).max(axis=1)
    posts.assign(rank=posts.groupby("author")["score"].rank(ascending=False)).to_csv(output_path)
