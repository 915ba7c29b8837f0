// One kernel of CUDA C++, named KERNEL and found in the file SOURCE, with as much of CUDA as the host needs to run it.
// No system header is included, because the source declares its own integer types.
#include "thread.h"

static const Thread* thread;

#define threadIdx (thread->index)
#define blockIdx (thread->block)
#define blockDim (thread->block_size)
#define gridDim (thread->grid_size)
#define warpSize WARP
#define __global__
#define __device__
#define __host__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

extern "C" {
alignas(128) unsigned char shared_memory[SHARED_BYTES];
}

using size_t = unsigned long;
using __half = _Float16;
using half = __half;

#define UNARY(name) static float name(float x) { return __builtin_##name##f(x); }
UNARY(exp) UNARY(log) UNARY(log1p) UNARY(sqrt) UNARY(tanh) UNARY(erf) UNARY(floor) UNARY(ceil) UNARY(fabs)
static float pow(float base, float power) { return __builtin_powf(base, power); }
static float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static float max(float a, float b) { return __builtin_fmaxf(a, b); }
static float min(float a, float b) { return __builtin_fminf(a, b); }
static bool isnan(float x) { return __builtin_isnan(x); }
static bool isinf(float x) { return __builtin_isinf(x); }
template <class T> T max(T a, T b) { return a > b ? a : b; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

static void __syncthreads() { thread->wait_for_block(); }
static void __syncwarp() { thread->wait_for_warp(); }
static unsigned __activemask() { return ~0u; }

template <class T> T __shfl_sync(unsigned, T value, unsigned lane) {
    static T offered[1024];
    offered[thread->rank] = value;
    __syncwarp();
    T taken = offered[thread->rank / WARP * WARP + lane % WARP];
    __syncwarp();
    return taken;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned flipped) {
    return __shfl_sync(mask, value, thread->rank ^ flipped);
}

// How a fragment is spread over a warp is hidden from kernels, so here the first lane holds all of it.
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major { static const bool is_by_rows = true; };
struct col_major { static const bool is_by_rows = false; };
enum layout_t { mem_row_major, mem_col_major };
namespace precision { struct tf32; }

static float __float_to_tf32(float x) {
    return __builtin_bit_cast(float, (__builtin_bit_cast(unsigned, x) + 0x1000) & ~0x1fffu);
}

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
    static const int rows = __is_same(Use, matrix_b) ? K : M, columns = __is_same(Use, matrix_a) ? K : N;
    static const int num_elements = rows * columns;
    float x[num_elements];
};

static bool is_first_lane() { return thread->rank % WARP == 0; }

// A card faults unless a matrix begins at a multiple of 32 bytes, and its lines are a multiple of 16 apart.
template <class F, class T, class Visit> void visit(F& matrix, T* memory, unsigned stride, bool is_by_rows, Visit each) {
    if ((unsigned long)memory % 32 != 0 || stride * sizeof(T) % 16 != 0) __builtin_trap();
    for (int at = 0; is_first_lane() && at < F::num_elements; at++) {
        int row = at / F::columns, column = at % F::columns;
        each(matrix.x[at], memory[is_by_rows ? row * stride + column : column * stride + row]);
    }
}

template <class F, class T> void fill_fragment(F& matrix, T value) {
    for (int at = 0; is_first_lane() && at < F::num_elements; at++) matrix.x[at] = value;
}

template <class F, class T> void load_matrix_sync(F& matrix, const T* memory, unsigned stride, layout_t layout) {
    visit(matrix, memory, stride, layout == mem_row_major, [](float& entry, T stored) { entry = stored; });
}

template <class Use, int M, int N, int K, class E, class Layout, class T>
void load_matrix_sync(fragment<Use, M, N, K, E, Layout>& matrix, const T* memory, unsigned stride) {
    load_matrix_sync(matrix, memory, stride, Layout::is_by_rows ? mem_row_major : mem_col_major);
    // The units read only the leading bits of an operand in TF32.
    for (int at = 0; __is_same(E, precision::tf32) && is_first_lane() && at < matrix.num_elements; at++) {
        matrix.x[at] = __builtin_bit_cast(float, __builtin_bit_cast(unsigned, matrix.x[at]) & ~0x1fffu);
    }
}

template <class F, class T> void store_matrix_sync(T* memory, const F& matrix, unsigned stride, layout_t layout) {
    visit(matrix, memory, stride, layout == mem_row_major, [](float entry, T& stored) { stored = entry; });
}

template <class Sum, class A, class B> void mma_sync(Sum& out, const A& left, const B& right, const Sum& sum) {
    for (int at = 0; is_first_lane() && at < Sum::num_elements; at++) {
        float total = sum.x[at];
        for (int term = 0; term < A::columns; term++) {
            total += left.x[at / Sum::columns * A::columns + term] * right.x[term * B::columns + at % Sum::columns];
        }
        out.x[at] = total;
    }
}

}  // namespace nvcuda::wmma

#include SOURCE

template <class... Parameter> struct Call {
    template <unsigned long... PLACE> static void with(void** arguments) { KERNEL(*(Parameter*)arguments[PLACE]...); }
};

template <class... Parameter> void call(void (*)(Parameter...), void** arguments) {
    Call<Parameter...>::template with<__integer_pack(sizeof...(Parameter))...>(arguments);
}

extern "C" void run_thread(const Thread* running, void** arguments) {
    thread = running;
    call(KERNEL, arguments);
}
