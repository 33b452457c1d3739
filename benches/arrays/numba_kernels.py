"""The kernels as loops for Numba. Each takes its result first. `define` gives each name one or more spellings."""

import math

import numba
import numpy as np
from numba import prange

HORNER = (0.9, -0.8, 0.7, -0.6, 0.5, -0.4, 0.3, -0.2, 0.1, 0.2, -0.3, 0.4, -0.5, 0.6, -0.7, 0.8, 1.0)


def define(T, is_parallel):
    """Constants go through `T`, since Numba would otherwise widen singles to doubles."""
    kernels = {}
    inline = numba.njit(fastmath=True, error_model="numpy", inline="always")

    def kernel(function):
        compiled = numba.njit(fastmath=True, error_model="numpy", parallel=is_parallel)(function)
        kernels.setdefault(function.__name__.split("__")[0], []).append(compiled)

    terms = np.array(HORNER, T)

    @kernel
    def multiply_add(out, x, y, z):
        for i in prange(len(out)):
            out[i] = T(1.5) * x[i] + T(2.5) * y[i] * z[i] - T(0.5)

    @kernel
    def horner(out, x):
        for i in prange(len(out)):
            total = terms[0]
            for k in range(1, 17):
                total = total * x[i] + terms[k]
            out[i] = total

    @kernel
    def exp_cos(out, x):
        for i in prange(len(out)):
            out[i] = math.exp(-x[i] * x[i]) * math.cos(T(3) * x[i])

    @kernel
    def squared_distance(out, x, y):
        total = T(0)
        for i in prange(len(x)):
            total += (x[i] - y[i]) * (x[i] - y[i])
        out[0] = total

    @inline
    def cdf(x):
        t = T(1) / (T(1) + T(0.2316419) * abs(x))
        series = T(1.781477937) + t * (T(-1.821255978) + t * T(1.330274429))
        tail = t * (T(0.319381530) + t * (T(-0.356563782) + t * series)) * math.exp(T(-0.5) * x * x) * T(0.39894228)
        return T(1) - tail if x >= 0 else tail

    @kernel
    def black_scholes(out, spot, strike, years):
        for i in prange(len(out)):
            spread = T(0.25) * math.sqrt(years[i])
            d1 = (math.log(spot[i] / strike[i]) + T(0.05 + 0.5 * 0.25**2) * years[i]) / spread
            out[i] = spot[i] * cdf(d1) - strike[i] * math.exp(T(-0.05) * years[i]) * cdf(d1 - spread)

    @kernel
    def arc_distance(out, lat_1, lon_1, lat_2, lon_2):
        for i in prange(len(out)):
            a, b = math.sin((lat_2[i] - lat_1[i]) * T(0.5)), math.sin((lon_2[i] - lon_1[i]) * T(0.5))
            h = a * a + math.cos(lat_1[i]) * math.cos(lat_2[i]) * b * b
            out[i] = T(2) * math.atan2(math.sqrt(h), math.sqrt(T(1) - h))

    @kernel
    def gelu(out, x):
        for i in prange(len(out)):
            out[i] = T(0.5) * x[i] * (T(1) + math.tanh(T(0.7978846) * (x[i] + T(0.044715) * x[i] * x[i] * x[i])))

    @kernel
    def softmax(out, x):
        for i in prange(len(x)):
            greatest, total = x[i, 0], T(0)
            for j in range(x.shape[1]):
                greatest = max(greatest, x[i, j])
            for j in range(x.shape[1]):
                out[i, j] = math.exp(x[i, j] - greatest)
                total += out[i, j]
            for j in range(x.shape[1]):
                out[i, j] /= total

    @kernel
    def layer_norm(out, x, gain, bias):
        for i in prange(len(x)):
            mean, variance = T(0), T(0)
            for j in range(x.shape[1]):
                mean += x[i, j]
            mean /= T(x.shape[1])
            for j in range(x.shape[1]):
                variance += (x[i, j] - mean) * (x[i, j] - mean)
            spread = math.sqrt(variance / T(x.shape[1]) + T(1e-5))
            for j in range(x.shape[1]):
                out[i, j] = (x[i, j] - mean) / spread * gain[j] + bias[j]

    @kernel
    def jacobi(out, a):
        for i in prange(len(out)):
            up, middle, down, row = a[i], a[i + 1], a[i + 2], out[i]
            for j in range(len(row)):
                row[j] = T(0.2) * (middle[j + 1] + middle[j] + middle[j + 2] + up[j + 1] + down[j + 1])

    @inline
    def add_taps(row, line, weights):
        w0, w1, w2, w3, w4, w5, w6 = weights
        for x in range(len(line) - 6):
            low = line[x] * w0 + line[x + 1] * w1 + line[x + 2] * w2 + line[x + 3] * w3
            row[x] += low + line[x + 4] * w4 + line[x + 5] * w5 + line[x + 6] * w6

    @kernel
    def convolution(out, image, weights):
        for y in prange(len(out)):
            for x in range(out.shape[1]):
                total = T(0)
                for p in range(7):
                    for q in range(7):
                        total += image[y + p, x + q] * weights[p, q]
                out[y, x] = total

    @kernel
    def convolution__by_rows(out, image, weights):
        for y in prange(len(out)):
            out[y] = 0
            for p in range(7):
                add_taps(out[y], image[y + p], weights[p])

    @kernel
    def padded_convolution(out, image, weights):
        height, width = image.shape
        for y in prange(height):
            out[y] = 0
            for p in range(max(0, 3 - np.int64(y)), min(7, height + 3 - np.int64(y))):
                line = image[np.int64(y) + p - 3]
                add_taps(out[y, 3:], line, weights[p])
                for x in range(3):
                    for q in range(3 - x, 7):
                        out[y, x] += line[x + q - 3] * weights[p, q]
                        out[y, width - 1 - x] += line[width + 2 - x - q] * weights[p, 6 - q]

    @kernel
    def transposed_log(out, x):
        total = T(0)
        for i in prange(len(x)):
            row = T(0)
            for j in range(len(x)):
                row += x[i, j] * math.log(x[j, i])
            total += row
        out[0] = total

    @kernel
    def pairwise(out, x):
        for i in prange(len(x)):
            for j in range(len(x)):
                total = T(0)
                for k in range(x.shape[1]):
                    total += (x[i, k] - x[j, k]) * (x[i, k] - x[j, k])
                out[i, j] = math.sqrt(total)

    @kernel
    def mandelbrot(out, im, re):
        for i in prange(len(im)):
            for j in range(len(re)):
                x, y, steps = T(0), T(0), 0
                while steps < 100 and x * x + y * y <= T(4):
                    x, y = x * x - y * y + re[j], T(2) * x * y + im[i]
                    steps += 1
                out[i, j] = steps

    @kernel
    def batched_matmul(out, a, b):
        """It calls OpenBLAS."""
        for batch in prange(len(out)):
            np.dot(a[batch], b[batch], out[batch])

    return kernels
