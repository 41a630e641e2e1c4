// As much of CUDA as the kernels use, for a C++ compiler and a CPU. See scheduler.cpp.
#pragma once

#include <math.h>
#include <string.h>

#include <algorithm>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time, and AddressSanitizer guards a static's ends

using std::max;
using std::min;

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

using cudaStream_t = void*;
using cudaError_t = const char*;
constexpr cudaError_t cudaSuccess = nullptr;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

constexpr int cudaFuncAttributeMaxDynamicSharedMemorySize = 0;
template <class Kernel>
void cudaFuncSetAttribute(Kernel, int, int) {}

cudaError_t cudaGetLastError();
inline const char* cudaGetErrorString(cudaError_t error) { return error; }

void __syncthreads();
void __syncwarp();
unsigned exchange(unsigned mask, unsigned value, int apart);
void run_grid(dim3 grid, dim3 block, void (*thread)(const void*), const void* arguments);

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int apart) {
  static_assert(sizeof(T) == sizeof(unsigned));
  return __builtin_bit_cast(T, exchange(mask, __builtin_bit_cast(unsigned, value), apart));
}

template <class... Parameters, class... Arguments>
void cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments... arguments) {
  const auto thread = [&] { kernel(arguments...); };
  run_grid(
      config->gridDim, config->blockDim, [](const void* call) { (*static_cast<decltype(&thread)>(call))(); }, &thread);
}
