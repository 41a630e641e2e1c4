// What cuda/instructions.cuh does, as NVIDIA's PTX manual describes it. Lanes show each other their operands.
#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "cuda_runtime.h"

namespace {

template <class Layout>
Layout& shared_memory() {
  static Layout layout;
  return layout;
}

// A copy lands as late as it may, so that a missing wait gives a wrong result.
std::vector<std::pair<uint4*, uint4>> copies[1024];

inline void copy_async(uint4* to, const void* from) {
  copies[threadIdx.x].emplace_back(to, *static_cast<const uint4*>(from));
}

inline void await_copies() {
  for (const auto& [to, bytes] : copies[threadIdx.x]) *to = bytes;
  copies[threadIdx.x].clear();
}

template <bool Transposed>
uint4 load_matrices(const uint4* row) {
  static unsigned short rows[32][8];
  const int lane = threadIdx.x % 32;
  __syncwarp();
  memcpy(rows[lane], row, sizeof(*row));
  __syncwarp();
  unsigned short own[8];
  for (int i = 0; i < 8; ++i) {
    const int column = lane % 4 * 2 + i % 2;
    own[i] = Transposed ? rows[i / 2 * 8 + column][lane / 4] : rows[i / 2 * 8 + lane / 4][column];
  }
  return __builtin_bit_cast(uint4, own);
}

inline float widened(__half value) { return __half2float(value); }
inline float widened(__nv_bfloat16 value) { return __bfloat162float(value); }

// It touches only its own arrays, and checking them would make the tests several times as slow.
template <class T>
__attribute__((no_sanitize("address", "undefined"), optimize("O2"))) void mma(float (&sums)[4], uint4 a,
                                                                              unsigned upper_b, unsigned lower_b) {
  static float rows[16][16], columns[8][16];
  const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  const unsigned words[] = {a.x, a.y, a.z, a.w, upper_b, lower_b};
  T own[12];
  memcpy(own, words, sizeof(own));
  __syncwarp();
  for (int i = 0; i < 8; ++i) rows[i / 2 % 2 * 8 + row][i / 4 * 8 + column + i % 2] = widened(own[i]);
  for (int i = 0; i < 4; ++i) columns[row][i / 2 * 8 + column + i % 2] = widened(own[8 + i]);
  __syncwarp();
  for (int k = 0; k < 16; ++k) {
    for (int i = 0; i < 4; ++i) sums[i] += rows[i / 2 * 8 + row][k] * columns[column + i % 2][k];
  }
}

}  // namespace
