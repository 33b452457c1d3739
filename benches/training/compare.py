"""Times a training step beside `jax.jit(jax.value_and_grad)`, and checks that both reach one loss.

Each measurement has a process of its own. For jax, the first result is timed after importing it and starting its back end.
"""

import math
import os
import subprocess
import sys
import time

# The size of a batch, and then the width of each layer.
NETWORKS = [(32, 8, 16, 16, 4), (64, 32, 64, 64, 10), (128, 784, 128, 10)]
TURNS = 2


def measure_jax(batch, *widths):
    import jax
    import jax.numpy as jnp
    import numpy as np

    def filled(shape, scale):
        places = np.arange(math.prod(shape)).reshape(shape)
        return jax.device_put(((places * 7919 % 1009 / 1009 - 0.5) * scale).astype(np.float32))

    def loss(layers, x, labels):
        for depth, (weights, bias) in enumerate(layers):
            x = (jnp.tanh(x) if depth else x) @ weights + bias
        shifted = x - jax.lax.stop_gradient(x.max(1, keepdims=True))
        return (jnp.log(jnp.exp(shifted).sum(1)) - (shifted * labels).sum(1)).mean()

    def step(layers, x, labels):
        value, slopes = jax.value_and_grad(loss)(layers, x, labels)
        return value, jax.tree.map(lambda own, slope: own - slope * 0.01, layers, slopes)

    layers = [(filled(pair, 2 / math.sqrt(pair[0])), filled(pair[1:], 0.1)) for pair in zip(widths, widths[1:])]
    x = filled((batch, widths[0]), 2)
    labels = jax.device_put(np.eye(widths[-1], dtype=np.float32)[np.arange(batch) % widths[-1]])
    jax.jit(lambda x: x + 1)(x).block_until_ready()

    def advance(function, count):
        nonlocal layers
        start = time.perf_counter()
        for _ in range(count):
            value, layers = function(layers, x, labels)
        return float(value), (time.perf_counter() - start) / count

    plain = jax.jit(step)
    _, first = advance(plain, 1)
    third, _ = advance(plain, 2)
    best = math.inf
    for function in (plain, jax.jit(step, donate_argnums=0)):
        advance(function, 1)
        start = time.perf_counter()
        while time.perf_counter() - start < 0.4:
            best = min(best, advance(function, 20)[1])
    print(first, best, third)


def measure(command, sizes, cores):
    def once():
        pin = lambda: os.sched_setaffinity(0, cores)
        output = subprocess.run([*command, *map(str, sizes)], check=True, stdout=subprocess.PIPE, preexec_fn=pin)
        return map(float, output.stdout.split())

    return [min(column) for column in zip(*(once() for _ in range(TURNS)))]


def compare(executable):
    cores = sorted(os.sched_getaffinity(0))
    print("| Layers | Batch | Cores | Step, µs | jax | Ratio | First result, ms | jax | Ratio |\n" + "|---" * 9 + "|")
    for sizes in NETWORKS:
        for count in sorted({1, len(cores)}):
            first, step, loss = measure([executable], sizes, cores[:count])
            jax_first, jax_step, jax_loss = measure([sys.executable, __file__, "--jax"], sizes, cores[:count])
            if not math.isclose(loss, jax_loss, rel_tol=1e-4):
                sys.exit(f"the losses of {sizes} differ: {loss} and {jax_loss}")
            layers = "-".join(map(str, sizes[1:]))
            print(f"| {layers} | {sizes[0]} | {count} | {step * 1e6:.1f} | {jax_step * 1e6:.1f} | {jax_step / step:.2f} ", end="")
            print(f"| {first * 1e3:.1f} | {jax_first * 1e3:.0f} | {jax_first / first:.1f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--jax":
        measure_jax(*map(int, sys.argv[2:]))
    else:
        compare(sys.argv[1])
