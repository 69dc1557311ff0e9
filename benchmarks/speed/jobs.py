"""Jobs of the speed benchmark, each as a CLI command, a Python statement and a peer command.

They run in a directory of synthetic inputs. `{out}` is the output path of the run, and `{model}`
is the model from `training_job`, trained by the CLI or, for a peer, by that peer.
"""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    """A timed operation on each of `author_counts`, with `post_count` posts per author."""

    name: str
    cli: str
    python: str
    peer: str
    author_counts: tuple[int, ...]
    post_count: int
    training_job: str | None = None


def iter_method_jobs(method, peer, author_counts, post_count, **settings):
    """Yield the train job and the predict job of `method`."""
    options = (f"--set '{key}={json.dumps(value)}'" for key, value in settings.items())
    keywords = "".join(f", {key}={value!r}" for key, value in settings.items())
    yield Job(
        f"train {method}",
        f"train train.csv --method {method} --out {{out}} {' '.join(options)}",
        f"traitlens.train('train.csv', '{method}'{keywords}).save('{{out}}')",
        f"train {peer} train.csv {{out}}",
        author_counts,
        post_count,
    )
    yield Job(
        f"predict {method}",
        "predict new.csv --model {model} --out {out}.csv",
        "traitlens.predict('new.csv', '{model}', out='{out}.csv')",
        "predict {model} new.csv {out}.csv",
        author_counts,
        post_count,
        f"train {method}",
    )


JOBS = {
    job.name: job
    for job in (
        *iter_method_jobs("auto", "pretrained.Ensemble", (300,), 4),
        *iter_method_jobs("ngram", "linear.Recipe", (1000, 10_000), 10),
        *iter_method_jobs("rl-profiler", "pretrained.AllPosts", (10,), 20),
        # The peer fits once.
        *iter_method_jobs(
            "c2w2s4pt", "recurrent.CharacterToWordGRU", (1000,), 4, epochs=3, cross_validate=False
        ),
        *iter_method_jobs("caps", "tagged.Caps", (300,), 10),
        *iter_method_jobs("naive-bayes", "linear.NaiveBayes", (10_000,), 10),
        Job(
            "evaluate",
            "evaluate train.csv --method ngram",
            "print(traitlens.evaluate('train.csv', 'ngram').results)",
            "linear.evaluate_recipe train.csv",
            (1000, 10_000),
            4,
        ),
        Job(
            "audit",
            "audit train.csv",
            "traitlens.audit('train.csv').leakage",
            "audit.audit_corpus train.csv",
            (10_000,),
            10,
        ),
        Job(
            "select",
            "select new.csv --target extraversion --out {out}.csv",
            "traitlens.select('new.csv', targets=['extraversion']).to_polars()"
            ".write_csv('{out}.csv')",
            "pretrained.select_posts new.csv {out}.csv",
            (300,),
            10,
        ),
        Job(
            "style",
            "style train.csv --out {out}.csv",
            "traitlens.style('train.csv', out='{out}.csv')",
            "tagged.write_style_table train.csv {out}.csv",
            (300,),
            10,
        ),
    )
}
