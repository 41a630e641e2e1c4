// CSAM's backward pass. It reads the maps and the output's slopes twice each, and writes once. A ReLU adds a read of
// the output and a write of the slopes that pass it, which are also the residual's. See csam.cuh.
//
// With scaled = maps * channel_gate, a slope reaches `scaled` directly, times the place gate, and through that place's
// mean and largest. It reaches the maps from `scaled`, and through each channel's mean and largest.
#include "csam.cuh"

namespace {

// Gradients of the small tables. Those of a mean are already divided by its count.
struct Slopes {
  float* place_parts;    // [slices, N, P]: of the place gate, from each slice
  float* places;         // [3, N, P]: of the mean, the largest, and the gate's logit
  float* channel_parts;  // [2, N, chunks, C]: of the channel gate, directly and through the places' pools
  float* channels;       // [3, N, C]: like `places`
  float* hidden;         // [2, N, units]
  float* filter_parts;   // [splits, 2, 7, 7, 7]
  int splits;

  __device__ float* of_places(const Problem& problem, int row) const { return places + row * problem.all_places(); }
  __device__ float* of_channels(const Problem& problem, int row, int sample) const {
    return channels + (row * problem.batch + sample) * problem.channels;
  }
};
constexpr int kLogit = 2;

// The slope that reaches the channel-scaled maps at one place through its two pools.
struct ThroughPools {
  float of_mean, of_most, at;

  __device__ static ThroughPools of(const Problem& problem, const Slopes& slopes, int place) {
    return {slopes.of_places(problem, kMean)[place], slopes.of_places(problem, kMost)[place],
            problem.of_places(kAt)[place]};
  }

  __device__ float operator()(int channel) const {
    return channel == static_cast<int>(at) ? of_mean + of_most : of_mean;
  }
};

template <class T>
struct AtPlace {
  Packed<T> run;
  ThroughPools through_pools;
  float place_gate;
};

// `out` and `passed` are null if there is no ReLU.
template <class T, bool Rectified>
__global__ void __launch_bounds__(kThreads)
    reach_gates(Problem problem, Slopes slopes, const T* __restrict__ maps, const T* __restrict__ given,
                const T* __restrict__ out, T* __restrict__ passed) {
  const Share share(problem);
  const Run gate = share.has_channels ? load(problem.of_channels(kGate, share.sample) + share.channel) : Run{};
  float of_channels[kRun] = {};
  // Every lane goes round as often, for the shuffle's sake.
#pragma unroll 2
  for (int first = share.begin; first < share.end; first += kTeams) {
    const int place = first + share.team;
    float of_place = 0.f;
    if (place < share.end && share.has_channels) {
      const int offset = place * problem.channels + share.channel;
      const Run values = load(maps + offset), outputs = Rectified ? load(out + offset) : Run{};
      const float place_gate = problem.of_places(kGate)[place];
      Run slope = load(given + offset);
      if (Rectified) {
#pragma unroll
        for (int i = 0; i < kRun; ++i) slope.at[i] = outputs.at[i] <= 0.f ? 0.f : slope.at[i];
        store(passed + offset, slope);
      }
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const float product = slope.at[i] * values.at[i];
        of_place += product * gate.at[i], of_channels[i] += product * place_gate;
      }
    }
    of_place = sum_lanes<kTeam>(of_place);
    if (place < share.end && threadIdx.x % kTeam == 0) {
      slopes.place_parts[share.slice * problem.all_places() + place] = of_place;
    }
  }
  share.add_up(problem, of_channels, slopes.channel_parts);
}

__global__ void __launch_bounds__(kThreads) reach_place_logits(Problem problem, Slopes slopes) {
  const int place = thread_in_grid();
  if (place >= problem.all_places()) return;
  float sum = 0.f;
#pragma unroll 4
  for (int slice = 0; slice < problem.slices(); ++slice)
    sum += slopes.place_parts[slice * problem.all_places() + place];
  const float gate = problem.of_places(kGate)[place];
  slopes.of_places(problem, kLogit)[place] = sum * gate * (1.f - gate);
}

__global__ void __launch_bounds__(kThreads) reach_place_pools(Problem problem, Slopes slopes) {
  const int pool = blockIdx.x % 2;
  const auto add = [&](const Strip& strip, int planes, auto& sums) {
    strip.add_filtered<-1>(slopes.of_places(problem, kLogit), problem.filter + pool * kTaps, planes, sums);
  };
  filter_strips(problem, blockIdx.x / 2, add, [&](int place, float sum) {
    slopes.of_places(problem, pool)[place] = sum / (pool == kMean ? problem.channels : 1);
  });
}

