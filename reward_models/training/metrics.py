"""How good a progress curve is."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import mannwhitneyu, spearmanr

from robot_rl.core.types import Array


def voc(progress: Array) -> float:
    """Value-order correlation, by which VLAC judges a progress curve of shape (frames,).

        VOC = corr(rank(progress_t), t)

    This is Spearman's correlation with time: 1 if progress always rises, and -1 if it always falls. A flat
    curve has 0.
    """
    return float(spearmanr(progress, np.arange(len(progress))).statistic) if np.ptp(progress) else 0.0


def voc_f1(forward: float, backward: float) -> float:
    """Their harmonic mean, or 0 unless both are positive."""
    return 2 * forward * backward / (forward + backward) if min(forward, backward) > 0 else 0.0


def precision_and_recall(said: Array, labels: Array) -> tuple[float | None, float | None]:
    """Over the frames whose label is not NaN. None where there is nothing to divide by."""
    said = said & ~np.isnan(labels)
    hits, claims, wanted = (int(flags.sum()) for flags in (said & (labels == 1), said, labels == 1))
    return hits / claims if claims else None, hits / wanted if wanted else None


def auroc(successes: Sequence[float], failures: Sequence[float]) -> float | None:
    """The chance that a success scores above a failure."""
    if not (successes and failures):
        return None
    return float(mannwhitneyu(successes, failures).statistic / (len(successes) * len(failures)))
