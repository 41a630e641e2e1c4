// The convolution of grouped_conv.cu in half precision, on tensor cores.
//
// A block makes a tile of positions for a slice of 16 channels. It copies the patch under the tile to shared memory,
// and each tap is then a product of [16 positions, 16 inputs] by [16 inputs, 16 outputs]. Groups of 4 or 8 make the
// second matrix block-diagonal. Its zeros are free, since the floor is reading each input 27 times from shared memory.
//
// Every lane names its own row of the first matrix, so a tile may have any shape: a table gives each position its
// index in the patch, and the taps that fall inside the maps. The other taps read a row of zeros. Strides and the
// input's gradient change only that table. The weight's gradient multiplies the same rows, transposed.
#include <instructions.cuh>

#include "basics.cuh"

namespace {

constexpr int kWarps = 9, kThreads = kWarps * kWarp;  // in the weight's gradient, a warp takes one row of the filter
constexpr int kSlice = 16, kRows = 16, kTaps = 27;
constexpr int kMatrices = 3;  // that a warp multiplies by each tap's weights at once
constexpr int kMostPositions = 2 * kWarps * kMatrices * kRows;
constexpr int kZeros = 8;           // rows, one for each set of banks
constexpr int kPatchRuns = 3048;    // so that three blocks share an SM
constexpr int kEnoughBlocks = 256;  // not taken from the device, so that sums have one order everywhere

// Coordinates or sizes along the batch, the depth, the height and the width.
struct Box {
  int at[4];

  __host__ __device__ int& operator[](int axis) { return at[axis]; }
  __host__ __device__ int operator[](int axis) const { return at[axis]; }
  __host__ __device__ int volume() const { return at[0] * at[1] * at[2] * at[3]; }
  __device__ int index_of(const Box& point) const {
    return ((point[0] * at[1] + point[1]) * at[2] + point[2]) * at[3] + point[3];
  }
  // The first coordinate takes whatever is left.
  __device__ Box point_at(unsigned index) const {
    Box point;
#pragma unroll
    for (int axis = 3; axis > 0; --axis) point[axis] = index % at[axis], index /= at[axis];
    point[0] = index;
    return point;
  }
};

struct Problem {
  int channels, stride;
  bool transposed;
  Box from, to;  // the maps under the patches, and under the tiles
  Box tile, tiles;

  // The input's gradient at stride 2. Neighbours then use different taps, so a tile's positions are sorted by parity.
  __host__ __device__ bool spreads() const { return transposed && stride == 2; }
  __host__ __device__ int slices() const { return ceil_div(channels, kSlice); }
  __host__ __device__ Box of_one_parity() const {
    return {tile[0], ceil_div(tile[1], 2), ceil_div(tile[2], 2), ceil_div(tile[3], 2)};
  }
  __host__ __device__ int positions() const { return spreads() ? 8 * of_one_parity().volume() : tile.volume(); }
  // Along one axis, what a position's first tap reads, and how much further on the others do.
  __device__ int first_read(int position) const { return spreads() ? position / 2 : position * stride - 1; }
  __device__ int further(int tap) const { return tap >> spreads(); }
};

struct Position {
  int in_patch;
  unsigned taps;  // a bit for each that reads something
  int in_maps;    // -1 where a tile has no such position
};

template <int Group>
struct Patch {
  static constexpr int kRuns = (Group < kSlice ? kSlice : Group) / kRun;  // of inputs, at each position
  static constexpr int kPitch = kPatchRuns / kRuns / 8 * 8 + 4;           // neighbouring runs in different banks
  uint4 runs[kRuns][kPitch];

  __device__ static int first_channel(int slice) { return slice * kSlice / (kRuns * kRun) * kRuns * kRun; }

  // This lane's row of a matrix of 16 positions, `offset` after their first tap's, and 16 inputs from `run` on.
  __device__ const uint4* row(const Position& position, int tap, int offset, int run) const {
    const int index = position.in_patch + offset;
    return &runs[run + threadIdx.x % kWarp / kRows][position.taps >> tap & 1 ? kZeros + index : index & (kZeros - 1)];
  }
};

// One tile, and the part of the maps that it reads.
struct Tile {
  Box origin, size, patch_origin, patch_size;

