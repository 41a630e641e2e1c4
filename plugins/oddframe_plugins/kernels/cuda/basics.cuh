// What every kernel uses: 16-byte accesses to maps of any element type, and launching.
//
// Maps are channels-last, [N, D, H, W, C], with C a multiple of 8 and at most 2^30 elements, so that offsets are
// ints. All sums are float32. No kernel uses atomics, so the same input always gives the same bits.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

namespace {

constexpr int kWarp = 32;
constexpr int kRun = 8;  // channels that one thread moves at once: one 16-byte access, or two in float32

struct Extent {
  int depth, height, width;
  __host__ __device__ int positions() const { return depth * height * width; }
};

template <class T, int Count>
struct alignas(16) Vector {
  T at[Count];
};
using Run = Vector<float, kRun>;

__host__ __device__ constexpr int ceil_div(int total, int part) { return (total + part - 1) / part; }

__device__ inline bool within(int index, int size) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(size);
}

__device__ inline int thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Unlike fmaxf, this lets a NaN through, as PyTorch does.
__device__ inline float relu(float value) { return value < 0.f ? 0.f : value; }

// BatchNorm's four vectors. With a null `gain`, neither it nor the ReLU is applied.
struct Norm {
  const float *gain, *bias, *mean, *variance;
  float epsilon;

  __device__ float scale(int channel) const { return gain[channel] / sqrtf(variance[channel] + epsilon); }
  __device__ float shift(int channel) const { return bias[channel] - mean[channel] * scale(channel); }
};

__device__ inline void convert(float from, float& to) { to = from; }
__device__ inline void convert(__half from, float& to) { to = __half2float(from); }
__device__ inline void convert(float from, __half& to) { to = __float2half_rn(from); }
__device__ inline void convert(__nv_bfloat16 from, float& to) { to = __bfloat162float(from); }
__device__ inline void convert(float from, __nv_bfloat16& to) { to = __float2bfloat16_rn(from); }

template <class To, class From>
__device__ inline Vector<To, kRun> converted(const Vector<From, kRun>& from) {
  Vector<To, kRun> to;
#pragma unroll
  for (int i = 0; i < kRun; ++i) convert(from.at[i], to.at[i]);
  return to;
}

// A run as it is in memory, which in half precision takes half the registers. As words, since a struct of elements
// would be copied one at a time.
template <class T>
struct Packed {
  uint4 words[sizeof(T) / 2];

  __device__ Run floats() const {
    Vector<T, kRun> values;
    memcpy(&values, words, sizeof(values));
    return converted<float>(values);
  }
};

template <class T>
__device__ inline Packed<T> fetch(const T* from) {
  Packed<T> packed;
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / 2; ++i) packed.words[i] = reinterpret_cast<const uint4*>(from)[i];
  return packed;
}

template <class T>
__device__ inline Run load(const T* from) {
  return fetch(from).floats();
}

// How many runs make 64 bytes.
template <class T>
constexpr int kInFlight = 64 / sizeof(Packed<T>);

template <class T>
__device__ inline void store(T* to, const Run& run) {
  const Vector<T, kRun> values = converted<T>(run);
  uint4 words[sizeof(T) / 2];
  memcpy(words, &values, sizeof(values));
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / 2; ++i) reinterpret_cast<uint4*>(to)[i] = words[i];
}

// The sum over each `Lanes` neighbouring lanes, in all of them. The whole warp must call it.
template <int Lanes>
__device__ inline float sum_lanes(float value) {
#pragma unroll
  for (int apart = Lanes / 2; apart > 0; apart /= 2) value += __shfl_xor_sync(~0u, value, apart);
  return value;
}

template <int Threads>
struct Launcher {
  cudaStream_t stream;
  int shared_bytes = 0;

  template <class... Parameters, class... Arguments>
  void blocks(int count, void (*kernel)(Parameters...), Arguments... arguments) const {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(count);
    config.blockDim = dim3(Threads);
    config.stream = stream;
    config.dynamicSmemBytes = shared_bytes;
    if (shared_bytes) cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    cudaLaunchKernelEx(&config, kernel, arguments...);
  }

  template <class Kernel, class... Arguments>
  void threads(int count, Kernel kernel, Arguments... arguments) const {
    blocks(ceil_div(count, Threads), kernel, arguments...);
  }
};

// Calls `launch` with a value of the element type, numbered as in library.py. Gives a failed launch's message, or null.
template <class Launch>
const char* for_element(int element, Launch launch) {
  if (element == 0) launch(float{});
  if (element == 1) launch(__half{});
  if (element == 2) launch(__nv_bfloat16{});
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace
