"""`compare.py [--turns N] [KERNEL..]` runs every contender on one thread and on two, and prints Markdown tables."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

# Each peer, with the overdub that keeps the same promises about rounding.
LIKE = {"rustc": "overdub", "ndarray": "overdub", "Numba": "overdub fast", "JAX": "overdub fast"}
# The arrays of 32 MiB that each moves. A copy moves two.
STREAMS = {"multiply_add": 4, "squared_distance": 2, "jacobi": 2}
COMPUTE_BOUND = ["exp_cos", "black_scholes", "arc_distance", "convolution", "pairwise", "mandelbrot"]
CASES = [(ty, size, threads) for threads in (1, 2) for size in ("cache", "memory") for ty in ("f32", "f64")]


def build():
    command = ["cargo", "rustc", "--release", "--package=overdub-suite", "--bench", "arrays", "--message-format=json-render-diagnostics"]
    output = subprocess.run([*command, "--", "-C", "target-cpu=native"], check=True, stdout=subprocess.PIPE).stdout
    return [message["executable"] for message in map(json.loads, output.splitlines()) if message.get("executable")][-1]


def measure(turns, kernels):
    """The best time of each contender in each case. They alternate, so that a slow spell doesn't fall on one of them."""
    best, rust, cores = defaultdict(dict), build(), sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("the benchmark needs two cores")
    with tempfile.TemporaryDirectory(dir="target/bench") as folder:
        for turn, threads in ((turn, threads) for turn in range(turns) for threads in (1, 2)):
            os.sched_setaffinity(0, cores[-threads:])
            export = ["--export", folder] if (turn, threads) == (0, 1) else []
            python = [sys.executable, Path(__file__).with_name("python_peers.py"), str(threads), folder]
            for command in ([rust, str(threads), *export], python):
                output = subprocess.run([*command, *kernels], check=True, stdout=subprocess.PIPE, text=True).stdout
                for *case, contender, nanoseconds in (line.split("\t") for line in output.splitlines()):
                    times = best[*case, threads]
                    times[contender] = min(times.get(contender, math.inf), float(nanoseconds))
    # A peer that is slower on two threads than on one would be run on one.
    for (*case, threads), times in best.items():
        for peer in LIKE.keys() & times.keys():
            times[peer] = min(times[peer], best[*case, 1][peer])
    return best


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |")


def report(best):
    kernels = list(dict.fromkeys(case[0] for case in best if case[0] not in ("small", "copy")))
    columns = [f"{ty}, {size}, {threads}" for ty, size, threads in CASES]
    names = ["overdub", "overdub fast", *LIKE]
    rows = ([f"{k}, {column}"] + [f"{best[k, *case][name] / 1e3:.2f}" for name in names] for k in kernels for case, column in zip(CASES, columns))
    table(["Microseconds", *names], rows)

    def closest(kernel, case):
        return min((best[kernel, *case][peer] / best[kernel, *case][ours], peer) for peer, ours in LIKE.items())

    judged = [kernel for kernel in kernels if kernel != "batched_matmul"]
    rows = [[kernel] + ["{:.2f} {}".format(*closest(kernel, case)) for case in CASES] for kernel in kernels]
    if judged:
        means = [statistics.geometric_mean(closest(kernel, case)[0] for kernel in judged) for case in CASES]
        rows.append([f"Geometric mean, {statistics.geometric_mean(means):.2f} in all"] + [f"{mean:.2f}" for mean in means])
    table(["Speed-up over the closest peer", *columns], rows)

    def time(kernel, case):
        return best[kernel, *case]["overdub"]

    large = [(case, column) for case, column in zip(CASES, columns) if case[1] == "memory"]
    if "multiply_add" in kernels:
        share = lambda kernel, case: STREAMS[kernel] / 2 * best["copy", *case]["rustc"] / time(kernel, case)
        rows = ([kernel] + [f"{share(kernel, case):.0%}" for case, _ in large] for kernel in kernels if kernel in STREAMS)
        table(["Share of a copy's bandwidth"] + [column for _, column in large], rows)
    if {"convolution", "padded_convolution"} <= set(kernels):
        table(["Padding", *columns], [["Time"] + [f"{time('padded_convolution', case) / time('convolution', case):.2f}x" for case in CASES]])
    gain = lambda kernel, ty: f"{time(kernel, (ty, 'memory', 1)) / time(kernel, (ty, 'memory', 2)):.2f}x"
    table(["Two threads", "f32", "f64"], ([k, gain(k, "f32"), gain(k, "f64")] for k in kernels if k in COMPUTE_BOUND))
    names = ["built and evaluated", "evaluated again", "ndarray"]
    table(["16 elements, ns", *names], ([case[1]] + [f"{times[name]:.0f}" for name in names] for case, times in best.items() if case[0] == "small"))


parser = argparse.ArgumentParser()
parser.add_argument("--turns", type=int, default=2)
parser.add_argument("kernels", nargs="*")
arguments = parser.parse_args()
report(measure(arguments.turns, arguments.kernels))