  __device__ Tile(const Problem& problem, int index) : origin(problem.tiles.point_at(index)) {
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) {
      origin[axis] *= problem.tile[axis];
      size[axis] = min(problem.tile[axis], problem.to[axis] - origin[axis]);
      const int end = problem.first_read(origin[axis] + size[axis] - 1) + problem.further(2) + 1;
      patch_origin[axis] = axis ? max(0, problem.first_read(origin[axis])) : origin[0];
      patch_size[axis] = axis ? min(end, problem.from[axis]) - patch_origin[axis] : size[0];
    }
  }

  __device__ int offset(const Problem& problem, int plane, int row, int column) const {
    return patch_size.index_of({0, problem.further(plane), problem.further(row), problem.further(column)});
  }

  __device__ Position position(const Problem& problem, int index) const {
    const Box sizes = problem.spreads() ? problem.of_one_parity() : problem.tile;
    Box point = sizes.point_at(index), in_patch;
    const int parity = point[0] / sizes[0];
    in_patch[0] = point[0] %= sizes[0];
    bool there = index < problem.positions() && point[0] < size[0];
    point[0] += origin[0];
    unsigned taps = 1;
#pragma unroll
    for (int axis = 3, apart = 1; axis > 0; --axis, apart *= 3) {
      if (problem.spreads()) point[axis] = 2 * point[axis] + (parity >> (3 - axis) & 1);
      there &= point[axis] < size[axis];
      point[axis] += origin[axis];
      const int first = problem.first_read(point[axis]);
      unsigned along = 0;
#pragma unroll
      for (int tap = 0; tap < 3; ++tap) {
        const bool skipped = problem.spreads() && (point[axis] + tap) % 2 == 0;
        if (!skipped && within(first + problem.further(tap), problem.from[axis])) along |= 1u << tap * apart;
      }
      taps *= along, in_patch[axis] = first - patch_origin[axis];
    }
    return there ? Position{patch_size.index_of(in_patch), taps, problem.to.index_of(point)} : Position{index, 0, -1};
  }

  // A warp copies one row of the patch at a time.
  template <int Group, class T>
  __device__ void start_copying(const Problem& problem, const T* maps, int slice, Patch<Group>& patch) const {
    constexpr int kRuns = Patch<Group>::kRuns;
    const int lane = threadIdx.x % kWarp, run = lane % kRuns, channel = patch.first_channel(slice) + run * kRun;
    if (threadIdx.x < kZeros * kRuns) patch.runs[run][threadIdx.x / kRuns] = {};
    const Box rows{patch_size[0], patch_size[1], patch_size[2], 1};
    for (int row = threadIdx.x / kWarp; row < rows.volume(); row += kWarps) {
      const int start = problem.from.index_of(rows.point_at(row)) + problem.from.index_of(patch_origin);
      for (int column = lane / kRuns; column < patch_size[3]; column += kWarp / kRuns) {
        uint4* to = &patch.runs[run][kZeros + row * patch_size[3] + column];
        channel < problem.channels ? copy_async(to, maps + (start + column) * problem.channels + channel)
                                   : void(*to = {});
      }
    }
  }
};

template <class T>
__device__ inline unsigned pair_of(float first, float second) {
  T pair[2];
  convert(first, pair[0]), convert(second, pair[1]);
  unsigned word;
  memcpy(&word, pair, sizeof(word));
  return word;
}

// A slice's weights as `mma` takes them: for each tap, 8x8 matrices of outputs by inputs, a word to a lane.
template <int Group>
struct Weights {
  static constexpr int kRuns = ceil_div(Group, kRun);  // of inputs, for each output
  unsigned words[kTaps][2 * kRuns * kWarp + 1];        // padded, as they are written a tap to a lane

