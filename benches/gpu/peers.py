#!/usr/bin/env python3
"""Times torch.compile and jax.jit on the kernels of gpu-check, whose timings.tsv lies beside this. It checks their results."""

import os
import statistics
import sys
import time
from pathlib import Path

import numpy

ROUNDS, RUNS = 15, 10


def kernels(xp, softmax):
    def normal_cdf(x):
        t = 1 / (1 + 0.2316419 * xp.abs(x))
        series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        tail = series * xp.exp(-0.5 * x * x) * 0.39894228
        return xp.where(x >= 0, 1 - tail, tail)

    def black_scholes(spot, strike, years):
        spread = 0.25 * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + 0.08125 * years) / spread
        return spot * normal_cdf(d1) - strike * xp.exp(-0.05 * years) * normal_cdf(d1 - spread)

    return {
        "saxpy": lambda x, y, z: x * 1.5 + y,
        "black_scholes": black_scholes,
        "softmax": lambda x, y, z: softmax(x),
        "sum": lambda x, y, z: x.sum(),
        "stencil": lambda x, y, z: 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]),
    }


def with_jax(inputs):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    compiled = {name: jax.jit(kernel) for name, kernel in kernels(jax.numpy, jax.nn.softmax).items()}
    return jax.devices()[0].device_kind, compiled, [jax.device_put(own) for own in inputs], jax.block_until_ready


def with_torch(inputs):
    import torch

    plain = kernels(torch, lambda x: torch.softmax(x, 1))
    compiled = {name: torch.compile(own, mode="max-autotune-no-cudagraphs", dynamic=False) for name, own in plain.items()}
    resident = [torch.from_numpy(own).cuda() for own in inputs]
    return torch.cuda.get_device_name(), compiled, resident, lambda _: torch.cuda.synchronize()


def seconds(kernel, inputs, wait):
    def one_round():
        start = time.perf_counter()
        for _ in range(RUNS):
            result = kernel(*inputs)
        wait(result)
        return (time.perf_counter() - start) / RUNS

    one_round()
    return statistics.median(one_round() for _ in range(ROUNDS))


def main():
    table = Path(__file__).with_name("timings.tsv")
    if not table.exists():
        sys.exit(f"{table} is missing: run gpu-check first")
    (device, *shape), *rows = [line.split("\t") for line in table.read_text().splitlines()]
    places = numpy.arange(int(shape[0]) * int(shape[1])).reshape(int(shape[0]), -1)
    inputs = [(places * (7 + 6 * which) % 1009).astype("float32") / 1009 + 0.5 for which in range(3)]
    missing = []
    for peer, prepare in [("jax.jit", with_jax), ("torch.compile", with_torch)]:
        try:
            own_device, compiled, resident, wait = prepare(inputs)
        except ImportError as error:
            missing.append(f"{peer} was not timed: {error}")
            continue
        print(f"{peer} on {own_device}, against overdub on {device}")
        for name, ours, mean in rows:
            theirs = seconds(compiled[name], resident, wait)
            if abs(float(compiled[name](*resident).mean()) / float(mean) - 1) > 1e-3:
                sys.exit(f"{peer} and overdub disagree on {name}")
            print(f"  {name:<14} {theirs * 1e6:9.1f} µs; overdub is {theirs / float(ours):.2f}x as fast")
    sys.exit("\n".join(missing) or None)


if __name__ == "__main__":
    main()
