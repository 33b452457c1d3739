// The kernels of kernels.rs as one writes them in CUDA C: grid-stride loops, 64-bit sizes, and float4 on streams.
#define KERNEL extern "C" __global__ void __launch_bounds__(256)
#define EACH(i, n) for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)
typedef const float *__restrict__ In;
typedef const float4 *__restrict__ In4;

KERNEL saxpy(float a, In4 x, In4 y, float4 *out, size_t n) {
    EACH(i, n / 4) {
        float4 u = x[i], v = y[i];
        out[i] = make_float4(a * u.x + v.x, a * u.y + v.y, a * u.z + v.z, a * u.w + v.w);
    }
}

__device__ float normal_cdf(float x) {
    float t = 1.0f / (1.0f + 0.2316419f * fabsf(x));
    float series = t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    float tail = series * expf(-0.5f * x * x) * 0.39894228f;
    return x >= 0.0f ? 1.0f - tail : tail;
}

KERNEL black_scholes(In spot, In strike, In years, float *out, size_t n) {
    EACH(i, n) {
        float spread = 0.25f * sqrtf(years[i]);
        float d1 = (logf(spot[i] / strike[i]) + 0.08125f * years[i]) / spread;
        out[i] = spot[i] * normal_cdf(d1) - strike[i] * expf(-0.05f * years[i]) * normal_cdf(d1 - spread);
    }
}

struct Plus {
    __device__ float operator()(float a, float b) const { return a + b; }
};

// As in overdub, the maximum of anything and NaN is NaN.
struct Greater {
    __device__ float operator()(float a, float b) const { return b != b || a < b ? b : a; }
};

template <class Op> __device__ float over_block(float own, Op op) {
    __shared__ float totals[8];
    for (int mask = 16; mask > 0; mask /= 2) own = op(own, __shfl_xor_sync(0xffffffff, own, mask));
    if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = own;
    __syncthreads();
    own = totals[threadIdx.x % 8];
    __syncthreads();
    for (int mask = 4; mask > 0; mask /= 2) own = op(own, __shfl_xor_sync(0xffffffff, own, mask));
    return own;
}

KERNEL softmax(In x, float *out, size_t rows, size_t columns) {
    for (size_t row = blockIdx.x; row < rows; row += gridDim.x) {
        In4 own = (In4)(x + row * columns);
        float top = -__int_as_float(0x7f800000), total = 0.0f;
        Greater greater;
        for (size_t j = threadIdx.x; j < columns / 4; j += 256) {
            float4 v = own[j];
            top = greater(greater(greater(greater(top, v.x), v.y), v.z), v.w);
        }
        top = over_block(top, greater);
        for (size_t j = threadIdx.x; j < columns / 4; j += 256) {
            float4 v = own[j];
            total = total + expf(v.x - top) + expf(v.y - top) + expf(v.z - top) + expf(v.w - top);
        }
        total = over_block(total, Plus());
        for (size_t j = threadIdx.x; j < columns / 4; j += 256) {
            float4 v = own[j];
            ((float4 *)(out + row * columns))[j] =
                make_float4(expf(v.x - top) / total, expf(v.y - top) / total, expf(v.z - top) / total, expf(v.w - top) / total);
        }
    }
}

// The first of two launches: a total for each `len` elements.
KERNEL sum(In x, float *totals, size_t n, size_t len, size_t parts) {
    for (size_t part = blockIdx.x; part < parts; part += gridDim.x) {
        In own = x + part * len;
        size_t count = min(len, n - part * len);
        float total = 0.0f;
        for (size_t j = threadIdx.x; j < count / 4; j += 256) {
            float4 v = ((In4)own)[j];
            total = total + v.x + v.y + v.z + v.w;
        }
        for (size_t j = count / 4 * 4 + threadIdx.x; j < count; j += 256) total += own[j];
        total = over_block(total, Plus());
        if (threadIdx.x == 0) totals[part] = total;
    }
}

KERNEL stencil(In x, float *out, size_t rows, size_t columns) {
    EACH(flat, (rows - 2) * (columns - 2)) {
        In middle = x + (flat / (columns - 2) + 1) * columns + flat % (columns - 2) + 1;
        out[flat] = 0.25f * (*(middle - columns) + middle[columns] + middle[-1] + middle[1]);
    }
}
