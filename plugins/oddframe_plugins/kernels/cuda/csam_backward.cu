// CSAM's backward pass. It reads the maps and grad_output twice each, and writes once. A ReLU adds a read of the output
// and a write of the gradient that passes it, which is also the residual's. See csam.cuh.
//
// With scaled = maps * channel_gate, the gradient flows to `scaled` directly, times the position gate, and through that
// position's mean and maximum. It flows to the maps from `scaled`, and through each channel's mean and maximum.
#include "csam.cuh"

namespace {

// Gradients of the small tables. Those of a mean are already divided by its count.
struct Grads {
  float* position_parts;  // [slices, N, P]: of the position gate, from each slice
  float* positions;       // [3, N, P]: of the mean, the largest, and the gate's logit
  float* channel_parts;   // [2, N, chunks, C]: of the channel gate, directly and through the positions' pools
  float* channels;        // [3, N, C]: like `positions`
  float* hidden;          // [2, N, units]
  float* filter_parts;    // [splits, 2, 7, 7, 7]
  int splits;

  __device__ float* position_row(const Problem& problem, int row) const {
    return positions + row * problem.all_positions();
  }
  __device__ float* channel_row(const Problem& problem, int row, int sample) const {
    return channels + (row * problem.batch + sample) * problem.channels;
  }
};
constexpr int kLogit = 2;

// The gradient of the channel-scaled maps at one position through its two pools.
struct ThroughPools {
  float grad_mean, grad_max, at;

  __device__ static ThroughPools of(const Problem& problem, const Grads& grads, int position) {
    return {grads.position_row(problem, kMean)[position], grads.position_row(problem, kMax)[position],
            problem.position_row(kAt)[position]};
  }

  __device__ float operator()(int channel) const {
    return channel == static_cast<int>(at) ? grad_mean + grad_max : grad_mean;
  }
};

template <class T>
struct AtPosition {
  Packed<T> run;
  ThroughPools through_pools;
  float position_gate;
};

// `out` and `passed` are null if there is no ReLU.
template <class T, bool Rectified>
__global__ void __launch_bounds__(kThreads)
    gates_backward(Problem problem, Grads grads, const T* __restrict__ maps, const T* __restrict__ grad_output,
                   const T* __restrict__ out, T* __restrict__ passed) {
  const Share share(problem);
  const Run gate = share.has_channels ? load(problem.channel_row(kGate, share.sample) + share.channel) : Run{};
  float grad_channels[kRun] = {};
  // Every lane goes round as often, for the shuffle's sake.
#pragma unroll 2
  for (int first = share.begin; first < share.end; first += kTeams) {
    const int position = first + share.team;
    float grad_position = 0.f;
    if (position < share.end && share.has_channels) {
      const int offset = position * problem.channels + share.channel;
      const Run values = load(maps + offset), outputs = Rectified ? load(out + offset) : Run{};
      const float position_gate = problem.position_row(kGate)[position];
      Run grad = load(grad_output + offset);
      if (Rectified) {
#pragma unroll
        for (int i = 0; i < kRun; ++i) grad.at[i] = outputs.at[i] <= 0.f ? 0.f : grad.at[i];
        store(passed + offset, grad);
      }
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const float product = grad.at[i] * values.at[i];
        grad_position += product * gate.at[i], grad_channels[i] += product * position_gate;
      }
    }
    grad_position = sum_lanes<kTeam>(grad_position);
    if (position < share.end && threadIdx.x % kTeam == 0) {
      grads.position_parts[share.slice * problem.all_positions() + position] = grad_position;
    }
  }
  share.add_up(problem, grad_channels, grads.channel_parts);
}

__global__ void __launch_bounds__(kThreads) position_logits_backward(Problem problem, Grads grads) {
  const int position = thread_in_grid();
  if (position >= problem.all_positions()) return;
  float sum = 0.f;
#pragma unroll 4
  for (int slice = 0; slice < problem.slices(); ++slice)
    sum += grads.position_parts[slice * problem.all_positions() + position];
  const float gate = problem.position_row(kGate)[position];
  grads.position_row(problem, kLogit)[position] = sum * gate * (1.f - gate);
}

__global__ void __launch_bounds__(kThreads) position_pools_backward(Problem problem, Grads grads) {
  const int pool = blockIdx.x % 2;
  const auto add = [&](const Strip& strip, int planes, auto& sums) {
    strip.add_filtered<-1>(grads.position_row(problem, kLogit), problem.filter + pool * kTaps, planes, sums);
  };
  filter_strips(problem, blockIdx.x / 2, add, [&](int position, float sum) {
    grads.position_row(problem, pool)[position] = sum / (pool == kMean ? problem.channels : 1);
  });
}

