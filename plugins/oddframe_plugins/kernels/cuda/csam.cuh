// CSAM, channel then spatial: out = maps * channel_gate[c] * position_gate[p], then a residual sum and a ReLU if asked.
//
// It does a few operations for each element, so memory is the floor, and the design counts passes over the maps. The
// channel gate needs every position, and the position gate needs the channel gate and its neighbours' pools: so three
// passes each way. Only small tables lie between them; the channel-scaled maps are never stored.
#pragma once

#include "basics.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kTeam = 8, kTeams = kThreads / kTeam;  // a team is the lanes that share a position
constexpr int kSlice = kTeam * kRun;                 // channels; 128 bytes in half precision
constexpr int kMostChannels = 4096;                  // that the gates' kernels hold in shared memory
constexpr int kUnitsInBlock = 8;                     // hidden units of the channel gate
constexpr int kSide = 7, kRadius = kSide / 2, kTaps = kSide * kSide * kSide;

// The rows of the two tables that the forward pass keeps for the backward one. Where several are the largest, `kAt` is
// the first, and takes the whole gradient. It is a float, which is exact up to 2^24.
enum Row { kMean, kMax, kAt, kGate };

struct Problem {
  int batch, channels;
  Extent extent;
  int units;
  int chunks;  // that a sample's positions are divided into

  const float *narrow, *widen, *filter;  // [units, C], [C, units], [2, 7, 7, 7]
  float* channel_table;                  // [4, N, C]
  float* position_table;                 // [4, N, P]
  float* hidden;                         // [2, N, units], from the mean and the largest, before the ReLU

  __host__ __device__ int positions() const { return extent.positions(); }
  __host__ __device__ int all_positions() const { return batch * positions(); }
  __host__ __device__ int all_channels() const { return batch * channels; }
  __host__ __device__ int slices() const { return ceil_div(channels, kSlice); }
  __host__ __device__ int shares() const { return batch * chunks * slices(); }
  __host__ __device__ int unit_blocks() const { return ceil_div(units, kUnitsInBlock); }
  __device__ float* channel_row(int row, int sample) const { return channel_table + (row * batch + sample) * channels; }
  __device__ float* position_row(int row) const { return position_table + row * all_positions(); }
  __device__ float activation(int sample, int unit) const {
    return relu(hidden[sample * units + unit]) + relu(hidden[(batch + sample) * units + unit]);
  }
};

// A block's part of a pass over the maps: one slice of the channels, at one chunk of a sample's positions. A thread
// keeps to the same eight channels, so what belongs to a channel stays in registers. Positions count through the whole
// batch.
struct Share {
  int sample, chunk, slice, team, channel, begin, end;
  bool has_channels;

  __device__ explicit Share(const Problem& problem) {
    slice = blockIdx.x % problem.slices();
    chunk = blockIdx.x / problem.slices() % problem.chunks;
    sample = blockIdx.x / problem.slices() / problem.chunks;
    team = threadIdx.x / kTeam;
    channel = slice * kSlice + threadIdx.x % kTeam * kRun;
    has_channels = channel < problem.channels;
    const int length = ceil_div(problem.positions(), problem.chunks);
    begin = sample * problem.positions() + chunk * length;
    end = min(begin + length, (sample + 1) * problem.positions());
  }

  // Calls use(position, offset in the maps, read(position, offset)) for this thread's positions. It reads `Ahead` of
  // them before it uses one, with no branch between, because memory is only kept busy by many loads in flight.
  template <int Ahead, class Read, class Use>
  __device__ __forceinline__ void for_each(const Problem& problem, Read read, Use use) const {
    if (!has_channels) return;
#pragma unroll 1
    for (int first = begin + team; first < end; first += Ahead * kTeams) {
      decltype(read(0, 0)) got[Ahead];
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        const int position = min(first + i * kTeams, end - 1);
        got[i] = read(position, position * problem.channels + channel);
      }
#pragma unroll
      for (int i = 0; i < Ahead; ++i) {
        const int position = first + i * kTeams;
        if (position < end) use(position, position * problem.channels + channel, got[i]);
      }
    }
  }

  // Adds up what the teams found for each channel, into `totals`, which is [N, chunks, C].
  template <class Value>
  __device__ __forceinline__ void add_up(const Problem& problem, const Value (&own)[kRun], Value* totals) const {
    __shared__ Value found[kTeams][kRun][kTeam];
#pragma unroll
    for (int i = 0; i < kRun; ++i) found[team][i][threadIdx.x % kTeam] = own[i];
    __syncthreads();
    const int in_slice = threadIdx.x, summed = slice * kSlice + in_slice;
    if (in_slice >= kSlice || summed >= problem.channels) return;
    Value total = found[0][in_slice % kRun][in_slice / kRun];
    for (int other = 1; other < kTeams; ++other) total += found[other][in_slice % kRun][in_slice / kRun];
    totals[(sample * problem.chunks + chunk) * problem.channels + summed] = total;
  }
};

