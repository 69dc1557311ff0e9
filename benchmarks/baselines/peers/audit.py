"""The peer of `audit`, in datasketch and scikit-learn."""

import re

from benchmarks.baselines.peers import LABEL_COLUMN, read_posts


def find_minhash_pairs(authors):
    """Return index pairs of `authors`, a list of posts each, that share many word trigrams."""
    from datasketch import MinHash, MinHashLSH

    def iter_trigrams(posts):
        for post in posts:
            words = re.sub(rb"http\S+|@\w+", b"", post.encode().lower()).split()
            yield from map(b" ".join, zip(words, words[1:], words[2:], strict=False))

    index, pairs = MinHashLSH(threshold=0.25), []
    for row, sketch in enumerate(
        MinHash.generator(list(iter_trigrams(posts)) for posts in authors)
    ):
        pairs += [(other_row, row) for other_row in index.query(sketch)]
        index.insert(row, sketch)
    return pairs


def audit_corpus(input_path):
    """Print text overlap, duplicate posts, label counts and nearest-neighbour accuracy."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neighbors import NearestNeighbors

    posts = read_posts(input_path)
    authors = posts.groupby("author").agg({"text": list, LABEL_COLUMN: "first"})
    print(len(find_minhash_pairs(authors["text"])), posts["text"].duplicated().sum())
    x = TfidfVectorizer(binary=True, min_df=2).fit_transform(authors["text"].map(" ".join))
    nearest_indices = NearestNeighbors(n_neighbors=1, metric="cosine").fit(x).kneighbors()[1][:, 0]
    labels = authors[LABEL_COLUMN].to_numpy()
    print(authors[LABEL_COLUMN].value_counts(), (labels[nearest_indices] == labels).mean())
