// An interval of a video's scores, drawn on a canvas.

const AXIS = 16; // pixels below the plot, for times
const BAND = 7; // and above it, for events
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

class Timeline {
  // `review` has the threshold, the marks and the chosen event. With no `label`, each step shows its highest score.
  constructor(canvas, review, video, { from = 0, to = video.duration, label = null } = {}) {
    Object.assign(this, { canvas, review, video, from, to, label });
    canvas.onpointermove = (pointer) => this.#tell(pointer);
    canvas.onpointerleave = () => (byId("tip").hidden = true);
  }

  timeAt({ clientX }) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return this.from + (this.to - this.from) * Math.min(Math.max((clientX - left) / width, 0), 0.999999);
  }

  draw(playhead = null) {
    const { canvas, video, review, from, to } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!width) return;
    [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const floor = height - AXIS;
    const x = (time) => ((time - from) / (to - from)) * width;
    const y = (score) => floor - Math.max(score, 0) * (floor - BAND - 2);
    // However short an interval is, it keeps a width that can be seen.
    const fill = (intervals, paint, least, top, bottom) => {
      pen.fillStyle = paint;
      for (const [start, end] of intervals) {
        const wide = Math.max(x(end) - x(start), least);
        if (end > from && start < to) pen.fillRect(Math.min(x(start), width - least), top, wide, bottom - top);
      }
    };
    const times = (found) => found.map(({ start, end }) => [start, end]);
    const labels = this.label === null ? [...video.labels.keys()] : [this.label];
    const events = times(video.events.filter(({ label }) => labels.includes(label)));

    fill([[from, to]], colour("plot"), 0, BAND, floor);
    fill(video.skipped, hatching(pen, colour("skipped"), colour("plot")), 1, BAND, floor);
    const highest = this.#highest(labels, width);
    const inEvent = new Uint8Array(width);
    for (const [start, end] of events)
      inEvent.fill(1, Math.max(0, Math.floor(x(start))), Math.max(0, Math.ceil(x(end))));
    const [areas, lines] = [["score-area", "event-area"].map(colour), ["score", "event"].map(colour)];
    highest.forEach((score, column) => {
      if (score === -Infinity) return;
      const sides = [highest[column - 1], highest[column + 1]].filter(Number.isFinite);
      pen.fillStyle = areas[inEvent[column]];
      pen.fillRect(column, y(score), 1, floor - y(score));
      pen.fillStyle = lines[inEvent[column]];
      pen.fillRect(column, y(score) - 1.5, 1, y(Math.min(score, ...sides)) - y(score) + 1.5);
    });
    fill(video.gaps, hatching(pen, colour("gap"), colour("warning")), 3, BAND, floor);
    fill(events, colour("event"), 3, 0, BAND - 2);
    for (const verdict of ["wrong", "right"]) {
      fill(
        times(review.marks.in(video).filter((mark) => verdictOf(mark) === verdict)),
        colour(verdict),
        3,
        0,
        BAND - 2,
      );
    }

    pen.fillStyle = colour("muted");
    for (const level of new Set(labels.map((label) => review.threshold ?? video.thresholds[label]))) {
      for (let left = 0; left < width; left += 7) pen.fillRect(left, Math.round(y(level)) - 1, 4, 1);
    }
    this.#drawAxis(pen, x, width, floor, style.fontFamily);
    pen.fillStyle = pen.strokeStyle = colour("text");
    if (playhead !== null) {
      pen.fillRect(x(playhead) - 1, 0, 2, floor);
    } else if (review.chosen?.video === video) {
      const { start, end } = review.chosen;
      pen.strokeRect(Math.round(x(start)) - 2.5, 0.5, Math.round(x(end) - x(start)) + 5, floor);
    }
  }

  // The highest score in each column of pixels, so that no peak is lost however long the video is.
  #highest(labels, width) {
    const { video, from, to } = this;
    const [highest, scale] = [new Float32Array(width).fill(-Infinity), width / (to - from)];
    for (const scores of labels.map((label) => video.alarms[label])) {
      for (let step = stepAt(video, from); step < scores.length && video.starts[step] < to; step++) {
        const first = Math.max(0, Math.floor((video.starts[step] - from) * scale));
        const last = Math.min(width, Math.max(first + 1, Math.floor((video.ends[step] - from) * scale)));
        for (let column = first; column < last; column++)
          if (scores[step] > highest[column]) highest[column] = scores[step];
      }
    }
    return highest;
  }

  #drawAxis(pen, x, width, floor, font) {
    const { video, from, to } = this;
    const least = ((to - from) * 70) / width;
    const every = TICKS.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400);
    const origin = video.clock ?? 0;
    pen.font = `10px ${font}`;
    for (let time = Math.ceil((origin + from) / every) * every - origin; time < to; time += every) {
      const wall = wallTime(video, time + 0.001);
      const text = !wall ? elapsed(time, 0) : every >= 86400 ? wall.slice(0, 10) : wall.slice(11, every < 60 ? 19 : 16);
      pen.fillRect(Math.round(x(time)), floor, 1, 4);
      if (x(time) + 4 + pen.measureText(text).width < width) pen.fillText(text, x(time) + 3, floor + 12);
    }
  }

  #tell(pointer) {
    const { video } = this;
    const time = this.timeAt(pointer);
    const [why, step] = [whyUnexamined(video, time), stepAt(video, time)];
    const label = this.label ?? topLabel(video, step);
    const score = Math.max(video.alarms[label][step], 0).toFixed(2);
    const found = why ? `not examined: ${why}` : `${video.labels[label]} ${score}`;
    const tip = Object.assign(byId("tip"), {
      hidden: false,
      textContent: printable(joined(wallTime(video, time), elapsed(time), found)),
    });
    const left = Math.min(pointer.clientX - tip.offsetWidth / 2, innerWidth - tip.offsetWidth - 20);
    tip.style.left = `${Math.max(4, left)}px`;
    tip.style.top = `${this.canvas.getBoundingClientRect().top - tip.offsetHeight - 4}px`;
  }
}

function hatching(pen, line, ground) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const brush = tile.getContext("2d");
  brush.fillStyle = ground;
  brush.fillRect(0, 0, 6, 6);
  brush.fillStyle = line;
  for (let at = 0; at < 12; at++) brush.fillRect(at % 6, (11 - (at % 6) + Math.floor(at / 6)) % 6, 1, 1);
  return pen.createPattern(tile, "repeat");
}
