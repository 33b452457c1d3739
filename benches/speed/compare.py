"""Runs the `speed` benchmark for two rustc targets and the same job in JAX, and prints Markdown tables."""

import json
import math
import os
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

FOLDER = Path("target/bench")
# The contenders alternate this many times, so that a slow spell of the machine doesn't fall on one of them.
TURNS = 3


def build(name, *flags):
    """Only the benchmark itself gets the flags. It holds all the native code that is timed."""
    command = ["cargo", "rustc", "--release", "--package=overdub-suite", "--bench", "speed", "--message-format=json-render-diagnostics"]
    output = subprocess.run([*command, "--", *flags], check=True, stdout=subprocess.PIPE).stdout
    messages = map(json.loads, output.splitlines())
    return shutil.copy([message["executable"] for message in messages if message.get("executable")][-1], FOLDER / name)


def record(best, command, rustc_name):
    for line in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
        kernel, contender, nanoseconds = line.split("\t")
        contender = rustc_name if contender == "rustc" else contender
        best[kernel][contender] = min(best[kernel].get(contender, math.inf), float(nanoseconds))


def time_jax(data):
    """The best of several spellings of the model, with the output donated. JAX does no warnings at all."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"
    import jax
    import jax.numpy as jnp
    import numpy as np

    jax.config.update("jax_enable_x64", True)

    def cdf(x):
        t = 1 / (1 + 0.2316419 * jnp.abs(x))
        series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        tail = series * jnp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
        return jnp.where(x >= 0, 1 - tail, tail)

    def both_arms(spot, discounted, d1, d2, is_call):
        return jnp.where(is_call, spot * cdf(d1) - discounted * cdf(d2), discounted * cdf(-d2) - spot * cdf(-d1))

    def merged_by_hand(spot, discounted, d1, d2, is_call):
        sign = jnp.where(is_call, 1.0, -1.0)
        return sign * (spot * cdf(sign * d1) - discounted * cdf(sign * d2))

    *numbers, is_call, expected = np.fromfile(data, "<f8").reshape(7, -1)
    columns = [jnp.asarray(column) for column in (*numbers, is_call != 0)]
    best = math.inf
    for payoff in (both_arms, merged_by_hand):

        def model(_output, spot, strike, rate, volatility, years, is_call, payoff=payoff):
            spread = volatility * jnp.sqrt(years)
            d1 = (jnp.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
            return payoff(spot, strike * jnp.exp(-rate * years), d1, d1 - spread, is_call)

        compiled, prices = jax.jit(model, donate_argnums=0, keep_unused=True), jnp.zeros(len(expected))
        for _ in range(40):
            start = time.perf_counter()
            prices = compiled(prices, *columns).block_until_ready()
            best = min(best, time.perf_counter() - start)
        np.testing.assert_allclose(prices, expected, rtol=0, atol=1e-10)
    return best * 1e9 / len(expected)


def table(best, kernels, peers):
    widths = [width for width in ("avx512", "avx2", "128", "off") if width in best[kernels[0]]]
    print("\n| ns per element (speed-up over " + ", ".join(peers) + ") | " + " | ".join(peers + widths) + " |")
    print("|---" * (1 + len(peers) + len(widths)) + "|")
    for kernel in kernels:
        times = best[kernel]
        ratios = {width: ", ".join(f"{times[peer] / times[width]:.1f}x" for peer in peers) for width in widths}
        ours = [f"{times[width]:.2f} ({ratios[width]})" for width in widths]
        print(f"| {kernel} | " + " | ".join([f"{times[peer]:.2f}" for peer in peers] + ours) + " |")


def ratios(best, title, baseline, contenders):
    """Prints each contender's time as a multiple of the baseline's, with their geometric mean."""
    print(f"\n| {title}, ns | " + " | ".join([baseline, *contenders]) + " |")
    print("|---" * (2 + len(contenders)) + "|")
    for kernel, times in best.items():
        cells = [f"{times[name]:.2f} ({times[name] / times[baseline]:.2f}x)" for name in contenders]
        print(f"| {kernel} | {times[baseline]:.2f} | " + " | ".join(cells) + " |")
    means = [statistics.geometric_mean(times[name] / times[baseline] for times in best.values()) for name in contenders]
    print("| Geometric mean | | " + " | ".join(f"{mean:.2f}x" for mean in means) + " |")


def main():
    default, native = build("speed-default"), build("speed-native", "-C", "target-cpu=native")
    # Equal loops differ by up to 40% with their place in a cache line, which would hide the cost of dispatch.
    aligned = build("speed-aligned", "-C", "llvm-args=-align-loops=64", "-C", "llvm-args=-align-all-functions=6")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    best, data = defaultdict(dict), FOLDER / "options.bin"
    others = {suite: defaultdict(dict) for suite in ("scalar", "calls", "chains", "logging", "contexts")}
    for _ in range(TURNS):
        record(best, [native, "options", data], "rustc native")
        best["options"]["jax.jit"] = min(best["options"].get("jax.jit", math.inf), time_jax(data))
        record(best, [default, "loops"], "rustc default")
        for suite, times in others.items():
            record(times, [aligned if suite == "contexts" else default, suite], "rustc")
    table(best, ["options"], ["rustc native", "jax.jit"])
    table(best, [kernel for kernel in best if kernel != "options"], ["rustc default"])
    ratios(others["scalar"], "Scalar code", "rustc", ["overdub"])
    ratios(others["calls"], "Calls", "rustc", ["overdub"])
    ratios(others["chains"], "Iterator chains", "for loop", ["chain", "rustc"])
    ratios(others["logging"], "Logging", "no logging", ["sliced"])
    sites = {kernel: others["contexts"].pop(kernel) for kernel in list(others["contexts"]) if "site" in kernel}
    ratios(others["contexts"], "No context", "unannotated", ["no context", "no context, names two"])
    ratios(others["contexts"], "Named contexts", "by hand", ["named context"])
    ratios(sites, "Unnamed contexts", "empty call", ["unnamed context"])


main()
