// A grouped 3x3x3 convolution with padding 1, stride 1 or 2, and 4, 8, 16 or 32 channels in and out of each group.
//
// This file is for float32, and for GPUs older than Ampere; grouped_conv_mma.cu takes the rest.
//
// An output costs 27 * group multiply-adds and moves two elements, so arithmetic is the floor, and the design keeps
// other instructions out of its way. A warp makes a tile of positions in one plane, for a slice of 32 channels, one to
// a lane. It copies the patch under that tile to shared memory. A lane then holds the tile's sums and the 3x3 weights
// of four inputs in registers, and each 16-byte read of the patch feeds up to 36 multiply-adds.
//
// The input's gradient is the same kernel, transposed. The weight's walks the same pairs of positions.
#include "basics.cuh"

namespace {

constexpr int kWarps = 4, kThreads = kWarps * kWarp;
constexpr int kSlice = kWarp;
constexpr int kTaps = 9;  // in one plane of the filter
using Quad = Vector<float, 4>;

struct Problem {
  int batch, channels, group;
  Extent from, to;  // of the maps under the patches, and under the tiles

  __host__ __device__ int slices() const { return ceil_div(channels, kSlice); }
  __host__ __device__ int quads() const { return group / 4; }
  __host__ __device__ int packed_size() const { return 3 * quads() * kTaps * channels; }
  // Packed weights are quads, [3, quads, taps, channels], so that a warp reads neighbours.
  __device__ int packed_at(int plane, int quad, int tap, int channel) const {
    return ((plane * quads() + quad) * kTaps + tap) * channels + channel;
  }
};

// Some rows and columns of one plane of maps, for one slice of channels. They may reach outside the maps.
struct Window {
  int sample, plane, top, left;
};

template <int Stride, bool Transposed>
struct Tiling {
  static constexpr bool kSpreads = Transposed && Stride == 2;  // its tiles must then start at even positions
  // Seven columns divide Branch-Fusion Net's widths of 28, 14 and 7.
  static constexpr int kRows = Stride == 2 && !Transposed ? 2 : 4, kColumns = kSpreads ? 8 : 7;
  static constexpr int kPatchRows = kSpreads ? kRows / 2 + 1 : (kRows - 1) * Stride + 3;
  static constexpr int kPatchColumns = kSpreads ? kColumns / 2 + 1 : (kColumns - 1) * Stride + 3;
  static constexpr int kPositions = kRows * kColumns, kPatchPositions = kPatchRows * kPatchColumns;

  __host__ __device__ static int count(const Problem& problem) {
    return problem.batch * problem.to.depth * ceil_div(problem.to.height, kRows) * ceil_div(problem.to.width, kColumns);
  }

  __device__ static Window tile(const Problem& problem, int index) {
    const int across = ceil_div(problem.to.width, kColumns), down = ceil_div(problem.to.height, kRows);
    const int plane = index / (across * down);
    return {plane / problem.to.depth, plane % problem.to.depth, index / across % down * kRows,
            index % across * kColumns};
  }

  // What one plane of the filter reads for a tile. Its plane is outside the maps if that is nothing.
  __device__ static Window patch(const Window& tile, int filter_plane) {
    const int plane = Transposed ? tile.plane + 1 - filter_plane : tile.plane * Stride - 1 + filter_plane;
    if (kSpreads) return {tile.sample, plane % 2 ? -1 : plane / 2, tile.top / 2, tile.left / 2};
    return {tile.sample, plane, tile.top * Stride - 1, tile.left * Stride - 1};
  }

  // The row or column of the tile that a tap joins to one of the patch. Outside the tile if there is none.
  __device__ static constexpr int joined(int in_patch, int tap) {
    if (Transposed) return kSpreads ? 2 * in_patch + tap - 1 : in_patch + tap - 2;
    return (in_patch - tap) % Stride ? -1 : (in_patch - tap) / Stride;
  }

  // Calls visit(four inputs, position in the tile, tap). Unrolled, every index is a constant, and so names a register.
  template <class Visit>
  __device__ __forceinline__ static void for_each_pair(const float* patch, Visit visit) {
#pragma unroll
    for (int position = 0; position < kPatchPositions; ++position) {
      const Quad inputs = *reinterpret_cast<const Quad*>(patch + position * kSlice);
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const int row = joined(position / kPatchColumns, tap / 3), column = joined(position % kPatchColumns, tap % 3);
        if (within(row, kRows) && within(column, kColumns)) visit(inputs, row * kColumns + column, tap);
      }
    }
  }
};

