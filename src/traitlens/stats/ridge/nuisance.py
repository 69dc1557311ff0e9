"""Feature directions that are projected out of ridge weights."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import fdtrc
from threadpoolctl import threadpool_limits

from traitlens._utils.arrays import Floats
from traitlens.core.targets import TargetLabels
from traitlens.stats.ridge.sparse import SparseRows, multiply_matrix

# The first test uses the labels of all folds. Under noise it passes for at most 0.2% of targets,
# which bounds the bias of the held-out scores.
_SIGNAL_P_VALUE, _SIGNAL_VARIANCE = 0.002, 0.03
_RELATED_P_VALUE, _RELATED_VARIANCE = 0.05, 0.01
_TERMS_PER_BLOCK = 8192  # Bounds the memory of `project_out`.


@dataclass(frozen=True, slots=True)
class NuisanceBasis:
    """Orthonormal directions on which a model's scores should not depend.

    Attributes:
        vectors: Shape (terms, directions).
        coordinates: The training authors' coordinates, shape (authors, directions).
        required_count: The number of leading directions that are projected out for every target.
    """

    vectors: Floats
    coordinates: Floats
    required_count: int

    @classmethod
    def from_directions(cls, x: SparseRows, required: Floats, optional: Floats) -> NuisanceBasis:
        """Orthonormalise `required`, then `optional`. Both have shape (terms, directions)."""
        directions = np.hstack([required, optional], dtype=np.float32)
        with threadpool_limits(1, "blas"):
            gram = (directions.T @ directions).astype(float)
            # The jitter maps a negligible or linearly dependent direction to about zero.
            factor = cholesky(gram + np.diag(1e-4 * np.diag(gram) + 1e-9))
            vectors = directions @ np.linalg.inv(factor).astype(np.float32)
        return cls(vectors, multiply_matrix(x, vectors), required.shape[1])

    def count_directions(self, labels: TargetLabels) -> int:
        """Return how many leading directions to project out for the target of `labels`.

        If the optional directions predict the label, projecting them out would remove its signal.
        The count then stops at the longest prefix of them that is unrelated to the label.
        """
        x = self.coordinates[labels.is_labeled, self.required_count :].astype(float)
        y = labels.columns[labels.is_labeled]
        x, y = x - x.mean(axis=0), y - y.mean(axis=0)
        count = min(x.shape[1], len(x) // 4) if y.any() else 0
        if count:
            p_values, variances = _test_prefixes(x[:, :count], y)
            if p_values[-1] < _SIGNAL_P_VALUE and variances[-1] > _SIGNAL_VARIANCE:
                is_related = (p_values < _RELATED_P_VALUE) & (variances > _RELATED_VARIANCE)
                count = int(np.flatnonzero(~is_related).max(initial=-1)) + 1
        return self.required_count + count


def _test_prefixes(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Regress centred `y` on each prefix of the columns of centred `x`.

    Return the p-values of the F statistics and the adjusted R², each of shape (columns,).
    """
    gram = x.T @ x
    # The jitter gives a zero or linearly dependent column no explained variance.
    factor = cholesky(gram + np.diag(1e-10 * np.diag(gram) + 1e-30), lower=True)
    explained = (solve_triangular(factor, x.T @ y, lower=True) ** 2).sum(axis=1).cumsum()
    unexplained = (1 - explained / (y**2).sum()).clip(min=1e-12)
    model_df = np.arange(1, x.shape[1] + 1)
    residual_df = len(x) - model_df - 1
    f_statistics = (1 / unexplained - 1) * residual_df / model_df
    p_values = fdtrc(model_df * y.shape[1], residual_df * y.shape[1], f_statistics)
    return p_values, 1 - unexplained * (len(x) - 1) / residual_df


def project_out(weights: Floats, vectors: Floats) -> None:
    """Make the columns of `weights` orthogonal to the orthonormal `vectors`, in place."""
    # Idle BLAS threads busy-wait, which multiplies the CPU time on a loaded machine.
    with threadpool_limits(1, "blas"):
        coordinates = vectors.T @ weights
        for start in range(0, len(weights), _TERMS_PER_BLOCK):
            block = slice(start, start + _TERMS_PER_BLOCK)
            weights[block] -= vectors[block] @ coordinates
