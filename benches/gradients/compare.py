"""`compare.py EXECUTABLE` times value and gradient in overdub and in JAX, checks that they agree, and prints a table."""

import json
import os
import statistics
import subprocess
import sys
import time

CASES = ["rosenbrock", "log_sum_exp", "ode"]
MODES = ["exact", "fast"]
TURNS = 3
STEPS = 2_000


def time_jax(case, x):
    """The best of the usual ways to write the case. Starting JAX is not counted in the first result."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def ode(rates, form):
        def slope(u, v):
            return u * (rates[0] - rates[1] * v), v * (rates[2] * u - rates[3])

        def step(state, _):
            (u, v), h = state, 0.005
            a = slope(u, v)
            b = slope(u + 0.5 * h * a[0], v + 0.5 * h * a[1])
            c = slope(u + 0.5 * h * b[0], v + 0.5 * h * b[1])
            d = slope(u + h * c[0], v + h * c[1])
            return tuple(state[k] + h / 6 * (a[k] + 2 * b[k] + 2 * c[k] + d[k]) for k in (0, 1)), None

        return sum(jax.lax.scan(body[form](step), (1.0, 1.0), length=STEPS)[0])

    body = {"stored": lambda step: step, "recomputed": lambda step: jax.checkpoint(step, prevent_cse=False)}
    forms = {
        "rosenbrock": [lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)],
        "log_sum_exp": [jax.nn.logsumexp],
        "ode": [lambda x, form=form: ode(x, form) for form in body],
    }
    x = jnp.array(x)
    jax.jit(jax.grad(lambda x: jnp.sum(x * x)))(x).block_until_ready()
    firsts, batches = [], []
    for form in forms[case]:
        start = time.perf_counter()
        both = jax.jit(jax.value_and_grad(form))
        value, slopes = jax.block_until_ready(both(x))
        firsts.append(time.perf_counter() - start)
        end = time.perf_counter() + 0.2
        while (start := time.perf_counter()) < end:
            for _ in range(20):
                both(x)[1].block_until_ready()
            batches.append((time.perf_counter() - start) / 20)
    return {"first": min(firsts) * 1e6, "both": min(batches) * 1e6, "value": float(value), "slopes": slopes.tolist()}


def run(command, given=None):
    return json.loads(subprocess.run(command, input=given, check=True, stdout=subprocess.PIPE, text=True).stdout)


def compare(executable):
    runs, cores = {}, sorted(os.sched_getaffinity(0))
    for turn in range(TURNS):
        # JAX gets one core on some turns and all on others, and keeps its best.
        os.sched_setaffinity(0, cores if turn % 2 else cores[-1:])
        for case in CASES:
            ours = {mode: run([executable, case, mode]) for mode in MODES}
            theirs = run([sys.executable, __file__, "--jax", case], json.dumps(ours["exact"]["x"]))
            expected = [theirs["value"], *theirs["slopes"]]
            for mode, result in ours.items():
                pairs = zip([result["value"], *result["slopes"]], expected, strict=True)
                if not all(abs(a - b) <= 1e-9 * max(abs(b), 1e-3) for a, b in pairs):
                    sys.exit(f"{case} with {mode} math differs from JAX")
            for who, result in {**ours, "jax": theirs}.items():
                runs.setdefault((case, who), []).append(result)

    def best(case, who, what):
        return min(result[what] for result in runs[case, who])

    print("| Case | Math | rustc, µs | Function, µs | With gradient, µs | Over the function | JAX, µs | Speed-up | First result, ms | JAX's, ms | Sooner |")
    print("|---|---|" + "--:|" * 9)
    for mode in MODES:
        for case in CASES:
            native, function, both, first = (best(case, mode, what) for what in ("native", "function", "both", "first"))
            peer, peer_first = best(case, "jax", "both"), best(case, "jax", "first")
            cells = [f"{native:.1f}", f"{function:.1f}", f"{both:.1f}", f"{both / function:.1f}x", f"{peer:.1f}", f"{peer / both:.1f}x"]
            cells += [f"{first / 1e3:.1f}", f"{peer_first / 1e3:.0f}", f"{peer_first / first:.0f}x"]
            print("| " + " | ".join([case, mode, *cells]) + " |")
    for mode in MODES:
        mean = statistics.geometric_mean(best(case, "jax", "both") / best(case, mode, "both") for case in CASES)
        print(f"\nWith {mode} math, the geometric mean of the speed-ups is {mean:.2f}x.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--jax"]:
        print(json.dumps(time_jax(sys.argv[2], json.load(sys.stdin))))
    else:
        compare(sys.argv[1])
