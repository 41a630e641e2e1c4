// The page's state, and what the controls and the keys do to it.

class Review {
  threshold = null; // the scan's own
  events = []; // highest score first
  chosen = null;
  #lastMarked = null;

  constructor(videos) {
    this.videos = videos;
    this.marks = new Marks(videos, () => this.draw());
    this.player = new Player(this);
    this.eventList = new EventList(this);
    this.videoList = new VideoList(this);
    this.setThreshold(null);
  }

  setThreshold(threshold) {
    this.threshold = threshold;
    for (const video of this.videos) video.events = findEvents(video, threshold);
    this.events = this.videos.flatMap(({ events }) => events).sort((one, other) => other.score - one.score);
    const own = new Set(this.videos.flatMap(({ thresholds }) => thresholds));
    const shown = threshold ?? (own.size === 1 ? Number([...own][0].toFixed(4)) : null);
    byId("slider").value = shown ?? Math.min(...own);
    if (byId("threshold").valueAsNumber !== shown) byId("threshold").value = shown ?? "";
    byId("reset").disabled = threshold === null;
    this.scanned ??= this.events.length;
    const was = this.chosen;
    const same = was?.video.events.find(({ label, peak }) => label === was.label && peak === was.peak);
    if (same && same.start === was.start && same.end === was.end) {
      this.chosen = same; // and it plays on
      this.draw();
    } else {
      this.choose(same ?? this.events[0] ?? null);
    }
  }

  choose(event) {
    this.chosen = event;
    this.#lastMarked = null;
    this.player.show(event);
    const labels = event?.video.labels ?? [];
    const options = labels.map((label, at) => new Option(printable(label) + (at < 9 ? ` (${at + 1})` : ""), at));
    byId("relabel").replaceChildren(new Option("It is really…", ""), ...options);
    byId("relabel").hidden = labels.length < 2 || event.peak === null;
    this.draw();
    if (event) this.videoList.reveal(event.video);
    if (event && !event.picked) this.eventList.reveal(this.events.indexOf(event));
  }

  // The nearest event or mark within `reach` of the time, or else that moment.
  pick(video, time, reach) {
    const distance = ({ start, end }) => Math.max(start - time, time - end, 0);
    const marked = this.marks.in(video).map((mark) => markedMoment(video, mark));
    const near = [...video.events, ...marked].filter((event) => distance(event) <= reach);
    this.choose(near.sort((one, other) => distance(one) - distance(other))[0] ?? momentAt(video, time));
  }

  step(by) {
    const next = this.events[this.events.indexOf(this.chosen) + by];
    if (next) this.choose(next);
  }

  nextUnmarked() {
    const at = this.events.indexOf(this.chosen);
    const unmarked = (event) => !this.marks.of(event);
    const next = this.events.slice(at + 1).find(unmarked) ?? this.events.find(unmarked);
    if (next) this.choose(next);
  }

  // `label` is the number of what really happened, or null for nothing.
  mark(label) {
    const event = this.chosen;
    if (!event || event.peak === null || label >= event.video.labels.length) return;
    this.marks.set(event, { ...this.player.shown, label: label === null ? null : event.video.labels[label] });
    if (!event.picked) this.step(1);
    this.#lastMarked = event;
    this.draw();
  }

