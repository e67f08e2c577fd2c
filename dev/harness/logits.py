"""Comparing what two contexts predict."""

import numpy as np
from numpy.typing import NDArray


def divergence(expected: NDArray[np.float32], actual: NDArray[np.float32]) -> float:
    """KL divergence between the distributions of two rows of logits."""
    log_p, log_q = (
        row - np.logaddexp.reduce(row) for row in (expected.astype(float), actual.astype(float))
    )
    return float(np.sum(np.exp(log_p) * (log_p - log_q), where=np.isfinite(log_p)))
