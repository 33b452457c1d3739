"""Runs overdub's side and the peers' side in turns, times jax.jit, and prints each time and ratio.

usage: compare.py OVERDUB_SIDE PEERS_SIDE [TURNS]
"""

import os
import statistics
import subprocess
import sys
import time

# Each is a workload, a peer, a side of overdub's, and the least ratio of the peer's time to overdub's.
TARGETS = [
    ("prospero, evaluate", "fidget", "overdub", 2),
    ("prospero, evaluate", "fidget", "overdub, AVX2", 1.2),
    ("prospero, compile", "fidget", "overdub", 1),
    ("fresh trees", "recursive", "overdub", 5),
    ("fresh trees", "exmex", "overdub", 15),
    ("30 nodes to running code", "jax.jit", "overdub", 1500),
    ("copy", "boxed tree", "overdub", 10),
]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def jax_latency(trees):
    """The median time from a new function to its first results, once jax has compiled a few."""
    import jax

    jax.config.update("jax_enable_x64", True)
    column = jax.numpy.linspace(1.0, 2.0, 64)

    def first_call(tree):
        function = eval(f"lambda a, b, c, d, e1: {tree}")
        start = time.perf_counter()
        jax.jit(function)(*[column] * 5).block_until_ready()
        return time.perf_counter() - start

    return statistics.median([first_call(tree) for tree in trees][3:])


def spelled(seconds):
    scale, unit = next(pair for pair in [(1e-3, "ms"), (1e-6, "µs"), (0, "ns")] if seconds >= pair[0])
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def main(ours, peers, turns="3"):
    if "OVERDUB_DATA" not in os.environ:
        print("skipped: prospero; set OVERDUB_DATA to the folder of prospero.vm")
    times, checks = {}, {}
    for program in [ours, peers] * int(turns):
        for workload, side, seconds, check in (line.split("\t") for line in output(program)):
            times[workload, side] = min(float(seconds), times.get((workload, side), float("inf")))
            first = checks.setdefault(workload, float(check))
            if abs(float(check) - first) > (1e-3 * first if workload == "fresh trees" else 0):
                sys.exit(f"{side} disagrees on {workload}: {check}, not {first}")
    times["30 nodes to running code", "jax.jit"] = jax_latency(output(ours, "--trees"))
    for (workload, side), seconds in sorted(times.items()):
        print(f"{workload:26}{side:24}{spelled(seconds):>10}")
    print()
    for workload, peer, side, target in TARGETS:
        if (workload, side) in times:
            ratio = times[workload, peer] / times[workload, side]
            verdict = "meets" if ratio >= target else "MISSES"
            print(f"{workload:26}{side:15}{ratio:7.1f}x {peer}, which {verdict} the target of {target}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
