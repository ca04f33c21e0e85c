"""The Gauss-Newton step of identification, with its intervals. Pure."""

import numpy as np
from scipy.stats import t

from robot_rl.core.types import Array
from robot_rl.robots.go2 import COLUMNS

_REWEIGHTINGS = 5


def gauss_newton(residual: Array, jacobian: Array, recorded: Array) -> tuple[Array, Array]:
    """The step δ that takes out the most of `residual`, and half the width of each 95% interval.

    `residual` is (stretches, ticks, channels), `jacobian` has the parameters before those, and `recorded`
    holds the states of the same ticks. Of each stretch s, only each channel's mean and first harmonic of the
    gait are used: r_s and J_s. A footfall that moves by a tick makes J_s noisy, which would shorten the step
    and the intervals alike, so its regression Z_s on the command serves as an instrument:

        δ = −H⁻¹ Σ_s Z_sᵀ W r_s,   H = Σ_s Z_sᵀ W J_s

    W is the inverse covariance of the channels' errors after the step, and is less for a stretch with a
    stumble. The intervals are from the scatter of the stretches' terms in δ: the sandwich estimate.
    """
    count, ticks, channels = residual.shape
    gait = recorded[..., COLUMNS["gait"]]
    waves = np.concatenate([np.ones_like(gait[..., :1]), 2**0.5 * gait], 2).transpose(0, 2, 1) / ticks
    commands = np.c_[np.ones(count), recorded[..., COLUMNS["command"]].mean(1)]
    errors, slopes = waves @ residual, waves @ jacobian
    instruments = np.einsum("st,ptwc->pswc", commands @ np.linalg.pinv(commands, 0.01), slopes, optimize=True)
    step = np.zeros(len(jacobian))
    for _ in range(_REWEIGHTINGS):
        left = residual + np.tensordot(step, jacobian, 1)
        sizes = np.square(left).mean((1, 2), keepdims=True)
        trust = 1 / np.maximum(1, sizes / (2 * np.median(sizes)))
        covariance = np.einsum("stc,std->cd", trust * left, left, optimize=True) / (count * ticks)
        floor = 0.01 * covariance.diagonal().mean() * np.eye(channels)
        weighted = trust * instruments @ np.linalg.inv(covariance + floor)
        # The unit matrix holds still what the record says nothing of, such as the friction of a dry floor.
        curvature = np.einsum("pswc,qswc->pq", weighted, slopes, optimize=True) + np.eye(len(step))
        step = -np.linalg.solve(curvature, np.einsum("pswc,swc->p", weighted, errors))
    if count <= commands.shape[1]:
        return step, np.ones_like(step)
    terms = np.linalg.solve(curvature, np.einsum("pswc,swc->ps", weighted, waves @ left))
    return step, t.ppf(0.975, count - commands.shape[1]) * np.linalg.norm(terms, axis=1)
