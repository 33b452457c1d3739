"""`python_peers.py THREADS FOLDER [KERNEL..]` checks and times Numba and JAX on the cases in a folder.

It prints the lines that the Rust benchmark does. Python costs a peer nothing: Numba's kernels are repeated by a compiled
loop, and JAX has the time of a call that does nothing taken off.
"""

import functools
import json
import math
import os
import sys
import time
from pathlib import Path

THREADS, FOLDER, WANTED = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
os.environ["XLA_FLAGS"] = f"--xla_cpu_multi_thread_eigen={THREADS > 1} --xla_cpu_prefer_vector_width=512".lower()
os.environ.update(NUMBA_NUM_THREADS=str(THREADS), OPENBLAS_NUM_THREADS="1")

import jax
import jax_kernels
import numba
import numba_kernels
import numpy as np

jax.config.update("jax_enable_x64", True)
if THREADS == 1:
    jax.config.update("jax_cpu_enable_async_dispatch", False)
numba_kernels_for = functools.cache(numba_kernels.define)


def best_time(repeat):
    best, batch, runs, turn = math.inf, 1, 0, time.perf_counter()
    while runs < 3 or time.perf_counter() - turn < 0.03:
        start = time.perf_counter()
        repeat(batch)
        elapsed = time.perf_counter() - start
        best, runs = min(best, elapsed / batch), runs + 1
        batch *= 2 if elapsed < 500e-6 else 1
    return best * 1e9


def check(name, kernel, actual, expected):
    """With the tolerances of `agree` in cases.rs."""
    tolerance = 1e-10 if expected.itemsize == 8 else 2e-2 if expected.size == 1 else 1e-4
    right = np.abs(np.asarray(actual).reshape(expected.shape) - expected) <= tolerance * np.abs(expected).max()
    if right.mean() < (0.99 if kernel == "mandelbrot" else 1):
        sys.exit(f"{name} disagrees on {kernel} in {expected.dtype}")


@functools.cache
def repeated(compiled):
    @numba.njit
    def repeat(times, out, inputs):
        for _ in range(times):
            compiled(out, *inputs)

    return repeat


def numba_time(kernel, compiled, inputs, expected):
    out = np.full(expected.shape or 1, np.nan, expected.dtype)
    repeated(compiled)(1, out, tuple(inputs))
    check("Numba", kernel, out, expected)
    return best_time(lambda times: repeated(compiled)(times, out, tuple(inputs)))


def jax_time(kernel, function, inputs, expected):
    inputs, out = jax.device_put(inputs), jax.numpy.zeros_like(expected)

    def timed(body):
        compiled = jax.jit(body, donate_argnums=0, keep_unused=True)

        def repeat(times):
            nonlocal out
            for _ in range(times):
                out = compiled(out, *inputs).block_until_ready()

        return best_time(repeat)

    whole = timed(lambda _, *inputs: function(*inputs))
    check("JAX", kernel, out, expected)
    # A difference of two noisy times can't be trusted far below either.
    return max(whole - timed(lambda out, *_: out), whole / 4)


for path in sorted(FOLDER.glob("*.json")):
    kernel, ty, size = path.stem.split("-")
    if WANTED and kernel not in WANTED:
        continue
    T, shapes = {"f32": np.float32, "f64": np.float64}[ty], json.loads(path.read_text())
    parts = np.split(np.fromfile(path.with_suffix(""), T), np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    *inputs, expected = [part.reshape(shape).copy() for part, shape in zip(parts, shapes)]
    times = {
        "Numba": min(numba_time(kernel, one, inputs, expected) for one in numba_kernels_for(T, THREADS > 1)[kernel]),
        "JAX": min(jax_time(kernel, one, inputs, expected) for one in jax_kernels.KERNELS[kernel]),
    }
    for name, nanoseconds in times.items():
        print(kernel, ty, size, name, f"{nanoseconds:.1f}", sep="\t", flush=True)
