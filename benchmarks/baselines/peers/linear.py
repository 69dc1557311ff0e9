"""Peers in scikit-learn."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.baselines.peers import (
    average_by_author,
    join_by_author,
    read_posts,
)

NGRAM_OPTIONS = ({"analyzer": "char", "ngram_range": (3, 5)}, {"ngram_range": (1, 2)})


def create_vectorizer():
    """Return the tf-idf features of N-GrAM (Basile et al. 2017)."""
    return make_union(
        *(TfidfVectorizer(min_df=2, sublinear_tf=True, **options) for options in NGRAM_OPTIONS)
    )


class Recipe:
    def build_pipeline(self):
        from sklearn.svm import LinearSVC

        return make_pipeline(create_vectorizer(), LinearSVC())

    def fit(self, posts):
        authors = join_by_author(posts)
        self.model = self.build_pipeline().fit(authors["text"], authors["y"])

    def predict(self, posts):
        authors = join_by_author(posts)
        return pd.Series(self.model.decision_function(authors["text"]), authors.index)


class NaiveBayes:
    def fit(self, posts):
        from sklearn.naive_bayes import MultinomialNB

        vectorizer = CountVectorizer(token_pattern=r"[^\W\d_]+", min_df=2)
        self.model = make_pipeline(vectorizer, MultinomialNB()).fit(posts["text"], posts["y"])

    def predict(self, posts):
        return average_by_author(posts, np.diff(self.model.predict_log_proba(posts["text"]))[:, 0])


def evaluate_recipe(input_path):
    """Cross-validate `Recipe` on five parallel folds, and print a bootstrap interval."""
    from scipy.stats import bootstrap
    from sklearn.model_selection import cross_val_predict

    authors = join_by_author(read_posts(input_path))
    predictions = cross_val_predict(
        Recipe().build_pipeline(), authors["text"], authors["y"], cv=5, n_jobs=-1
    )
    is_correct = (predictions == authors["y"]).to_numpy(float)
    print(
        is_correct.mean(), bootstrap([is_correct], np.mean, n_resamples=1000, method="percentile")
    )
