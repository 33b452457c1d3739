// Kernels whose PTX, as NVRTC writes it, checks the emulator's reading of the instruction set.
#define KERNEL extern "C" __global__ void
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL saxpy(float a, const float4* __restrict__ x, float4* y, int quads) {
    for (int i = thread_index(); i < quads; i += gridDim.x * blockDim.x) {
        float4 p = x[i], q = y[i];
        y[i] = make_float4(fmaf(a, p.x, q.x), fmaf(a, p.y, q.y), fmaf(a, p.z, q.z), fmaf(a, p.w, q.w));
    }
}

// The block's sum, in thread 0.
__device__ double block_sum(double value) {
    __shared__ double warps[32];
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0.0;
    if (threadIdx.x < 32)
        for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    __syncthreads();
    return value;
}

// The last block to finish adds the blocks' sums. Bit 0 of `fences` is the writers' fence, and bit 1 the reader's.
KERNEL sum(const double* x, int n, double* partial, u32* finished, double* total, int fences) {
    __shared__ bool last;
    double value = 0.0;
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) value += x[i];
    value = block_sum(value);
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = value;
        if (fences & 1) __threadfence();
        last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
        if (fences & 2) __threadfence();
    }
    __syncthreads();
    if (last) {
        value = block_sum(threadIdx.x < gridDim.x ? partial[threadIdx.x] : 0.0);
        if (threadIdx.x == 0) *total = value;
    }
}

KERNEL matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float value = 0.0f;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0.0f;
        right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0.0f;
        __syncthreads();
        for (int k = 0; k < 16; k++) value = fmaf(left[y][k], right[k][x], value);
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = value;
}