  // Marking moves on, so straight after it this means the event before.
  unmark() {
    const event = this.events.includes(this.#lastMarked) ? this.#lastMarked : this.chosen;
    if (!event) return;
    this.marks.set(event, null);
    if (event === this.chosen) this.draw();
    else this.choose(event);
  }

  draw() {
    const { events, marks, chosen } = this;
    const change = events.length - this.scanned;
    const than = change ? ` (${change > 0 ? "+" : "−"}${Math.abs(change).toLocaleString("en")})` : "";
    byId("count").textContent = counted(events.length, "event") + than;
    byId("progress").textContent = events.length ? `${events.filter((event) => marks.of(event)).length} marked` : "";
    const verdict = verdictOf(chosen && marks.of(chosen));
    for (const id of ["right", "wrong"]) {
      byId(id).setAttribute("aria-pressed", verdict === id);
      byId(id).disabled = chosen?.peak === null;
    }
    byId("right").firstChild.textContent = chosen?.picked ? "Missed " : "Right ";
    byId("wrong").firstChild.textContent = chosen?.picked ? "Normal " : "Wrong ";
    byId("unmark").disabled = !verdict && !(this.#lastMarked && marks.of(this.#lastMarked));
    byId("unsaved").hidden = !marks.unsaved;
    for (const view of [this.eventList, this.videoList, this.player]) view.draw();
  }
}

function summarise(results) {
  // A video has a result from each model, and counts once: by the model that examined least of it.
  const unexamined = ({ error, gaps }) => (error ? Number.MAX_VALUE : totalLength(gaps));
  const leastLast = results.toSorted((one, other) => unexamined(one) - unexamined(other));
  const videos = [...new Map(leastLast.map((video) => [video.path, video])).values()];
  const read = videos.filter(({ error }) => !error);
  const [gaps, skipped] = [read.flatMap(({ gaps }) => gaps), read.flatMap(({ skipped }) => skipped)];
  const examined = read.reduce((sum, { duration }) => sum + duration, 0) - totalLength(gaps) - totalLength(skipped);
  const models = [...new Set(results.map(({ model }) => printable(model)))].join(", ");
  byId("summary").textContent = joined(
    counted(videos.length, "video"),
    read.length && `${length(examined)} examined`,
    models,
  );
  const missing = joined(
    read.length < videos.length && `${counted(videos.length - read.length, "video")} that could not be read`,
    gaps.length && `${length(totalLength(gaps))} in ${counted(gaps.length, "gap")}`,
    skipped.length && `${length(totalLength(skipped))} skipped by the quick scan`,
  );
  byId("unexamined").append(element("b", "", "Not examined: "), missing);
  byId("unexamined").hidden = !missing;
  byId("skipped-key").hidden = !skipped.length;
}

function listen(review) {
  const actions = {
    right: () => review.mark(review.chosen?.label),
    wrong: () => review.mark(null),
    unmark: () => review.unmark(),
    original: () => review.player.switchSource(),
    reset: () => review.setThreshold(null),
    export: () => offerExport(review.videos, review.marks),
  };
  for (const [id, action] of Object.entries(actions)) {
    byId(id).onclick = ({ detail }) => {
      if (detail) byId(id).blur(); // after a click, Space must pause the video, not mark the next event
      action();
    };
  }
  for (const input of [byId("slider"), byId("threshold")]) {
    input.oninput = () => input.value !== "" && input.validity.valid && review.setThreshold(input.valueAsNumber);
  }
  byId("relabel").onchange = ({ target }) => {
    target.blur();
    if (target.value) review.mark(Number(target.value));
  };

  const steps = { arrowdown: 1, j: 1, arrowup: -1, k: -1 };
  const keys = { r: actions.right, w: actions.wrong, u: actions.unmark, o: actions.original, e: actions.export };
  Object.assign(keys, { n: () => review.nextUnmarked(), " ": () => review.player.toggle() });
  for (let label = 0; label < 9; label++) keys[label + 1] = () => review.mark(label);
  addEventListener("keydown", (press) => {
    const key = press.key.toLowerCase();
    if (press.target === byId("threshold") && key === "enter") press.target.blur();
    const taken = press.target.closest(key === " " ? "button, select, dialog" : "#threshold, select, dialog");
    if (taken || press.ctrlKey || press.metaKey || press.altKey || !(key in steps || key in keys)) return;
    press.preventDefault();
    if (key in steps) review.step(steps[key]);
    else if (!press.repeat) keys[key](); // a key that is held down must not mark events unseen
  });
  addEventListener("beforeunload", (leaving) => review.marks.unsaved && leaving.preventDefault());
  matchMedia("(prefers-color-scheme: dark)").onchange = () => review.draw();
}

const review = new Review([...document.querySelectorAll("script.video")].map(readVideo));
summarise(review.videos);
listen(review);