// Shares a window among a warp's lanes. Calls visit(offset in shared memory, offset in the maps) for each run, with -1
// for one that is not there.
template <int Rows, int Columns, class Visit>
__device__ __forceinline__ void for_each_run(Window window, Extent extent, int channels, int slice, Visit visit) {
  constexpr int kRuns = kSlice / kRun;
  const int lane = threadIdx.x % kWarp, in_slice = lane % kRuns * kRun, channel = slice * kSlice + in_slice;
  const int first_row = (window.sample * extent.depth + window.plane) * extent.height;
#pragma unroll
  for (int first = 0; first < Rows * Columns; first += kWarp / kRuns) {
    const int position = first + lane / kRuns, row = window.top + position / Columns,
              column = window.left + position % Columns;
    const bool wanted = position < Rows * Columns;
    const bool inside = wanted && within(row, extent.height) && within(column, extent.width) && channel < channels;
    visit(wanted ? position * kSlice + in_slice : -1,
          inside ? ((first_row + row) * extent.width + column) * channels + channel : -1);
  }
}

template <int Rows, int Columns, class T>
__device__ __forceinline__ void stage(float* shared, const T* maps, Window window, Extent extent, int channels,
                                      int slice) {
  for_each_run<Rows, Columns>(window, extent, channels, slice, [&](int to, int from) {
    const Packed<T> run = from < 0 ? Packed<T>{} : fetch(maps + from);  // before the branch, so loads overlap
    if (to >= 0) store(shared + to, run.floats());
  });
}

template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads, 4)
    convolve(Problem problem, const T* __restrict__ maps, const Quad* __restrict__ packed, Norm norm,
             T* __restrict__ out) {
  constexpr int kHeld = Tiles::kPatchPositions > Tiles::kPositions ? Tiles::kPatchPositions : Tiles::kPositions;
  __shared__ Vector<float, kHeld * kSlice> patches[kWarps];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int slice = blockIdx.x % problem.slices(), index = blockIdx.x / problem.slices() * kWarps + warp;
  if (index >= Tiles::count(problem)) return;
  const int channel = min(slice * kSlice + lane, problem.channels - 1);  // lanes past the last channel store nothing
  const Window tile = Tiles::tile(problem, index);
  float* patch = patches[warp].at;

  float sums[Tiles::kPositions] = {};
#pragma unroll 1
  for (int plane = 0; plane < 3; ++plane) {
    const Window under = Tiles::patch(tile, plane);
    if (!within(under.plane, problem.from.depth)) continue;
    stage<Tiles::kPatchRows, Tiles::kPatchColumns>(patch, maps, under, problem.from, problem.channels, slice);
    __syncwarp();
#pragma unroll 1
    for (int quad = 0; quad < problem.quads(); ++quad) {
      Quad weights[kTaps];
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) weights[tap] = packed[problem.packed_at(plane, quad, tap, channel)];
      Tiles::for_each_pair(patch + (lane & -problem.group) + 4 * quad, [&](const Quad& inputs, int position, int tap) {
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[position] += inputs.at[i] * weights[tap].at[i];
      });
    }
    __syncwarp();
  }

  if (norm.gain) {
    const float scale = norm.scale(channel), shift = norm.shift(channel);
#pragma unroll
    for (float& sum : sums) sum = relu(sum * scale + shift);
  }
  // Through shared memory, so that a lane stores eight channels of one position, and not one channel of each.
#pragma unroll
  for (int position = 0; position < Tiles::kPositions; ++position) patch[position * kSlice + lane] = sums[position];
  __syncwarp();
  for_each_run<Tiles::kRows, Tiles::kColumns>(tile, problem.to, problem.channels, slice, [&](int from, int to) {
    if (to >= 0) store(out + to, load(patch + from));
  });
}

// A block sums one slice, filter plane and quad over its share of the tiles, into its split's packed weights.
template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads, 4)
    correlate(Problem problem, int splits, const T* __restrict__ maps, const T* __restrict__ grad_output,
              Quad* __restrict__ partials) {
  __shared__ Vector<float, (Tiles::kPatchPositions + Tiles::kPositions) * kSlice> patches[kWarps];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int slice = blockIdx.x % problem.slices(), job = blockIdx.x / problem.slices();
  const int quad = job % problem.quads(), plane = job / problem.quads() % 3, split = job / problem.quads() / 3;
  float *patch = patches[warp].at, *tile_grad = patch + Tiles::kPatchPositions * kSlice;

  Quad sums[kTaps] = {};
#pragma unroll 1
  for (int index = split * kWarps + warp; index < Tiles::count(problem); index += splits * kWarps) {
    const Window tile = Tiles::tile(problem, index), under = Tiles::patch(tile, plane);
    if (!within(under.plane, problem.from.depth)) continue;
    stage<Tiles::kPatchRows, Tiles::kPatchColumns>(patch, maps, under, problem.from, problem.channels, slice);
    stage<Tiles::kRows, Tiles::kColumns>(tile_grad, grad_output, tile, problem.to, problem.channels, slice);
    __syncwarp();
    Tiles::for_each_pair(patch + (lane & -problem.group) + 4 * quad, [&](const Quad& inputs, int position, int tap) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[tap].at[i] += inputs.at[i] * tile_grad[position * kSlice + lane];
    });
    __syncwarp();
  }