// A thread's part of the 7x7x7 filter's work: four positions, one above another. Lanes run along a row, so they read
// neighbours, and ten reads serve 28 multiply-adds. The tables are small enough to stay in the cache.
struct Strip {
  static constexpr int kRows = 4;
  Extent extent;
  int sample, plane, top, column;

  __host__ __device__ static int count(const Problem& problem) {
    return problem.batch * problem.extent.depth * ceil_div(problem.extent.height, kRows) * problem.extent.width;
  }

  __host__ __device__ static int blocks(const Problem& problem) { return ceil_div(count(problem), kWarp); }

  __device__ Strip(const Problem& problem, int index) : extent(problem.extent) {
    const int down = ceil_div(extent.height, kRows), planes = index / extent.width / down;
    sample = planes / extent.depth, plane = planes % extent.depth;
    top = index / extent.width % down * kRows, column = index % extent.width;
  }

  __device__ bool has(int row) const { return within(top + row, extent.height); }
  __device__ bool has_offset(int planes, int columns) const {
    return within(plane + planes, extent.depth) && within(column + columns, extent.width);
  }
  __device__ int position(int row, int planes = 0, int columns = 0) const {
    return ((sample * extent.depth + plane + planes) * extent.height + top + row) * extent.width + column + columns;
  }

  // Calls visit(a value of `table`, row of the strip, rows from there to the value), for one column of the filter.
  template <class Visit>
  __device__ __forceinline__ void for_each_pair(const float* table, int planes, int columns, Visit visit) const {
#pragma unroll
    for (int read = -kRadius; read < kRows + kRadius; ++read) {
      const float value = has(read) && has_offset(planes, columns) ? table[position(read, planes, columns)] : 0.f;
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (within(read - row + kRadius, kSide)) visit(value, row, read - row);
      }
    }
  }

  // Adds `table` filtered by one plane of a 7x7x7 filter. `Direction` -1 mirrors the filter, which is its transpose.
  template <int Direction>
  __device__ __forceinline__ void add_filtered(const float* table, const float* filter, int planes,
                                               float (&sums)[kRows]) const {
    if (!within(planes + kRadius, kSide) || !has_offset(planes, 0)) return;
#pragma unroll
    for (int columns = -kRadius; columns <= kRadius; ++columns) {
      for_each_pair(table, planes, columns, [&](float value, int row, int rows) {
        sums[row] += value * filter[kTaps / 2 + Direction * ((planes * kSide + rows) * kSide + columns)];
      });
    }
  }
};

// A block filters 32 strips, a warp for each plane of the filter. Calls add(strip, planes away, sums) in every thread,
// and then finish(position, total) for each position.
template <class Add, class Finish>
__device__ __forceinline__ void filter_strips(const Problem& problem, int block, Add add, Finish finish) {
  __shared__ float of_planes[kThreads / kWarp][Strip::kRows][kWarp];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp, index = block * kWarp + lane;
  const Strip strip(problem, min(index, Strip::count(problem) - 1));
  float sums[Strip::kRows] = {};
  add(strip, warp - kRadius, sums);
#pragma unroll
  for (int row = 0; row < Strip::kRows; ++row) of_planes[warp][row][lane] = sums[row];
  __syncthreads();
  if (warp >= Strip::kRows || !strip.has(warp) || index >= Strip::count(problem)) return;
  float total = 0.f;
#pragma unroll
  for (int plane = 0; plane < kSide; ++plane) total += of_planes[plane][warp][lane];
  finish(strip.position(warp), total);
}

}  // namespace
