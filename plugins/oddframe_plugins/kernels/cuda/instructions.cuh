// The instructions that C++ has no words for. They need Ampere or newer; the whole warp must call the last two.
// tests/kernels/emulation has a file of the same name that does the same on a CPU.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#if __CUDA_ARCH__ >= 800
#define AMPERE(...) asm volatile(__VA_ARGS__)
#else
#define AMPERE(...) __trap()
#endif

namespace {

// The block's shared memory, which may be more than the 48 KB that `__shared__` can declare.
template <class Layout>
__device__ inline Layout& shared_memory() {
  extern __shared__ uint4 dynamic[];
  return *reinterpret_cast<Layout*>(dynamic);
}

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts a copy of 16 bytes to shared memory, which `await_copies` finishes.
__device__ inline void copy_async(uint4* to, const void* from) {
  AMPERE("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

__device__ inline void await_copies() { AMPERE("cp.async.wait_all;" ::: "memory"); }

// Four 8x8 matrices, whose rows the lanes name in turn. Of each, a lane gets row lane / 4, from column lane % 4 * 2.
template <bool Transposed>
__device__ inline uint4 load_matrices(const uint4* row) {
  uint4 m{};
  if constexpr (Transposed) {
    AMPERE("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
           : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
           : "r"(shared_address(row))
           : "memory");
  } else {
    AMPERE("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
           : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
           : "r"(shared_address(row))
           : "memory");
  }
  return m;
}

// sums[16, 8] += a[16, 16] * b[16, 8], in 8x8 matrices that go down before across. Those of `b` are transposed.
template <class T>
__device__ inline void mma(float (&sums)[4], uint4 a, unsigned upper_b, unsigned lower_b) {
#define MMA(type)                                                               \
  AMPERE("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
         ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
         : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
         : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(upper_b), "r"(lower_b))
  if constexpr (std::is_same_v<T, __half>) {
    MMA("f16");
  } else {
    MMA("bf16");
  }
#undef MMA
}

}  // namespace
