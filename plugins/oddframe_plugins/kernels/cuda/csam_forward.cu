// CSAM's forward pass. It reads the maps three times, and the residual once, and writes once. See csam.cuh.
#include "csam.cuh"

namespace {

// The sum of some numbers, the largest, and the first index that has it.
struct Pool {
  float sum, most;
  int at;

  __device__ static Pool empty() { return {0.f, -INFINITY, 0}; }

  // Indices must rise from one call to the next.
  __device__ void add(float value, int index) {
    sum += value;
    if (value > most) most = value, at = index;
  }

  __device__ void operator+=(const Pool& other) {
    sum += other.sum;
    if (other.most > most || (other.most == most && other.at < at)) most = other.most, at = other.at;
  }
};

__device__ inline float sigmoid(float logit) { return 1.f / (1.f + expf(-logit)); }

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    pool_over_positions(Problem problem, const T* __restrict__ maps, Pool* partials) {
  const Share share(problem);
  const int origin = share.sample * problem.positions();
  Pool pools[kRun];
#pragma unroll
  for (Pool& pool : pools) pool = Pool::empty();
  const auto read = [&](int, int offset) { return fetch(maps + offset); };
  share.for_each<kInFlight<T>>(problem, read, [&](int position, int, const Packed<T>& got) {
    const Run values = got.floats();
#pragma unroll
    for (int i = 0; i < kRun; ++i) pools[i].add(values.at[i], position - origin);
  });
  share.add_up(problem, pools, partials);
}

// Every block finishes its sample's pools for itself, which is cheaper than another launch. A warp makes one unit.
__global__ void __launch_bounds__(kThreads) narrow(Problem problem, const Pool* __restrict__ partials) {
  __shared__ float means[kMostChannels], mosts[kMostChannels];
  const int sample = blockIdx.x / problem.unit_blocks(),
            first_unit = blockIdx.x % problem.unit_blocks() * kUnitsInBlock;
  for (int channel = threadIdx.x; channel < problem.channels; channel += kThreads) {
    Pool pool = Pool::empty();
#pragma unroll 8
    for (int chunk = 0; chunk < problem.chunks; ++chunk) {
      pool += partials[(sample * problem.chunks + chunk) * problem.channels + channel];
    }
    means[channel] = pool.sum / problem.positions(), mosts[channel] = pool.most;
    if (first_unit == 0) {
      problem.channel_row(kMean, sample)[channel] = means[channel];
      problem.channel_row(kMax, sample)[channel] = pool.most;
      problem.channel_row(kAt, sample)[channel] = pool.at;
    }
  }
  __syncthreads();
  const int unit = first_unit + threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  if (unit >= problem.units) return;
  float of_mean = 0.f, of_most = 0.f;
#pragma unroll 8
  for (int channel = lane; channel < problem.channels; channel += kWarp) {
    const float weight = problem.narrow[unit * problem.channels + channel];
    of_mean += weight * means[channel], of_most += weight * mosts[channel];
  }
  of_mean = sum_lanes<kWarp>(of_mean), of_most = sum_lanes<kWarp>(of_most);
  if (lane == 0) {
    problem.hidden[sample * problem.units + unit] = of_mean;
    problem.hidden[(problem.batch + sample) * problem.units + unit] = of_most;
  }
}

// A team makes one channel's gate. Teams past the end repeat the last, as a shuffle needs the whole warp.
__global__ void __launch_bounds__(kThreads) widen(Problem problem) {
  const int team = thread_in_grid() / kTeam, lane = threadIdx.x % kTeam, index = min(team, problem.all_channels() - 1);
  const int sample = index / problem.channels, channel = index % problem.channels;
  float logit = 0.f;
#pragma unroll 4
  for (int unit = lane; unit < problem.units; unit += kTeam) {
    logit += problem.widen[channel * problem.units + unit] * problem.activation(sample, unit);
  }
  logit = sum_lanes<kTeam>(logit);
  if (lane == 0 && team == index) problem.channel_row(kGate, sample)[channel] = sigmoid(logit);
}

// A team pools one position of the channel-scaled maps.
template <class T>
__global__ void __launch_bounds__(kThreads) pool_over_channels(Problem problem, const T* __restrict__ maps) {
  const int team = thread_in_grid() / kTeam, lane = threadIdx.x % kTeam,
            position = min(team, problem.all_positions() - 1);
  const float* gates = problem.channel_row(kGate, position / problem.positions());
  Pool pool = Pool::empty();
#pragma unroll 4
  for (int channel = lane * kRun; channel < problem.channels; channel += kSlice) {
    const Run values = load(maps + position * problem.channels + channel), gate = load(gates + channel);
#pragma unroll
    for (int i = 0; i < kRun; ++i) pool.add(values.at[i] * gate.at[i], channel + i);
  }
#pragma unroll
  for (int apart = kTeam / 2; apart > 0; apart /= 2) {
    pool += Pool{__shfl_xor_sync(~0u, pool.sum, apart), __shfl_xor_sync(~0u, pool.most, apart),
                 __shfl_xor_sync(~0u, pool.at, apart)};
  }
  if (lane == 0 && team == position) {
    problem.position_row(kMean)[position] = pool.sum / problem.channels;
    problem.position_row(kMax)[position] = pool.most;
    problem.position_row(kAt)[position] = pool.at;
  }
}

__global__ void __launch_bounds__(kThreads) gate_positions(Problem problem) {
  const auto add = [&](const Strip& strip, int planes, auto& logits) {
    strip.add_filtered<1>(problem.position_row(kMean), problem.filter, planes, logits);
    strip.add_filtered<1>(problem.position_row(kMax), problem.filter + kTaps, planes, logits);
  };
  filter_strips(problem, blockIdx.x, add,
                [&](int position, float logit) { problem.position_row(kGate)[position] = sigmoid(logit); });
}

template <class T, bool Sum>
__global__ void __launch_bounds__(kThreads, 3)
    scale(Problem problem, const T* __restrict__ maps, const T* __restrict__ residual, bool rectify,
          T* __restrict__ out) {
  const Share share(problem);
  if (!share.has_channels) return;
  const Run gate = load(problem.channel_row(kGate, share.sample) + share.channel);
  struct Got {
    Packed<T> values, residual;
    float position_gate;
  };
  const auto read = [&](int position, int offset) {
    return Got{fetch(maps + offset), Sum ? fetch(residual + offset) : Packed<T>{},
               problem.position_row(kGate)[position]};
  };
  share.for_each<kInFlight<T>>(problem, read, [&](int, int offset, const Got& got) {
    const Run values = got.values.floats();
    Run sums = got.residual.floats();
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      sums.at[i] += values.at[i] * gate.at[i] * got.position_gate;
      if (rectify) sums.at[i] = relu(sums.at[i]);
    }
    store(out + offset, sums);
  });
}

}  // namespace

