// From scores to events, by the rule of oddframe's EventTracker. A test holds the two together.

const SLACK = 1e-6;
const MOMENT = 4; // seconds

// `threshold` is for every label; with null, each has the one that it was scanned with.
function findEvents(video, threshold) {
  const events = [];
  video.labels.forEach((_, label) => {
    for (const run of video.runs) findInRun(video, label, run, threshold ?? video.thresholds[label], events);
  });
  return events;
}

function findInRun(video, label, [first, last], high, events) {
  const { starts, ends, rule } = video;
  const scores = video.alarms[label];
  const low = rule.hysteresis * high;
  let event = null;
  let runStart = -1; // of the steps at the lower level that lead up to now
  for (let step = first; step < last; step++) {
    const score = scores[step];
    if (score < low) {
      runStart = -1;
      if (event && ends[step] - event.end > rule.merge_s + SLACK) {
        if (event.end - event.start + SLACK >= rule.min_s) events.push(event);
        event = null;
      }
      continue;
    }
    if (runStart < 0) runStart = starts[step];
    if (score >= high) {
      event ??= { video, label, start: runStart, end: 0, score, peak: step };
      if (score > event.score) [event.score, event.peak] = [score, step];
      event.end = ends[step];
    } else if (event && event.end > runStart) {
      event.end = ends[step];
    }
  }
  const footage = ends[last - 1] - starts[first]; // an event that fills it is never too short
  if (event && event.end - event.start + SLACK >= Math.min(rule.min_s, footage)) events.push(event);
}

// A few seconds that the user picked on a timeline, in the shape of an event. Unexamined ones have no peak.
function momentAt(video, time) {
  const peak = stepAt(video, time);
  if (!(video.starts[peak] <= time)) {
    return { video, label: 0, start: time, end: Math.min(time + MOMENT, video.duration), peak: null, picked: true };
  }
  const [first, last] = video.runs.find(([, after]) => peak < after);
  const start = video.starts[Math.max(first, stepAt(video, time - MOMENT / 2))];
  const end = video.ends[Math.min(last - 1, stepAt(video, time + MOMENT / 2))];
  const label = topLabel(video, peak);
  return { video, label, start, end, score: video.alarms[label][peak], peak, picked: true };
}