  template <class T>
  __device__ void fill(const Problem& problem, const float* weight, int slice) {
#pragma unroll 6
    for (int index = threadIdx.x; index < kTaps * 2 * kRuns * kWarp; index += kThreads) {
      const int tap = index % kTaps, word = index / kTaps, lane = word % kWarp, matrix = word / kWarp;
      const int output = slice * kSlice + matrix / kRuns * kRun + lane / 4;
      const int input = output / (kRuns * kRun) * kRuns * kRun + matrix % kRuns * kRun + lane % 4 * 2;
      const float* first = weight + (problem.transposed ? (input * Group + output % Group) * kTaps + kTaps - 1 - tap
                                                        : (output * Group + input % Group) * kTaps + tap);
      const bool joined = output < problem.channels && input / Group == output / Group;
      const int next = problem.transposed ? Group * kTaps : kTaps;
      words[tap][word] = pair_of<T>(joined ? first[0] : 0.f, joined ? first[next] : 0.f);
    }
  }

  // For one half of the slice's outputs, and one run of the patch's inputs.
  __device__ unsigned word(int tap, int half, int run) const {
    if (kRuns == 1 && run != half) return 0;
    return words[tap][(half * kRuns + run % kRuns) * kWarp + threadIdx.x % kWarp];
  }
};

template <int Group>
struct ForConvolving {
  Patch<Group> patch;
  Position positions[kMostPositions];
  Weights<Group> weights;
  float scales[kSlice], shifts[kSlice];
};

template <class T, int Group>
__global__ void __launch_bounds__(kThreads, 3)
    convolve(Problem problem, const T* __restrict__ maps, const float* __restrict__ weight, Norm norm,
             T* __restrict__ out) {
  auto& shared = shared_memory<ForConvolving<Group>>();
  const int slice = blockIdx.x % problem.slices(), lane = threadIdx.x % kWarp;
  const int count = ceil_div(problem.positions(), kMatrices * kRows) * kMatrices * kRows;
  const Tile tile(problem, blockIdx.x / problem.slices());
  tile.start_copying(problem, maps, slice, shared.patch);
  shared.weights.template fill<T>(problem, weight, slice);
  for (int index = threadIdx.x; index < count; index += kThreads)
    shared.positions[index] = tile.position(problem, index);
  if (const int channel = slice * kSlice + threadIdx.x; norm.gain && threadIdx.x < kSlice) {
    shared.scales[threadIdx.x] = norm.scale(min(channel, problem.channels - 1));
    shared.shifts[threadIdx.x] = norm.shift(min(channel, problem.channels - 1));
  }
  await_copies();
  __syncthreads();

  for (int first = threadIdx.x / kWarp * kMatrices * kRows; first < count; first += kWarps * kMatrices * kRows) {
    Position own[kMatrices];
    unsigned used = 0;
#pragma unroll
    for (int i = 0; i < kMatrices; ++i)
      own[i] = shared.positions[first + i * kRows + lane % kRows], used |= own[i].taps;
#pragma unroll
    for (int apart = kRows / 2; apart > 0; apart /= 2) used |= __shfl_xor_sync(~0u, used, apart);

    float sums[kMatrices][2][4] = {};
#pragma unroll 1
    for (int line = 0; line < kTaps / 3; ++line) {
      if (!(used >> 3 * line & 7)) continue;
#pragma unroll
      for (int column = 0; column < 3; ++column) {
        const int tap = 3 * line + column, offset = tile.offset(problem, line / 3, line % 3, column);
#pragma unroll
        for (int run = 0; run < Patch<Group>::kRuns; run += 2) {
          const Weights<Group>& weights = shared.weights;
          const uint4 b{weights.word(tap, 0, run), weights.word(tap, 0, run + 1), weights.word(tap, 1, run),
                        weights.word(tap, 1, run + 1)};
#pragma unroll
          for (int i = 0; i < kMatrices; ++i) {
            const uint4 inputs = load_matrices<false>(shared.patch.row(own[i], tap, offset, run));
            mma<T>(sums[i][0], inputs, b.x, b.y), mma<T>(sums[i][1], inputs, b.z, b.w);
          }
        }
      }
    }

    // A lane has two channels of each half. It swaps a pair with its neighbour, so that four lanes store 32 bytes.
    const int channel = slice * kSlice + lane % 2 * kRun + lane % 4 / 2 * 4;
#pragma unroll
    for (int i = 0; i < 2 * kMatrices; ++i) {
      unsigned pairs[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto finished = [&](int column) {
          const int at = half * kRun + lane % 4 * 2 + column;
          const float sum = sums[i / 2][half][i % 2 * 2 + column];
          return norm.gain ? relu(sum * shared.scales[at] + shared.shifts[at]) : sum;
        };
        pairs[half] = pair_of<T>(finished(0), finished(1));
      }
      const unsigned other = __shfl_xor_sync(~0u, lane % 2 ? pairs[0] : pairs[1], 1);
      const int position = shared.positions[first + i * 8 + lane / 4].in_maps;
      if (position < 0 || channel >= problem.channels) continue;
      *reinterpret_cast<uint2*>(out + position * problem.channels + channel) =
          lane % 2 ? uint2{other, pairs[1]} : uint2{pairs[0], other};
    }
  }
}

