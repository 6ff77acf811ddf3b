"""Laws of noise, each with mean 0 and variance 1."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from ..arrays import Floats

Draw: TypeAlias = Callable[[np.random.Generator, tuple[int, int]], Floats]
Noise: TypeAlias = Literal["gaussian", "uniform", "laplace", "student", "exponential", "binary"] | Draw

LAWS: dict[str, Draw] = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "student": lambda rng, shape: rng.standard_t(5, shape) * 0.6**0.5,
    "exponential": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "binary": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
}


def noise_law(noise: Noise) -> Draw:
    """The function that draws `noise`."""
    if callable(noise):
        return noise
    if noise not in LAWS:
        raise ValueError(
            f"`noise` is one of {', '.join(LAWS)}, or a function of (rng, shape); got {noise!r}."
        )
    return LAWS[noise]