#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) reinterpret_cast<Quad*>(patch)[tap * kWarp + lane] = sums[tap];
  __syncthreads();
  const int channel = slice * kSlice + lane;
  for (int tap = warp; tap < kTaps && channel < problem.channels; tap += kWarps) {
    Quad total = {};
#pragma unroll
    for (int other = 0; other < kWarps; ++other) {
#pragma unroll
      for (int i = 0; i < 4; ++i) total.at[i] += patches[other].at[(tap * kWarp + lane) * 4 + i];
    }
    partials[split * problem.packed_size() + problem.packed_at(plane, quad, tap, channel)] = total;
  }
}

// One thread's quad: where it is when packed, and where its four numbers are in PyTorch's [channels, group, 27].
struct QuadAddress {
  int packed, first, apart;

  __device__ QuadAddress(const Problem& problem, int index, bool transposed) {
    const int tap = index % 27, quad = index / 27 % problem.quads(), channel = index / 27 / problem.quads();
    const int in_group = channel % problem.group;
    packed = problem.packed_at(tap / kTaps, quad, tap % kTaps, channel);
    first = tap + 27 * (transposed ? (channel - in_group + 4 * quad) * problem.group + in_group
                                   : channel * problem.group + 4 * quad);
    apart = transposed ? 27 * problem.group : 27;
  }
};

__global__ void pack(Problem problem, bool transposed, const float* __restrict__ weight, Quad* __restrict__ packed) {
  if (thread_in_grid() >= problem.packed_size()) return;
  const QuadAddress address(problem, thread_in_grid(), transposed);
  Quad quad;
#pragma unroll
  for (int i = 0; i < 4; ++i) quad.at[i] = weight[address.first + i * address.apart];
  packed[address.packed] = quad;
}

__global__ void sum_and_unpack(Problem problem, int splits, const Quad* __restrict__ partials,
                               float* __restrict__ weight) {
  if (thread_in_grid() >= problem.packed_size()) return;
  const QuadAddress address(problem, thread_in_grid(), false);
  Quad total = {};
#pragma unroll 8
  for (int split = 0; split < splits; ++split) {
    const Quad partial = partials[split * problem.packed_size() + address.packed];
#pragma unroll
    for (int i = 0; i < 4; ++i) total.at[i] += partial.at[i];
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) weight[address.first + i * address.apart] = total.at[i];
}

Problem problem_of(int batch, int channels, Extent input, int group, int stride, bool transposed) {
  const Extent output{ceil_div(input.depth, stride), ceil_div(input.height, stride), ceil_div(input.width, stride)};
  return {batch, channels, group, transposed ? output : input, transposed ? input : output};
}

}  // namespace

// The sizes are always those of the convolution's input. Transposed, `maps` is the output's gradient, and `out` the
// input's. `packed` is scratch, as large as `weight`.
extern "C" const char* grouped_conv(cudaStream_t stream, int element, int batch, int channels, int depth, int height,
                                    int width, int group, int stride, int transposed, const void* maps,
                                    const float* weight, const float* gain, const float* bias, const float* mean,
                                    const float* variance, float epsilon, void* packed, void* out) {
  const Problem problem = problem_of(batch, channels, {depth, height, width}, group, stride, transposed);
  const Launcher<kThreads> launch{stream};
  return for_element(element, [&](auto zero) {
    using T = decltype(zero);
    const auto run = [&](auto tiles) {
      using Tiles = decltype(tiles);
      launch.blocks(ceil_div(Tiles::count(problem), kWarps) * problem.slices(), convolve<T, Tiles>, problem,
                    static_cast<const T*>(maps), static_cast<const Quad*>(packed),
                    Norm{gain, bias, mean, variance, epsilon}, static_cast<T*>(out));
    };
    launch.threads(problem.packed_size(), pack, problem, transposed != 0, weight, static_cast<Quad*>(packed));
    if (stride == 1) transposed ? run(Tiling<1, true>{}) : run(Tiling<1, false>{});
    if (stride == 2) transposed ? run(Tiling<2, true>{}) : run(Tiling<2, false>{});
  });
}

// `partials` is scratch, `splits` times as large as the weight.
extern "C" const char* grouped_conv_weight_gradient(cudaStream_t stream, int element, int batch, int channels,
                                                    int depth, int height, int width, int group, int stride, int splits,
                                                    const void* maps, const void* grad_output, void* partials,
                                                    float* out) {
  const Problem problem = problem_of(batch, channels, {depth, height, width}, group, stride, false);
  const Launcher<kThreads> launch{stream};
  return for_element(element, [&](auto zero) {
    using T = decltype(zero);
    launch.blocks(splits * 3 * problem.quads() * problem.slices(),
                  stride == 1 ? correlate<T, Tiling<1, false>> : correlate<T, Tiling<2, false>>, problem, splits,
                  static_cast<const T*>(maps), static_cast<const T*>(grad_output), static_cast<Quad*>(partials));
    launch.threads(problem.packed_size(), sum_and_unpack, problem, splits, static_cast<const Quad*>(partials), out);
  });
}
