"""C2W2S4PT in plain PyTorch: `nn.GRU` at traitlens's sizes.

Posts are padded in batches of similar length, which on a CPU is faster than packing them.
"""

import re
from collections import Counter

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from benchmarks.baselines.peers import average_by_author, split_train_validation

HIDDEN_SIZE, BATCH_SIZE, EPOCH_COUNT = 64, 64, 3
TOKEN_PATTERN = re.compile(r"#?\w+|\S")


def batch_by_length(sequences, batch_size):
    return torch.tensor(list(map(len, sequences))).argsort().split(batch_size)


class WordGRU(nn.Module):
    embedding_size = HIDDEN_SIZE

    def tokenize(self, text):
        return TOKEN_PATTERN.findall(text)

    def encode_text(self, text):
        return torch.tensor([self.token_ids.get(token, 0) for token in self.tokenize(text)])

    def build_layers(self):
        self.embedding, self.dropout = (
            nn.Embedding(len(self.token_ids) + 1, self.embedding_size),
            nn.Dropout(0.2),
        )
        self.gru = nn.GRU(self.embedding_size, HIDDEN_SIZE, bidirectional=True, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(2 * HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, 1)
        )

    def embed_sequences(self, sequences):
        return self.embedding(pad_sequence(sequences, batch_first=True))

    def forward(self, sequences):
        forward_states, backward_states = self.gru(self.dropout(self.embed_sequences(sequences)))[
            0
        ].chunk(2, dim=2)
        final_states = forward_states[
            range(len(sequences)), [len(sequence) - 1 for sequence in sequences]
        ]
        return self.mlp(torch.cat([final_states, backward_states[:, 0]], dim=1))[:, 0]

    def fit(self, posts):
        torch.manual_seed(0)
        torch.set_num_threads(1)  # faster than two, for steps this small
        train_posts, validation_posts = split_train_validation(posts)
        counts = Counter(token for text in train_posts["text"] for token in self.tokenize(text))
        vocabulary = (token for token, count in counts.items() if count > 1)
        self.token_ids = {token: token_id for token_id, token in enumerate(vocabulary, 1)}
        self.build_layers()
        sequences, y = list(map(self.encode_text, train_posts["text"])), train_posts["y"].to_numpy()
        y, optimizer = torch.tensor(2.0 * y - 1).float(), torch.optim.Adam(self.parameters(), 5e-3)
        batches = batch_by_length(sequences, BATCH_SIZE)
        for _ in range(EPOCH_COUNT):
            self.train()
            for batch in (batches[i] for i in torch.randperm(len(batches))):
                optimizer.zero_grad()
                nn.functional.mse_loss(self([sequences[i] for i in batch]), y[batch]).backward()
                nn.utils.clip_grad_norm_(self.parameters(), 1.0)
                optimizer.step()
            self.predict(validation_posts)

    @torch.no_grad()
    def predict(self, posts):
        self.eval()
        sequences = list(map(self.encode_text, posts["text"]))
        batches = batch_by_length(sequences, 256)
        predictions = torch.cat([self([sequences[i] for i in batch]) for batch in batches])
        return average_by_author(posts, predictions[torch.cat(batches).argsort()].numpy())


class CharacterGRU(WordGRU):
    embedding_size = 50

    def tokenize(self, text):
        return text


class CharacterToWordGRU(CharacterGRU):
    def encode_text(self, text):
        return [WordGRU.encode_text(self, word) for word in TOKEN_PATTERN.findall(text)]

    def build_layers(self):
        super().build_layers()
        self.character_gru = self.gru
        self.gru = nn.GRU(2 * HIDDEN_SIZE, HIDDEN_SIZE, bidirectional=True, batch_first=True)

    def embed_sequences(self, sequences):
        words = [word for sequence in sequences for word in sequence]
        characters = pack_padded_sequence(
            super().embed_sequences(words), list(map(len, words)), True, False
        )
        word_vectors = torch.cat(tuple(self.character_gru(characters)[1]), dim=1)
        return pad_sequence(word_vectors.split(list(map(len, sequences))), batch_first=True)
