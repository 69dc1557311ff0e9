"""C2W2S4PT and its GRU baselines."""

import re

import numpy as np
import pytest
import torch

import traitlens
from traitlens import Author, Corpus, Target, TraitlensError
from traitlens.methods.c2w2s4pt.network import BiGRU, PostNetwork, run_network
from traitlens.text.tokenization import encode_tokens

SMALL_NETWORK = {"cross_validate": False, "hidden": 16, "batch": 32, "rate": 0.01}


@pytest.mark.parametrize("implementation", ["run_reference_steps", "run_compiled_steps"])
def test_bigru_matches_pytorch_values_and_gradients(implementation):
    gru, reference = BiGRU(5, 7), torch.nn.GRU(5, 7, bidirectional=True)
    gru.run_compiled_steps = getattr(gru, implementation)
    for direction, suffix in enumerate(("l0", "l0_reverse")):
        getattr(reference, f"weight_ih_{suffix}").data = gru.w[direction].T.detach().clone()
        getattr(reference, f"weight_hh_{suffix}").data = gru.u[direction].T.detach().clone()
        getattr(reference, f"bias_ih_{suffix}").data = gru.w_bias[direction, 0].detach().clone()
        getattr(reference, f"bias_hh_{suffix}").data = gru.u_bias[direction, 0].detach().clone()
    words = ["a", "banana", "cab", "nab", "ca"]
    sequences, letters = encode_tokens(words)
    vectors = torch.randn(len(letters), 5, requires_grad=True)
    actual = gru(vectors, sequences)
    expected = torch.stack(
        [reference(vectors[[*map(letters.index, word)]])[1].flatten() for word in words]
    )
    torch.testing.assert_close(actual, expected)

    d_output = torch.randn_like(actual)
    d_inputs, d_u, d_bias = torch.autograd.grad(actual, [vectors, gru.u, gru.u_bias], d_output)
    reference_tensors = [vectors, reference.weight_hh_l0_reverse, reference.bias_hh_l0_reverse]
    expected_gradients = torch.autograd.grad(expected, reference_tensors, d_output)
    torch.testing.assert_close((d_inputs, d_u[1].T, d_bias[1, 0]), expected_gradients)


@pytest.mark.parametrize("compose", [True, False])
def test_run_network_matches_original_network(compose):
    posts, words = encode_tokens([["a", "banana"], ["cab"], ["nab", "a", "ca", "a"]] * 200)
    token_symbols, symbols = encode_tokens(word if compose else [word] for word in words)
    network = PostNetwork(
        len(symbols), [1, 3], compose=compose, embedding_size=5, hidden_size=7, dropout=0
    )
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    expected = network(posts, token_symbols).detach()
    np.testing.assert_allclose(run_network(weights, posts, token_symbols), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "author_count", "settings"),
    [
        ("c2w2s4pt", 80, {"epochs": 8}),
        ("bi-gru-word", 80, {"epochs": 8}),
        ("bi-gru-char", 200, {"epochs": 12, "patience": 12}),  # Its loss starts on a plateau.
    ],
)
def test_train_learns_numeric_target(make_synthetic_corpus, method, author_count, settings):
    corpus, test_corpus = make_synthetic_corpus(author_count), make_synthetic_corpus(30, seed=1)
    model = traitlens.train(corpus, method, targets=["height"], **SMALL_NETWORK, **settings)
    predictions = [profile["height"].value for profile in model.predict(test_corpus)]
    assert np.corrcoef(predictions, [a.labels["height"] for a in test_corpus])[0, 1] > 0.7


def test_predict_classifies_unseen_words_by_their_characters():
    def make_suffix_corpus(author_count, seed):
        rng, authors = np.random.default_rng(seed), []
        for row in range(author_count):
            stems = rng.choice(list("bcdfghklmnprst"), (10, 4, 5))
            suffix = ("ooo", "iii")[row % 2]
            posts = tuple(" ".join("".join(stem) + suffix for stem in post) for post in stems)
            authors.append(Author(f"{seed}-{row}", posts, {"gender": ("female", "male")[row % 2]}))
        targets = (Target("gender", ("female", "male")),)
        return Corpus(tuple(authors), targets, targets)

    model = traitlens.train(make_suffix_corpus(60, seed=0), "c2w2s4pt", epochs=4, **SMALL_NETWORK)
    test_corpus = make_suffix_corpus(20, seed=1)
    predictions = [p["gender"].value for p in model.predict(test_corpus, abstain=False)]
    assert predictions == [author.labels["gender"] for author in test_corpus]


def test_train_stops_early_on_noise_unless_preset_is_paper(make_synthetic_corpus):
    def train_and_get_epochs(**settings):
        model = traitlens.train(
            make_synthetic_corpus(20), "c2w2s4pt", targets=["noise"], **SMALL_NETWORK, **settings
        )
        return tuple(map(int, re.search(r"epoch (\d+) of (\d+)", model.card).groups()))

    best_epoch, epoch_count = train_and_get_epochs(epochs=30, patience=2)
    assert best_epoch + 2 == epoch_count < 30
    assert train_and_get_epochs(preset="paper", epochs=7) == (7, 7)


def test_scores_depend_on_other_targets_only_if_network_is_shared(make_synthetic_corpus):
    corpus = make_synthetic_corpus(20, posts=3)

    def predict_heights(targets, **settings):
        model = traitlens.train(
            corpus, "c2w2s4pt", targets=targets, epochs=2, **SMALL_NETWORK, **settings
        )
        return [profile["height"].score for profile in model.predict(corpus, abstain=False)]

    expected = pytest.approx(predict_heights(["height"]), abs=1e-5)
    assert predict_heights(["gender", "height"]) == expected
    assert predict_heights(["gender", "height"], share=True) != expected


def test_paper_preset_uses_published_sizes_and_one_network_per_target(make_synthetic_corpus):
    corpus = make_synthetic_corpus(8, posts=2).select_targets(["height", "noise"])
    model = traitlens.train(corpus, "c2w2s4pt", preset="paper", epochs=1)
    arrays = model.fitted_method.get_state().arrays
    for index in range(2):
        assert arrays[f"{index}.embed.weight"].shape[1] == 50
        assert arrays[f"{index}.char_rnn.u"].shape == (2, 256, 3 * 256)
        assert arrays[f"{index}.heads.0.0.weight"].shape == (256, 512)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": "abc"}, "epochs cannot be 'abc'"),
        ({"epochs": 0}, "greater than or equal to 1"),
        ({"preset": "fast"}, "'paper'"),
        ({"device": "abacus"}, 'no device "abacus"'),
    ],
)
def test_train_raises_if_setting_is_invalid(make_synthetic_corpus, settings, message):
    with pytest.raises(TraitlensError, match=message):
        traitlens.train(make_synthetic_corpus(8), "c2w2s4pt", **settings)
