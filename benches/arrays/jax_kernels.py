"""The kernels as array code for `jax.jit`. Each name has one or more spellings."""

import functools

import jax
import jax.numpy as jnp
from numba_kernels import HORNER

KERNELS = {}


def kernel(function):
    KERNELS.setdefault(function.__name__.split("__")[0], []).append(function)
    return function


@kernel
def multiply_add(x, y, z):
    return 1.5 * x + 2.5 * y * z - 0.5


@kernel
def horner(x):
    return functools.reduce(lambda total, term: total * x + term, HORNER)


@kernel
def exp_cos(x):
    return jnp.exp(-x * x) * jnp.cos(3 * x)


@kernel
def squared_distance(x, y):
    return jnp.sum((x - y) ** 2)


@kernel
def black_scholes(spot, strike, years):
    def cdf(x):
        t = 1 / (1 + 0.2316419 * jnp.abs(x))
        series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        tail = series * jnp.exp(-0.5 * x * x) * 0.39894228
        return jnp.where(x >= 0, 1 - tail, tail)

    spread = 0.25 * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (0.05 + 0.5 * 0.25**2) * years) / spread
    return spot * cdf(d1) - strike * jnp.exp(-0.05 * years) * cdf(d1 - spread)


@kernel
def arc_distance(lat_1, lon_1, lat_2, lon_2):
    h = jnp.sin((lat_2 - lat_1) * 0.5) ** 2 + jnp.cos(lat_1) * jnp.cos(lat_2) * jnp.sin((lon_2 - lon_1) * 0.5) ** 2
    return 2 * jnp.arctan2(jnp.sqrt(h), jnp.sqrt(1 - h))


@kernel
def gelu(x):
    return 0.5 * x * (1 + jnp.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


@kernel
def softmax(x):
    return jax.nn.softmax(x, axis=1)


@kernel
def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / jnp.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5) * gain + bias


@kernel
def jacobi(a):
    return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1])


@kernel
def convolution(image, weights):
    """Shifted slices are many times as fast as `lax.conv` on one channel."""
    height, width = image.shape[0] - 6, image.shape[1] - 6
    return sum(image[p : p + height, q : q + width] * weights[p, q] for p in range(7) for q in range(7))


@kernel
def padded_convolution(image, weights):
    return convolution(jax.lax.optimization_barrier(jnp.pad(image, 3)), weights)


@kernel
def padded_convolution__fused(image, weights):
    return convolution(jnp.pad(image, 3), weights)


@kernel
def transposed_log(x):
    return jnp.sum(x * jnp.log(x.T))


@kernel
def pairwise(x):
    return jnp.sqrt(((x[:, None] - x[None]) ** 2).sum(axis=2))


@kernel
def pairwise__unrolled(x):
    columns = jax.lax.optimization_barrier(x.T)
    return jnp.sqrt(sum((column[:, None] - column[None]) ** 2 for column in columns))


@kernel
def mandelbrot(im, re):
    """Every point takes all the steps, a row at a time so that it stays in cache."""

    def row(im):
        def step(_, state):
            x, y, steps = state
            is_inside = x * x + y * y <= 4
            return jnp.where(is_inside, x * x - y * y + re, x), jnp.where(is_inside, 2 * x * y + im, y), steps + is_inside

        return jax.lax.fori_loop(0, 100, step, (jnp.zeros_like(re),) * 3)[2]

    return jax.lax.map(row, im)


@kernel
def batched_matmul(a, b):
    return a @ b