template <int Group>
union ForCorrelating {
  struct {
    Patch<Group> patch;
    uint4 grad_output[2][kMostPositions];
    Position positions[kMostPositions];
  } tile;
  float grad_weight[kSlice * Group * kTaps];
};

// A block sums one slice's weights over its split of the tiles.
template <class T, int Group>
__global__ void __launch_bounds__(kThreads, 2)
    correlate(Problem problem, int splits, const T* __restrict__ maps, const T* __restrict__ grad_output,
              float* __restrict__ partials) {
  constexpr int kRuns = Patch<Group>::kRuns;
  auto& shared = shared_memory<ForCorrelating<Group>>();
  const int slice = blockIdx.x % problem.slices(), split = blockIdx.x / problem.slices();
  const int line = threadIdx.x / kWarp, lane = threadIdx.x % kWarp,
            count = ceil_div(problem.positions(), kRows) * kRows;

  float sums[3][kRuns][4] = {};
  for (int which = split; which < problem.tiles.volume(); which += splits) {
    const Tile tile(problem, which);
    tile.start_copying(problem, maps, slice, shared.tile.patch);
    for (int index = threadIdx.x; index < count; index += kThreads) {
      const int position = (shared.tile.positions[index] = tile.position(problem, index)).in_maps;
#pragma unroll
      for (int run = 0; run < 2; ++run) {
        const int channel = slice * kSlice + run * kRun;
        uint4* to = &shared.tile.grad_output[run][index];
        position >= 0 && channel < problem.channels
            ? copy_async(to, grad_output + position * problem.channels + channel)
            : void(*to = {});
      }
    }
    await_copies();
    __syncthreads();
#pragma unroll 2
    for (int index = lane % kRows; index < count; index += kRows) {
      const Position position = shared.tile.positions[index];
      const uint4 across = load_matrices<true>(&shared.tile.grad_output[lane / kRows][index]);
      const uint4 a{across.x, across.z, across.y, across.w};
#pragma unroll
      for (int column = 0; column < 3; ++column) {
        const int tap = 3 * line + column, offset = tile.offset(problem, line / 3, line % 3, column);
#pragma unroll
        for (int run = 0; run < kRuns; run += 2) {
          const uint4 b = load_matrices<true>(shared.tile.patch.row(position, tap, offset, run));
          mma<T>(sums[column][run], a, b.x, b.y), mma<T>(sums[column][run + 1], a, b.z, b.w);
        }
      }
    }
    __syncthreads();
  }

  // Through shared memory, into PyTorch's order, without the products of channels in different groups.
#pragma unroll
  for (int i = 0; i < 3 * kRuns * 4; ++i) {
    const int column = i / 4 / kRuns, run = i / 4 % kRuns;
    const int output = i % 4 / 2 * 8 + lane / 4, input = run * kRun + lane % 4 * 2 + i % 2;
    if (input / Group != output / Group) continue;
    shared.grad_weight[(output * Group + input % Group) * kTaps + 3 * line + column] = sums[column][run][i % 4];
  }
  __syncthreads();
  float* own = partials + (split * problem.channels + slice * kSlice) * Group * kTaps;
  const int size = min(kSlice, problem.channels - slice * kSlice) * Group * kTaps;
  for (int index = threadIdx.x; index < size; index += kThreads) own[index] = shared.grad_weight[index];
}

__global__ void sum_splits(Problem problem, int group, int splits, const float* __restrict__ partials,
                           float* __restrict__ grad_weight) {
  const int size = problem.channels * group * kTaps;
  if (thread_in_grid() >= size) return;
  float total = 0.f;
#pragma unroll 16
  for (int split = 0; split < splits; ++split) total += partials[split * size + thread_in_grid()];
  grad_weight[thread_in_grid()] = total;
}