KERNEL histogram(const unsigned char* x, int n, u32* bins) {
    extern __shared__ u32 own[];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[x[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL atomics(const int* x, int* narrow, i64* wide, float* single, double* dual) {
    int value = x[thread_index()];
    atomicMin(narrow, value);
    atomicMax((u32*)narrow + 1, (u32)value);
    atomicAnd(narrow + 2, value | 0x0f0f0f0f);
    atomicOr(narrow + 3, value & 0x0f0f0f0f);
    atomicXor(narrow + 4, value);
    atomicAdd(narrow + 6, atomicExch(narrow + 5, value));
    atomicDec((u32*)narrow + 7, 99);
    atomicMax(wide, (i64)value * 5);
    u64 seen = 0, expected;
    do {
        expected = seen;
        seen = atomicCAS((u64*)wide + 1, expected, expected * (u64)(value | 1));
    } while (seen != expected);
    atomicAdd(single, 0.25f);
    atomicAdd(single + 1, 1e-40f);
    atomicAdd(dual, (double)value);
}

KERNEL lanes(const int* x, u32* out) {
    __shared__ int passed[64];
    int value = x[threadIdx.x];
    out += threadIdx.x * 10;
    out[0] = __shfl_sync(~0u, value, 5, 8);
    out[1] = __shfl_up_sync(~0u, value, 3, 16);
    out[2] = __shfl_down_sync(~0u, value, 3, 8);
    out[3] = __shfl_xor_sync(~0u, value, 6);
    u32 odd = out[4] = __ballot_sync(~0u, value & 1);
    out[5] = __any_sync(~0u, value % 37 == 0) + 2 * __all_sync(~0u, value % 37 != 0);
    out[6] = __match_any_sync(~0u, value & 3);
    out[7] = value & 1 ? __shfl_sync(odd, value, __ffs(odd) - 1) : 0;
    passed[threadIdx.x] = value;
    __syncwarp();
    out[8] = passed[threadIdx.x ^ 1];
    out[9] = __syncthreads_count(value & 1);
}

KERNEL integers(const u64* x, const u64* y, u64* out) {
    int i = thread_index();
    u64 a = x[i], b = y[i];
    u32 c = a, d = b;
    unsigned __int128 wide = ((unsigned __int128)a << 64 | b) * ((unsigned __int128)b << 64 | a) + a;
    u64 results[] = {
        __umul64hi(a, b), (u64)__mul64hi(a, b), __umulhi(c, d), (u32)__mulhi(c, d), (u64)((i64)(int)c * (int)d),
        b ? a / b : 0, b ? a % b : 0, (i64)b > 0 ? (u64)((i64)a / (i64)b) : 0, (int)d > 0 ? (u32)((int)c % (int)d) : 0,
        a << (b & 63), (u64)((i64)a >> (b & 63)), (u32)((int)c >> (d & 31)), __funnelshift_l(c, d, a >> 32),
        __funnelshift_rc(c, d, d & 63), (u64)__popcll(a), (u64)__clz(c), (u64)__clzll(a), __brev(c), __brevll(a),
        (u64)__ffsll(a), __byte_perm(c, d, (a >> 32) & 0x7777), (u32)min((int)c, (int)d), max(a, b),
        (u64)(i64)(signed char)a, (u64)(i64)(short)((short)a * (short)b), (c >> 7) & 0x1ff, (u32)abs((int)c / 2),
        (u64)(wide >> 64), (u64)wide, (u64)((c < d) + 2 * ((int)c < (int)d)), a / 10, (u32)((int)c / 7)};
    for (int k = 0; k < 32; k++) out[i * 32 + k] = results[k];
}

__device__ u64 bits(double x) { return __double_as_longlong(x); }
__device__ u64 bits(float x) { return __float_as_uint(x); }

KERNEL conversions(const double* x, const i64* y, u64* out) {
    int i = thread_index();
    double a = x[i];
    float b = a;
    i64 n = y[i];
    u64 results[] = {
        (u32)__double2int_rz(a), __double2uint_rn(a), (u64)__double2ll_rd(a), __double2ull_ru(a),
        (u32)__float2int_rn(b), __float2uint_rz(b), (u64)__float2ll_ru(b), __float2ull_rz(b),
        bits(__ll2float_rn(n)), bits(__ull2double_rn(n)), bits(__int2float_rn(n)), bits(__uint2double_rn(n)),
        bits(floor(a)), bits(ceilf(b)), bits(trunc(a)), bits(rintf(b)), bits(round(a)), bits(b), bits((double)b),
        bits(__saturatef(b)), bits(copysign(2.0, a)), (u64)(isnan(a) + 2 * isinf(b) + 4 * isfinite(a))};
    for (int k = 0; k < 22; k++) out[i * 22 + k] = results[k];
}

// Each result rounded down, up and towards zero.
KERNEL directed(const double* x, const double* y, double* out) {
    int i = thread_index();
    double a = x[i], b = y[i];
    float c = a, d = b;
#define ALL(f, ...) f##_rd(__VA_ARGS__), f##_ru(__VA_ARGS__), f##_rz(__VA_ARGS__)
    double results[] = {ALL(__fadd, c, d), ALL(__fmul, c, d), ALL(__fmaf, c, d, c), ALL(__fdiv, c, d),
                        ALL(__double2float, a), ALL(__ll2float, (i64)a), ALL(__dadd, a, b), ALL(__dmul, a, b)};
    for (int k = 0; k < 24; k++) out[i * 24 + k] = results[k];
}

KERNEL library(const double* x, double* out) {
    int i = thread_index();
    double a = x[i];
    float b = a;
    double results[] = {exp(a / 8), sin(a * a * a * a * a), log(fabs(a)), pow(fabs(a), 1.7), atan(a), cbrt(a),
                        expf(b / 8), sinf(b * 4096), logf(fabsf(b)), tanhf(b), rsqrtf(fabsf(b)), fmodf(b, 0.75f)};
    for (int k = 0; k < 12; k++) out[i * 12 + k] = results[k];
}

struct Span { int start; short step; double scale; };
__constant__ int offsets[4] = {7, -11, 13, -17};
__device__ double weights[3] = {0.5, 1.5, -2.25};
__device__ double* weights_at = weights;

__device__ __noinline__ int fibonacci(int n, int* calls) {
    int own[2] = {0, 0};
    int value = n < 2 ? n : fibonacci(n - 1, own) + fibonacci(n - 2, own + 1);
    *calls = own[0] + own[1] + 1;
    return value;
}

__device__ __noinline__ Span advance(Span span, int n) {
    return Span{span.start + span.step * n + offsets[n % 4], span.step, span.scale * weights_at[n % 3]};
}

KERNEL calls(Span span, double* out) {
    int n = threadIdx.x % 12, count;
    Span next = advance(span, n);
    out[threadIdx.x * 3] = fibonacci(n, &count);
    out[threadIdx.x * 3 + 1] = count;
    out[threadIdx.x * 3 + 2] = next.start * next.scale;
}

KERNEL positions(u32* out) {
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = (block * 1000 + thread) * 100 + lane;
}

KERNEL arrivals(u32* count, u32* order) { order[atomicAdd(count, 1)] = thread_index(); }