// A warp sums one column of one pool's filter, over its split of the strips.
__global__ void __launch_bounds__(kThreads) reach_filter(Problem problem, Slopes slopes) {
  const int job = thread_in_grid() / kWarp, lane = threadIdx.x % kWarp;
  const int column = job % kSide, plane = job / kSide % kSide, pool = job / (kSide * kSide) % 2;
  const int split = job / (2 * kSide * kSide);
  if (split >= slopes.splits) return;
  float sums[kSide] = {};
  for (int index = split * kWarp + lane; index < Strip::count(problem); index += slopes.splits * kWarp) {
    const Strip strip(problem, index);
    if (!strip.reaches(plane - kReach, column - kReach)) continue;
    float own[Strip::kRows];
#pragma unroll
    for (int row = 0; row < Strip::kRows; ++row) {
      own[row] = strip.has(row) ? slopes.of_places(problem, kLogit)[strip.place(row)] : 0.f;
    }
    strip.for_each_pair(problem.of_places(pool), plane - kReach, column - kReach,
                        [&](float value, int row, int rows) { sums[rows + kReach] += value * own[row]; });
  }
#pragma unroll
  for (int row = 0; row < kSide; ++row) {
    const float sum = sum_lanes<kWarp>(sums[row]);
    if (lane == 0) slopes.filter_parts[(split * 2 + pool) * kTaps + (plane * kSide + row) * kSide + column] = sum;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    reach_channel_gate(Problem problem, Slopes slopes, const T* __restrict__ maps) {
  const Share share(problem);
  float sums[kRun] = {};
  const auto read = [&](int place, int offset) {
    return AtPlace<T>{fetch(maps + offset), ThroughPools::of(problem, slopes, place), 0.f};
  };
  share.for_each<kInFlight<T>>(problem, read, [&](int, int, const AtPlace<T>& got) {
    const Run values = got.run.floats();
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] += values.at[i] * got.through_pools(share.channel + i);
  });
  share.add_up(problem, sums, slopes.channel_parts + problem.chunks * problem.all_channels());
}

// Every block finishes its sample's logits for itself. A team's lanes take the block's units, and teams the channels.
__global__ void __launch_bounds__(kThreads) reach_hidden(Problem problem, Slopes slopes) {
  __shared__ float of_logits[kMostChannels], found[kTeams][kUnitsInBlock];
  const int sample = blockIdx.x / problem.unit_blocks(),
            first_unit = blockIdx.x % problem.unit_blocks() * kUnitsInBlock;
  for (int channel = threadIdx.x; channel < problem.channels; channel += kThreads) {
    const float* parts = slopes.channel_parts + sample * problem.chunks * problem.channels + channel;
    float sum = 0.f;
#pragma unroll 8
    for (int chunk = 0; chunk < problem.chunks; ++chunk) {
      sum += parts[chunk * problem.channels] + parts[(problem.batch * problem.chunks + chunk) * problem.channels];
    }
    const float gate = problem.of_channels(kGate, sample)[channel];
    of_logits[channel] = sum * gate * (1.f - gate);
    if (first_unit == 0) slopes.of_channels(problem, kLogit, sample)[channel] = of_logits[channel];
  }
  __syncthreads();
  const int team = threadIdx.x / kTeam, lane = threadIdx.x % kTeam, unit = min(first_unit + lane, problem.units - 1);
  float sum = 0.f;
#pragma unroll 8
  for (int channel = team; channel < problem.channels; channel += kTeams) {
    sum += problem.widen[channel * problem.units + unit] * of_logits[channel];
  }
  found[team][lane] = sum;
  __syncthreads();
  if (team > kMost || first_unit + lane >= problem.units) return;  // the first two teams write, one for each pool
  sum = 0.f;
  for (int other = 0; other < kTeams; ++other) sum += found[other][lane];
  const int index = (team * problem.batch + sample) * problem.units + unit;
  slopes.hidden[index] = problem.hidden[index] <= 0.f ? 0.f : sum;
}

__global__ void __launch_bounds__(kThreads) reach_channel_pools(Problem problem, Slopes slopes) {
  if (thread_in_grid() >= problem.all_channels()) return;
  const int sample = thread_in_grid() / problem.channels, channel = thread_in_grid() % problem.channels;
  float of_mean = 0.f, of_most = 0.f;
#pragma unroll 8
  for (int unit = 0; unit < problem.units; ++unit) {
    const float weight = problem.narrow[unit * problem.channels + channel];
    of_mean += weight * slopes.hidden[sample * problem.units + unit];
    of_most += weight * slopes.hidden[(problem.batch + sample) * problem.units + unit];
  }
  slopes.of_channels(problem, kMean, sample)[channel] = of_mean / problem.places();
  slopes.of_channels(problem, kMost, sample)[channel] = of_most;
}

// A thread makes the same element of each of the three gradients that has so many.
__global__ void __launch_bounds__(kThreads)
    reach_weights(Problem problem, Slopes slopes, float* of_narrow, float* of_widen, float* of_filter) {
  const int index = thread_in_grid();
  if (index < problem.units * problem.channels) {
    const int unit = index / problem.channels, channel = index % problem.channels;
    float narrow = 0.f, widen = 0.f;
#pragma unroll 4
    for (int sample = 0; sample < problem.batch; ++sample) {
      const float* of_unit = slopes.hidden + sample * problem.units + unit;
      narrow += of_unit[0] * problem.of_channels(kMean, sample)[channel];
      narrow += of_unit[problem.batch * problem.units] * problem.of_channels(kMost, sample)[channel];
      widen += slopes.of_channels(problem, kLogit, sample)[index / problem.units] *
               problem.activation(sample, index % problem.units);
    }
    of_narrow[index] = narrow, of_widen[index] = widen;
  }
  if (index < 2 * kTaps) {
    float sum = 0.f;
#pragma unroll 8
    for (int split = 0; split < slopes.splits; ++split) sum += slopes.filter_parts[split * 2 * kTaps + index];
    of_filter[index] = sum;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    reach_maps(Problem problem, Slopes slopes, const T* __restrict__ passed, T* __restrict__ of_maps) {
  const Share share(problem);
  if (!share.has_channels) return;
  const Run gate = load(problem.of_channels(kGate, share.sample) + share.channel);
  const Run at = load(problem.of_channels(kAt, share.sample) + share.channel);
  const Run of_mean = load(slopes.of_channels(problem, kMean, share.sample) + share.channel);
  const Run of_most = load(slopes.of_channels(problem, kMost, share.sample) + share.channel);
  const auto read = [&](int place, int offset) {
    return AtPlace<T>{fetch(passed + offset), ThroughPools::of(problem, slopes, place),
                      problem.of_places(kGate)[place]};
  };
  share.for_each<kInFlight<T>>(problem, read, [&](int place, int offset, const AtPlace<T>& got) {
    Run slope = got.run.floats();
    const float own_place = place - share.sample * problem.places();
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float of_scaled = slope.at[i] * got.place_gate + got.through_pools(share.channel + i);
      slope.at[i] = of_scaled * gate.at[i] + of_mean.at[i] + (own_place == at.at[i] ? of_most.at[i] : 0.f);
    }
    store(of_maps + offset, slope);
  });
}

}  // namespace

// `given` is the output's gradient. The six arguments from `place_parts` on are scratch, shaped as in `Slopes`.
extern "C" const char* csam_backward(cudaStream_t stream, int element, int batch, int channels, int depth, int height,
                                     int width, int units, int chunks, const float* narrow, const float* widen,
                                     const float* filter, float* channel_table, float* place_table, float* hidden,
                                     const void* maps, const void* given, const void* out, int splits,
                                     float* place_parts, float* of_places, float* channel_parts, float* of_channels,
                                     float* of_hidden, float* filter_parts, void* of_maps, void* passed,
                                     float* of_narrow, float* of_widen, float* of_filter) {
  const Problem problem{batch, channels, {depth, height, width}, units,       chunks, narrow,
                        widen, filter,   channel_table,          place_table, hidden};
  const Slopes slopes{place_parts, of_places, channel_parts, of_channels, of_hidden, filter_parts, splits};
  const Launcher<kThreads> launch{stream};
  return for_element(element, [&](auto zero) {
    using T = decltype(zero);
    const T* input = static_cast<const T*>(maps);
    launch.blocks(problem.shares(), out ? reach_gates<T, true> : reach_gates<T, false>, problem, slopes, input,
                  static_cast<const T*>(given), static_cast<const T*>(out), static_cast<T*>(passed));
    launch.threads(problem.all_places(), reach_place_logits, problem, slopes);
    launch.blocks(2 * Strip::blocks(problem), reach_place_pools, problem, slopes);
    launch.threads(splits * 2 * kSide * kSide * kWarp, reach_filter, problem, slopes);
    launch.blocks(problem.shares(), reach_channel_gate<T>, problem, slopes, input);
    launch.blocks(batch * problem.unit_blocks(), reach_hidden, problem, slopes);
    launch.threads(problem.all_channels(), reach_channel_pools, problem, slopes);
    launch.threads(units * channels + 2 * kTaps, reach_weights, problem, slopes, of_narrow, of_widen, of_filter);
    launch.blocks(problem.shares(), reach_maps<T>, problem, slopes, static_cast<const T*>(out ? passed : given),
                  static_cast<T*>(of_maps));
  });
}