// `residual` may be null. `partials` is scratch, [N, chunks, C, 3] floats.
extern "C" const char* csam_forward(cudaStream_t stream, int element, int batch, int channels, int depth, int height,
                                    int width, int units, int chunks, const float* narrow_weight,
                                    const float* widen_weight, const float* filter, float* channel_table,
                                    float* position_table, float* hidden, const void* maps, const void* residual,
                                    int rectify, void* partials, void* out) {
  const Problem problem{batch,        channels, {depth, height, width}, units,          chunks, narrow_weight,
                        widen_weight, filter,   channel_table,          position_table, hidden};
  const Launcher<kThreads> launch{stream};
  return for_element(element, [&](auto zero) {
    using T = decltype(zero);
    const T* input = static_cast<const T*>(maps);
    launch.blocks(problem.shares(), pool_over_positions<T>, problem, input, static_cast<Pool*>(partials));
    launch.blocks(batch * problem.unit_blocks(), narrow, problem, static_cast<const Pool*>(partials));
    launch.blocks(ceil_div(problem.all_channels(), kTeams), widen, problem);
    launch.blocks(ceil_div(problem.all_positions(), kTeams), pool_over_channels<T>, problem, input);
    launch.blocks(Strip::blocks(problem), gate_positions, problem);
    launch.blocks(problem.shares(), residual ? scale<T, true> : scale<T, false>, problem, input,
                  static_cast<const T*>(residual), rectify != 0, static_cast<T*>(out));
  });
}