// Halves the tile until it fits, and until there is work for the whole GPU. Whole rows avoid bank conflicts.
template <int Group>
Problem problem_of(Box input, int channels, int stride, bool transposed) {
  const Box output{input[0], ceil_div(input[1], stride), ceil_div(input[2], stride), ceil_div(input[3], stride)};
  Problem problem{channels, stride, transposed, transposed ? output : input, transposed ? input : output, {}, {}};
  for (Box& tile = problem.tile = problem.to;;) {
    Box patch = tile;
    for (int axis = 0; axis < 4; ++axis) {
      problem.tiles[axis] = ceil_div(problem.to[axis], max(1, tile[axis]));
      const int read = problem.spreads() ? tile[axis] / 2 + 2 : (tile[axis] - 1) * stride + 3;
      if (axis) patch[axis] = min(read, problem.from[axis]);
    }
    const bool fits = patch.volume() <= Patch<Group>::kPitch - kZeros && problem.positions() <= kMostPositions;
    const bool too_few = problem.tiles.volume() * problem.slices() < kEnoughBlocks && problem.positions() > 200;
    if (fits && !too_few) return problem;
    const int axis = tile[0] > 1 ? 0 : tile[3] > 8 * max(tile[1], tile[2]) ? 3 : tile[1] >= tile[2] ? 1 : 2;
    tile[axis] = ceil_div(tile[axis], 2);
  }
}

// Calls `launch` with a value of the element type, and the group's size as a constant.
template <class Launch>
const char* for_half_and_group(int element, int group, Launch launch) {
  return for_element(element, [&](auto zero) {
    if constexpr (sizeof(zero) == 2) {
      if (group == 4) launch(zero, std::integral_constant<int, 4>{});
      if (group == 8) launch(zero, std::integral_constant<int, 8>{});
      if (group == 16) launch(zero, std::integral_constant<int, 16>{});
      if (group == 32) launch(zero, std::integral_constant<int, 32>{});
    }
  });
}

}  // namespace

// As `grouped_conv`, but with no scratch.
extern "C" const char* grouped_conv_mma(cudaStream_t stream, int element, int batch, int channels, int depth,
                                        int height, int width, int group, int stride, int transposed, const void* maps,
                                        const float* weight, const float* gain, const float* bias, const float* mean,
                                        const float* variance, float epsilon, void* out) {
  return for_half_and_group(element, group, [&](auto zero, auto size) {
    using T = decltype(zero);
    constexpr int kGroup = decltype(size)::value;
    const Problem problem = problem_of<kGroup>({batch, depth, height, width}, channels, stride, transposed);
    Launcher<kThreads>{stream, sizeof(ForConvolving<kGroup>)}.blocks(
        problem.tiles.volume() * problem.slices(), convolve<T, kGroup>, problem, static_cast<const T*>(maps), weight,
        Norm{gain, bias, mean, variance, epsilon}, static_cast<T*>(out));
  });
}

// As `grouped_conv_weight_gradient`. It may use fewer splits than there is scratch for.
extern "C" const char* grouped_conv_mma_weight_gradient(cudaStream_t stream, int element, int batch, int channels,
                                                        int depth, int height, int width, int group, int stride,
                                                        int most_splits, const void* maps, const void* grad_output,
                                                        float* partials, float* out) {
  return for_half_and_group(element, group, [&](auto zero, auto size) {
    using T = decltype(zero);
    constexpr int kGroup = decltype(size)::value;
    const Problem problem = problem_of<kGroup>({batch, depth, height, width}, channels, stride, false);
    const int splits = min(most_splits, problem.tiles.volume());
    Launcher<kThreads>{stream, sizeof(ForCorrelating<kGroup>)}.blocks(
        splits * problem.slices(), correlate<T, kGroup>, problem, splits, static_cast<const T*>(maps),
        static_cast<const T*>(grad_output), splits > 1 ? partials : out);
    if (splits == 1) return;
    Launcher<kThreads>{stream}.threads(channels * group * kTaps, sum_splits, problem, group, splits,
                                       static_cast<const float*>(partials), out);
  });
}