// A warp sums one column of one pool's filter, over its split of the strips.
__global__ void __launch_bounds__(kThreads) filter_backward(Problem problem, Grads grads) {
  const int job = thread_in_grid() / kWarp, lane = threadIdx.x % kWarp;
  const int column = job % kSide, plane = job / kSide % kSide, pool = job / (kSide * kSide) % 2;
  const int split = job / (2 * kSide * kSide);
  if (split >= grads.splits) return;
  float sums[kSide] = {};
  for (int index = split * kWarp + lane; index < Strip::count(problem); index += grads.splits * kWarp) {
    const Strip strip(problem, index);
    if (!strip.has_offset(plane - kRadius, column - kRadius)) continue;
    float own[Strip::kRows];
#pragma unroll
    for (int row = 0; row < Strip::kRows; ++row) {
      own[row] = strip.has(row) ? grads.position_row(problem, kLogit)[strip.position(row)] : 0.f;
    }
    strip.for_each_pair(problem.position_row(pool), plane - kRadius, column - kRadius,
                        [&](float value, int row, int rows) { sums[rows + kRadius] += value * own[row]; });
  }
#pragma unroll
  for (int row = 0; row < kSide; ++row) {
    const float sum = sum_lanes<kWarp>(sums[row]);
    if (lane == 0) grads.filter_parts[(split * 2 + pool) * kTaps + (plane * kSide + row) * kSide + column] = sum;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    channel_gate_backward(Problem problem, Grads grads, const T* __restrict__ maps) {
  const Share share(problem);
  float sums[kRun] = {};
  const auto read = [&](int position, int offset) {
    return AtPosition<T>{fetch(maps + offset), ThroughPools::of(problem, grads, position), 0.f};
  };
  share.for_each<kInFlight<T>>(problem, read, [&](int, int, const AtPosition<T>& got) {
    const Run values = got.run.floats();
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] += values.at[i] * got.through_pools(share.channel + i);
  });
  share.add_up(problem, sums, grads.channel_parts + problem.chunks * problem.all_channels());
}

// Every block finishes its sample's logits for itself. A team's lanes take the block's units, and teams the channels.
__global__ void __launch_bounds__(kThreads) hidden_backward(Problem problem, Grads grads) {
  __shared__ float grad_logits[kMostChannels], found[kTeams][kUnitsInBlock];
  const int sample = blockIdx.x / problem.unit_blocks(),
            first_unit = blockIdx.x % problem.unit_blocks() * kUnitsInBlock;
  for (int channel = threadIdx.x; channel < problem.channels; channel += kThreads) {
    const float* parts = grads.channel_parts + sample * problem.chunks * problem.channels + channel;
    float sum = 0.f;
#pragma unroll 8
    for (int chunk = 0; chunk < problem.chunks; ++chunk) {
      sum += parts[chunk * problem.channels] + parts[(problem.batch * problem.chunks + chunk) * problem.channels];
    }
    const float gate = problem.channel_row(kGate, sample)[channel];
    grad_logits[channel] = sum * gate * (1.f - gate);
    if (first_unit == 0) grads.channel_row(problem, kLogit, sample)[channel] = grad_logits[channel];
  }
  __syncthreads();
  const int team = threadIdx.x / kTeam, lane = threadIdx.x % kTeam, unit = min(first_unit + lane, problem.units - 1);
  float sum = 0.f;
#pragma unroll 8
  for (int channel = team; channel < problem.channels; channel += kTeams) {
    sum += problem.widen[channel * problem.units + unit] * grad_logits[channel];
  }
  found[team][lane] = sum;
  __syncthreads();
  if (team > kMax || first_unit + lane >= problem.units) return;  // the first two teams write, one for each pool
  sum = 0.f;
  for (int other = 0; other < kTeams; ++other) sum += found[other][lane];
  const int index = (team * problem.batch + sample) * problem.units + unit;
  grads.hidden[index] = problem.hidden[index] <= 0.f ? 0.f : sum;
}

__global__ void __launch_bounds__(kThreads) channel_pools_backward(Problem problem, Grads grads) {
  if (thread_in_grid() >= problem.all_channels()) return;
  const int sample = thread_in_grid() / problem.channels, channel = thread_in_grid() % problem.channels;
  float grad_mean = 0.f, grad_max = 0.f;
#pragma unroll 8
  for (int unit = 0; unit < problem.units; ++unit) {
    const float weight = problem.narrow[unit * problem.channels + channel];
    grad_mean += weight * grads.hidden[sample * problem.units + unit];
    grad_max += weight * grads.hidden[(problem.batch + sample) * problem.units + unit];
  }
  grads.channel_row(problem, kMean, sample)[channel] = grad_mean / problem.positions();
  grads.channel_row(problem, kMax, sample)[channel] = grad_max;
}

// A thread makes the same element of each of the three gradients that has so many.
__global__ void __launch_bounds__(kThreads)
    weights_backward(Problem problem, Grads grads, float* grad_narrow, float* grad_widen, float* grad_filter) {
  const int index = thread_in_grid();
  if (index < problem.units * problem.channels) {
    const int unit = index / problem.channels, channel = index % problem.channels;
    float narrow = 0.f, widen = 0.f;
#pragma unroll 4
    for (int sample = 0; sample < problem.batch; ++sample) {
      const float* grad_unit = grads.hidden + sample * problem.units + unit;
      narrow += grad_unit[0] * problem.channel_row(kMean, sample)[channel];
      narrow += grad_unit[problem.batch * problem.units] * problem.channel_row(kMax, sample)[channel];
      widen += grads.channel_row(problem, kLogit, sample)[index / problem.units] *
               problem.activation(sample, index % problem.units);
    }
    grad_narrow[index] = narrow, grad_widen[index] = widen;
  }
  if (index < 2 * kTaps) {
    float sum = 0.f;
#pragma unroll 8
    for (int split = 0; split < grads.splits; ++split) sum += grads.filter_parts[split * 2 * kTaps + index];
    grad_filter[index] = sum;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    maps_backward(Problem problem, Grads grads, const T* __restrict__ passed, T* __restrict__ grad_maps) {
  const Share share(problem);
  if (!share.has_channels) return;
  const Run gate = load(problem.channel_row(kGate, share.sample) + share.channel);
  const Run at = load(problem.channel_row(kAt, share.sample) + share.channel);
  const Run grad_mean = load(grads.channel_row(problem, kMean, share.sample) + share.channel);
  const Run grad_max = load(grads.channel_row(problem, kMax, share.sample) + share.channel);
  const auto read = [&](int position, int offset) {
    return AtPosition<T>{fetch(passed + offset), ThroughPools::of(problem, grads, position),
                         problem.position_row(kGate)[position]};
  };
  share.for_each<kInFlight<T>>(problem, read, [&](int position, int offset, const AtPosition<T>& got) {
    Run grad = got.run.floats();
    const float own_position = position - share.sample * problem.positions();
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float grad_scaled = grad.at[i] * got.position_gate + got.through_pools(share.channel + i);
      grad.at[i] = grad_scaled * gate.at[i] + grad_mean.at[i] + (own_position == at.at[i] ? grad_max.at[i] : 0.f);
    }
    store(grad_maps + offset, grad);
  });
}

}  // namespace

// The six arguments from `position_parts` on are scratch, shaped as in `Grads`.
extern "C" const char* csam_backward(cudaStream_t stream, int element, int batch, int channels, int depth, int height,
                                     int width, int units, int chunks, const float* narrow, const float* widen,
                                     const float* filter, float* channel_table, float* position_table, float* hidden,
                                     const void* maps, const void* grad_output, const void* out, int splits,
                                     float* position_parts, float* grad_positions, float* channel_parts,
                                     float* grad_channels, float* grad_hidden, float* filter_parts, void* grad_maps,
                                     void* passed, float* grad_narrow, float* grad_widen, float* grad_filter) {
  const Problem problem{batch, channels, {depth, height, width}, units,          chunks, narrow,
                        widen, filter,   channel_table,          position_table, hidden};
  const Grads grads{position_parts, grad_positions, channel_parts, grad_channels, grad_hidden, filter_parts, splits};
  const Launcher<kThreads> launch{stream};
  return for_element(element, [&](auto zero) {
    using T = decltype(zero);
    const T* input = static_cast<const T*>(maps);
    launch.blocks(problem.shares(), out ? gates_backward<T, true> : gates_backward<T, false>, problem, grads, input,
                  static_cast<const T*>(grad_output), static_cast<const T*>(out), static_cast<T*>(passed));
    launch.threads(problem.all_positions(), position_logits_backward, problem, grads);
    launch.blocks(2 * Strip::blocks(problem), position_pools_backward, problem, grads);
    launch.threads(splits * 2 * kSide * kSide * kWarp, filter_backward, problem, grads);
    launch.blocks(problem.shares(), channel_gate_backward<T>, problem, grads, input);
    launch.blocks(batch * problem.unit_blocks(), hidden_backward, problem, grads);
    launch.threads(problem.all_channels(), channel_pools_backward, problem, grads);
    launch.threads(units * channels + 2 * kTaps, weights_backward, problem, grads, grad_narrow, grad_widen,
                   grad_filter);
    launch.blocks(problem.shares(), maps_backward<T>, problem, grads, static_cast<const T*>(out ? passed : grad_output),
                  static_cast<T*>(grad_maps));
  });
}
