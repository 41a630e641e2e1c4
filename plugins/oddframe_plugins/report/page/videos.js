// The videos that the page holds. All times are seconds from a video's first frame.

function decoded(text, Values) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Values(bytes.buffer);
}

// Step i lasts from starts[i] to ends[i], and scores alarms[label][i]. A run is the steps between two gaps.
function readVideo(script) {
  const video = JSON.parse(script.textContent);
  const [edges, alarms] = [decoded(video.edges, Float64Array), decoded(video.alarms, Float32Array)];
  const steps = edges.length - video.runs.length;
  const [starts, ends] = [new Float64Array(steps), new Float64Array(steps)];
  let first = 0;
  const runs = video.runs.map((count, before) => {
    starts.set(edges.subarray(first + before, first + before + count), first);
    ends.set(edges.subarray(first + before + 1, first + before + count + 1), first);
    return [first, (first += count)];
  });
  script.remove();
  return Object.assign(video, {
    edges: null,
    starts,
    ends,
    runs,
    alarms: video.labels.map((_, label) => alarms.subarray(label * steps, (label + 1) * steps)),
    previews: video.previews.map(([start, end, peak, stem]) => ({ start, end, peak, stem })),
    events: [],
  });
}

// The first step that ends after `time`, or their number if none does.
function stepAt(video, time) {
  let [low, high] = [0, video.ends.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (video.ends[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

const topLabel = (video, step) =>
  video.alarms.reduce((best, scores, label) => (scores[step] > video.alarms[best][step] ? label : best), 0);

// Why the footage at `time` has no score, if it has none.
function whyUnexamined(video, time) {
  const holds = ([start, end]) => start <= time && time < end;
  return video.gaps.find(holds)?.[2] ?? (video.skipped.some(holds) ? "skipped by the quick scan" : null);
}

const totalLength = (intervals) => intervals.reduce((sum, [start, end]) => sum + end - start, 0);

const overlap = (one, other) => Math.min(one.end, other.end) - Math.max(one.start, other.start);

// Of the previews that hold an event's peak, the one that was made for it, or else the one that shows most of it.
function previewOf(event) {
  const peak = peakTime(event);
  const holding = event.video.previews.filter(({ start, end }) => start <= peak && peak <= end);
  const own = (preview) => Math.abs(preview.peak - peak) < 1e-6;
  return holding.sort((one, other) => own(other) - own(one) || overlap(other, event) - overlap(one, event))[0];
}

const peakTime = ({ video, peak, start }) => (peak === null ? start : (video.starts[peak] + video.ends[peak]) / 2);

// Only the scan's own events have boxes. One that lies within such an event is within its box too.
const boxOf = ({ video, start, end, label }) =>
  video.boxes.find(([from, to, name]) => name === video.labels[label] && from <= start && end <= to)?.[3];
