"""Polak-Ribière conjugate gradient (CommonFinder, Algorithm 2); rows are independent problems."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .coordinates import Floats, dot

# Points (batch, n) to values (batch,), or to gradients (batch, n).
Function = Callable[[Floats], Floats]

_SUFFICIENT_DECREASE = 1e-4
_MAX_BACKTRACKS = 8
_EPSILON = 1e-20


class SearchState(NamedTuple):
    """The current point, and the gradient and direction of the previous iteration."""

    point: Floats
    gradient: Floats
    direction: Floats


def start_search(point: Floats) -> SearchState:
    return SearchState(point, np.zeros_like(point), np.zeros_like(point))


def minimise_loss(loss: Function, gradient: Function, point: Floats, iterations: int) -> Floats:
    state = start_search(point)
    for _ in range(iterations):
        state = step_search(loss, gradient, state)
    return state.point


def step_search(loss: Function, gradient: Function, state: SearchState) -> SearchState:
    """Run one iteration. It never increases `loss`, even if `loss` changed since the last call."""
    slope = gradient(state.point)
    # Eq. 14: beta = max(0, g (g - g') / g' g').
    old_norm = dot(state.gradient, state.gradient)
    old_norm = np.where(old_norm > _EPSILON, old_norm, 1)
    beta = np.maximum(dot(slope, slope - state.gradient), 0) / old_norm
    direction = beta[:, None] * state.direction - slope
    direction = np.where((dot(direction, slope) < 0)[:, None], direction, -slope)
    step = _find_step_size(loss, gradient, state.point, direction, dot(direction, slope))
    return SearchState(state.point + step[:, None] * direction, slope, direction)


def _find_step_size(
    loss: Function, gradient: Function, point: Floats, direction: Floats, derivative: Floats
) -> Floats:
    """Take a secant step (exact on a quadratic), and backtrack until Armijo's condition holds."""
    probe = 1 / np.maximum(np.sqrt(dot(direction, direction)), 1)
    curvature = dot(gradient(point + probe[:, None] * direction), direction) - derivative
    step = probe * -derivative / np.maximum(curvature, _EPSILON - derivative / 16)
    value = loss(point)
    # Skip a step whose decrease is within the rounding error of the loss: backtracking cannot help.
    step = np.where(step * -derivative > 4 * np.spacing(np.abs(value)), step, 0)
    for _ in range(_MAX_BACKTRACKS):
        armijo_bound = value + _SUFFICIENT_DECREASE * step * derivative
        accepted = loss(point + step[:, None] * direction) <= armijo_bound
        if accepted.all():
            break
        step = np.where(accepted, step, step / 3)
    return np.asarray(np.where(accepted, step, 0))
