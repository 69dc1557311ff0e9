"""The corpus sizes up to which `auto` fits each member, by `effort`."""

from dataclasses import dataclass

# With more text per author, n-grams carry most of the signal, and a base-size network is too slow.
_MAX_SMALL_STUDY_CHARACTERS_PER_AUTHOR = 4000


@dataclass(frozen=True, slots=True)
class EffortLimits:
    """The largest corpus on which each expensive member is fitted.

    The limits are sizes rather than times, so that the model does not depend on the machine.

    Attributes:
        max_embedded_characters: For embeddings from a small encoder.
        max_small_study_characters: For the base-size encoder and the judge prior, in English.
        max_prior_authors: For the judge prior on more text, of which it reads only a sample.
        max_judged_authors: For RL-Profiler.
        judges_traits: Whether the prior also scores the Big Five, at which it is weaker.
    """

    max_embedded_characters: float
    max_small_study_characters: float
    max_prior_authors: int
    max_judged_authors: int
    judges_traits: bool = False

    def is_small_study(self, character_count: float, author_count: int) -> bool:
        """Return whether an English corpus of this size gets the base-size encoder."""
        return character_count <= min(
            self.max_small_study_characters, _MAX_SMALL_STUDY_CHARACTERS_PER_AUTHOR * author_count
        )

    def allows_prior(self, character_count: float, author_count: int) -> bool:
        """Return whether an English corpus of this size gets the judge prior."""
        return (
            character_count <= self.max_small_study_characters
            or author_count <= self.max_prior_authors
        )


EFFORTS = {
    "low": EffortLimits(0, 0, 0, 0),
    "medium": EffortLimits(10_000_000, 2_000_000, 1000, 0),
    "high": EffortLimits(100_000_000, 10_000_000, 5000, 500, judges_traits=True),
}
