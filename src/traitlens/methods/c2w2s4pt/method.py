"""C2W2S4PT (Liu, Perez and Nowson 2017), and its character-only and word-only baselines."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Lt

from traitlens._utils.arrays import Arrays, Floats, Ints, filter_by_prefix
from traitlens._utils.progress import track_progress
from traitlens.core.method import AuthorScores, HeldOutScores, MethodState, compute_column_slices
from traitlens.core.targets import TargetLabels
from traitlens.core.texts import Texts
from traitlens.methods._per_post import (
    SplitValidatedMethod,
    assign_validation_halves,
    average_post_scores,
)
from traitlens.methods.c2w2s4pt.network import GRUTrainer, PostNetwork, run_network, use_torch_seed
from traitlens.stats.folds import select_best_candidates
from traitlens.text.tokenization import (
    TokenSequences,
    encode_tokens,
    encode_tweet_characters,
    encode_tweet_tokens,
)

PRESETS: dict[str | None, dict[str, Any]] = {
    None: {
        "hidden": 64,
        "dropout": 0.2,
        "batch": 64,
        "rate": 5e-3,
        "epochs": 30,
        "patience": 4,
        "by_length": True,
    },
    "paper": {
        "hidden": 256,
        "dropout": 0.5,
        "batch": 32,
        "rate": 1e-3,
        "epochs": 100,
        "patience": 0,
        "by_length": False,
    },
}

_CHARACTER_EMBEDDING_SIZE = 50
_BATCHES_PER_SORT_POOL = 32


class TokenizedPosts(NamedTuple):
    """The token ids of each post, and the symbol ids of each token."""

    tokens: TokenSequences
    token_symbols: TokenSequences


@dataclass(kw_only=True)
class C2W2S4PT(SplitValidatedMethod):
    """A GRU over each word's characters, a GRU over each post's words, and an MLP per target.

    A setting that is None takes its value from `PRESETS[preset]`.

    Args:
        hidden: The hidden size of each GRU direction, and of the MLP.
        dropout: The dropout rate on the inputs of the post-level GRU.
        batch: The number of posts per optimiser step.
        rate: Adam's learning rate.
        epochs: The maximum number of epochs.
        patience: Stop after this many epochs without improvement, and keep the best epoch.
            0 disables early stopping.
        share: Whether all targets share one encoder. Each target then affects the others' scores.
        by_length: Whether to batch posts of similar length together.
    """

    preset: Literal["paper"] | None = None
    hidden: Annotated[int, Ge(1)] | None = None
    dropout: Annotated[float, Ge(0), Lt(1)] | None = None
    batch: Annotated[int, Ge(1)] | None = None
    rate: Annotated[float, Gt(0), Lt(1)] | None = None
    epochs: Annotated[int, Ge(1)] | None = None
    patience: Annotated[int, Ge(0)] | None = None
    share: bool | None = None
    by_length: bool | None = None
    device: str | None = None
    seed: int = 0

    input_unit: ClassVar[Literal["composed words", "characters", "words"]] = "composed words"

    def _get_setting(self, name: str) -> Any:
        value = getattr(self, name)
        return PRESETS[self.preset][name] if value is None else value

    def fit(
        self, texts: Texts, target_labels: Sequence[TargetLabels], groups: Ints
    ) -> dict[str, HeldOutScores]:
        """Train the networks, and return each target's validation scores."""
        tokens, token_symbols, symbol_hashes = self._extract_tokens(texts)
        symbols = token_symbols.take(tokens.ids)
        post_symbols = TokenSequences(
            symbols.ids, symbols.starts[tokens.starts], symbols.vocabulary_size
        )
        group_counts = post_symbols.count_groups_per_term(groups[texts.author_indices])
        self.symbols_ = np.unique(symbol_hashes[group_counts >= 2])
        self.column_counts_ = {
            labels.target.name: labels.target.column_count for labels in target_labels
        }
        self.scales_ = np.hstack([np.nanstd(labels.columns, axis=0) for labels in target_labels])
        self.networks_: list[Arrays] = []
        held_out: dict[str, HeldOutScores] = {}
        for target_names in self._group_targets():
            network_labels = [x for x in target_labels if x.target.name in target_names]
            with use_torch_seed(self.seed):
                network = self._build_network(target_names)
                trainer = GRUTrainer(network, self._get_setting("rate"), self.device)
                weights, scores = self._train_network(trainer, texts, network_labels, groups)
            self.networks_.append(weights)
            held_out |= scores
        return held_out

    def _train_network(
        self, trainer: GRUTrainer, texts: Texts, target_labels: Sequence[TargetLabels], groups: Ints
    ) -> tuple[Arrays, dict[str, HeldOutScores]]:
        """Return the weights of the selected epoch, and each target's validation scores."""
        max_epochs, patience = self._get_setting("epochs"), self._get_setting("patience")
        rng = np.random.default_rng(self.seed)
        halves = assign_validation_halves(target_labels, groups, seed=self.seed)
        y = np.hstack([labels.columns for labels in target_labels])
        scales = np.nanstd(y, axis=0)
        y = (y - np.nanmean(y, axis=0)) / scales
        test_rows = np.flatnonzero(halves >= 0)
        train_rows = np.flatnonzero((halves < 0) & ~np.isnan(y).all(axis=1))
        train_texts, test_texts = texts.take(train_rows), texts.take(test_rows)
        tokens, token_symbols = self.tokenize_posts(train_texts)
        test_posts = self.tokenize_posts(test_texts)
        post_labels = y[train_rows][train_texts.author_indices]

        scores, losses, best_weights = [], [], trainer.get_weights()
        with track_progress("Training", max_epochs * len(post_labels), "posts") as advance:
            for epoch in range(max_epochs):
                for rows in self._make_batches(tokens.lengths, rng):
                    trainer.train_batch(tokens.take(rows), token_symbols, post_labels[rows])
                    advance(len(rows))
                weights = trainer.get_weights()
                post_scores = run_network(weights, *test_posts)
                scores.append(average_post_scores(test_texts, post_scores).values)
                losses.append(np.nansum((scores[-1] - y[test_rows]) ** 2, axis=1))
                best_epoch, selected_epochs = select_best_candidates(
                    np.array(losses), halves[test_rows]
                )
                if not patience:
                    best_epoch, selected_epochs = epoch, np.full(len(test_rows), epoch)
                if best_epoch == epoch:
                    best_weights = weights
                elif epoch - best_epoch >= patience:
                    break
        values = np.array(scores)[selected_epochs, np.arange(len(test_rows))] * scales
        notes = [f"The weights are those of epoch {best_epoch + 1} of {len(scores)}."]
        if len(target_labels) > 1:
            notes.append(
                f"{len(target_labels)} targets share the network, so each affects the others' "
                "figures. Without --set share=true, each has its own."
            )
        column_counts = {labels.target.name: labels.target.column_count for labels in target_labels}
        held_out = {}
        for name, columns in compute_column_slices(column_counts).items():
            test_scores = HeldOutScores(values[:, columns], halves[test_rows], tuple(notes))
            held_out[name] = test_scores.expand_rows(len(texts), test_rows)
        return best_weights, held_out

    def _make_batches(self, lengths: Ints, rng: np.random.Generator) -> list[Ints]:
        """Return one epoch's batches of post indices, in random order."""
        batch_size, order = self._get_setting("batch"), rng.permutation(len(lengths))
        if self._get_setting("by_length"):
            pool_ids = np.arange(len(order)) // (batch_size * _BATCHES_PER_SORT_POOL)
            order = order[np.lexsort((lengths[order], pool_ids))]
        starts = rng.permutation(np.arange(0, len(order), batch_size))
        return [order[start : start + batch_size] for start in starts]

    def _score_uncorrected(self, texts: Texts) -> dict[str, AuthorScores]:
        posts = self.tokenize_posts(texts)
        post_scores = np.hstack([run_network(weights, *posts) for weights in self.networks_])
        post_scores *= self.scales_
        return {
            name: average_post_scores(texts, post_scores[:, columns])
            for name, columns in compute_column_slices(self.column_counts_).items()
        }

    def encode_passages(self, texts: Texts) -> Floats:
        """Return each passage's representation e_s, from the first target's encoder."""
        return run_network(self.networks_[0], *self.tokenize_posts(texts), encode_only=True)

    def _get_parameters(self) -> MethodState:
        """Return the networks' weights, the symbol vocabulary and the label scales."""
        arrays = {
            f"{index}.{name}": array
            for index, weights in enumerate(self.networks_)
            for name, array in weights.items()
        }
        return MethodState(
            self.column_counts_, arrays | {"symbols": self.symbols_, "scales": self.scales_}
        )

    def _restore_parameters(self, state: MethodState) -> None:
        arrays, self.column_counts_ = dict(state.arrays), dict(state.values)
        self.symbols_, self.scales_ = arrays.pop("symbols"), arrays.pop("scales")
        network_count = sum(name.endswith(".embed.weight") for name in arrays)
        self.networks_ = [filter_by_prefix(arrays, f"{index}.") for index in range(network_count)]

    def tokenize_posts(self, texts: Texts) -> TokenizedPosts:
        """Return the network's input. Symbols that are not in `symbols_` get the id 0."""
        tokens, token_symbols, hashes = self._extract_tokens(texts)
        symbol_ids = (np.searchsorted(self.symbols_, hashes) + 1) * np.isin(hashes, self.symbols_)
        encoded_symbols = TokenSequences(
            symbol_ids[token_symbols.ids], token_symbols.starts, len(self.symbols_) + 1
        )
        return TokenizedPosts(tokens, encoded_symbols)

    def _extract_tokens(self, texts: Texts) -> tuple[TokenSequences, TokenSequences, Ints]:
        """Return the tokens of each post, the symbols of each token, and each symbol's hash."""

        def encode_corpus(all_texts: Texts) -> tuple[TokenSequences, TokenSequences, Ints]:
            tokenize = (
                encode_tweet_characters if self.input_unit == "characters" else encode_tweet_tokens
            )
            tokens, vocabulary = tokenize(all_texts.passages, all_texts.cleaning_version)
            token_symbols, symbols = encode_tokens(
                [token] if self.input_unit == "words" else token for token in vocabulary
            )
            hashes = np.array([zlib.crc32(symbol.encode()) for symbol in symbols], np.uint32)
            return tokens, token_symbols, hashes

        cache_key = ("tweet tokens", self.input_unit)
        tokens, token_symbols, hashes = texts.compute_cached(cache_key, encode_corpus)
        return tokens.select_passages(texts), token_symbols, hashes

    def _group_targets(self) -> list[list[str]]:
        """Return the target names of each network."""
        if self.share:
            return [list(self.column_counts_)]
        return [[name] for name in self.column_counts_]

    def _build_network(self, target_names: Sequence[str]) -> PostNetwork:
        hidden_size = self._get_setting("hidden")
        return PostNetwork(
            len(self.symbols_) + 1,
            [self.column_counts_[name] for name in target_names],
            compose=self.input_unit == "composed words",
            embedding_size=hidden_size if self.input_unit == "words" else _CHARACTER_EMBEDDING_SIZE,
            hidden_size=hidden_size,
            dropout=self._get_setting("dropout"),
        )


class BiGRUChar(C2W2S4PT):
    """One GRU over all the characters of a post."""

    input_unit = "characters"


class BiGRUWord(C2W2S4PT):
    """One GRU over a post's word embeddings."""

    input_unit = "words"
