// The list of events and the list of videos. Both spend time only on the rows that are in view.

const ROW = 72; // pixels; an event's height in the style sheet
const BLOCK = 50; // videos that the browser lays out together, once they come into view
const MOST_ROWS = 200_000; // browsers limit an element's height

class EventList {
  #rows = new Map();

  constructor(review) {
    this.review = review;
    this.view = byId("events");
    this.view.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.view);
  }

  reveal(rank) {
    const { view } = this;
    view.scrollTop = Math.min(
      Math.max(view.scrollTop, (rank + 2) * ROW - view.clientHeight),
      Math.max(rank - 1, 0) * ROW,
    );
  }

  draw() {
    const { view, review } = this;
    const [sheet, count] = [view.firstElementChild, Math.min(review.events.length, MOST_ROWS)];
    sheet.style.height = `${count * ROW}px`;
    const first = Math.max(0, Math.floor(view.scrollTop / ROW) - 3);
    const shown = review.events.slice(first, Math.min(count, first + Math.ceil(view.clientHeight / ROW) + 7));
    // Rows that stay are kept, so that their thumbnails do not flicker.
    this.#rows = new Map(shown.map((event) => [event, this.#rows.get(event) ?? this.#row(event)]));
    view.removeAttribute("aria-activedescendant");
    shown.forEach((event, at) => {
      const [row, mark] = [this.#rows.get(event), review.marks.of(event)];
      Object.assign(row, { id: `event-${first + at}`, className: `row ${verdictOf(mark)}` });
      row.style.top = `${(first + at) * ROW}px`;
      row.setAttribute("aria-selected", event === review.chosen);
      if (event === review.chosen) view.setAttribute("aria-activedescendant", row.id);
      const relabelled = mark?.label && mark.label !== event.video.labels[event.label];
      row.querySelector(".verdict").textContent = relabelled ? printable(mark.label) : verdictOf(mark);
    });
    sheet.replaceChildren(...this.#rows.values());
  }

  #row(event) {
    const { video, start, end } = event;
    const preview = previewOf(event);
    const picture = preview
      ? Object.assign(element("img", "thumbnail"), { src: `${preview.stem}.jpg`, alt: "" })
      : element("span", "thumbnail", "no preview");
    const heading = element(
      "b",
      "",
      element("bdi", "", printable(video.labels[event.label])),
      element("span", "verdict"),
    );
    const name = element("small", "name", element("bdi", "", printable(video.name)));
    const when = element("small", "when", joined(wallTime(video, start) ?? elapsed(start), length(end - start)));
    const row = element("div", "", picture, heading, element("span", "score", event.score.toFixed(2)), name, when);
    row.setAttribute("role", "option");
    row.onclick = () => this.review.choose(event);
    return row;
  }
}

class VideoList {
  #rows = new Map();
  #inView = new Map();

  constructor(review) {
    this.review = review;
    const videoOf = new Map();
    const watcher = new IntersectionObserver(
      (changes) => {
        for (const { target, isIntersecting } of changes) {
          if (isIntersecting) this.#show(videoOf.get(target), target);
          else if (this.#inView.delete(target)) target.querySelector("canvas").remove(); // canvases take much memory
        }
      },
      { root: byId("videos"), rootMargin: "100px" },
    );
    // Those that could not be read come first, where they cannot be overlooked.
    for (const video of [...review.videos].sort((one, other) => !one.error - !other.error)) {
      const facts = element("small", "", video.error ? "not read" : "");
      const row = element(
        "article",
        video.error ? "unread" : "",
        element("h3", "", element("bdi", "", printable(video.name)), facts),
      );
      if (!video.error) row.append(element("div", "plot"));
      row.append(...remarksOn(video).map((text) => element("p", "", printable(text))));
      this.#rows.set(video, row);
      videoOf.set(row, video);
      if (this.#rows.size % BLOCK === 1) byId("videos").append(element("div", ""));
      byId("videos").lastChild.append(row);
      if (!video.error) watcher.observe(row);
    }
    new ResizeObserver(() => this.draw()).observe(byId("videos"));
  }

  reveal(video) {
    // Not scrollIntoView, which on a narrow screen would scroll the player away.
    const scroll = () => {
      const [view, row] = [byId("videos"), this.#rows.get(video)].map((each) => each.getBoundingClientRect());
      byId("videos").scrollTop += Math.min(Math.max(0, row.bottom - view.bottom), row.top - view.top);
    };
    scroll();
    // Again, once the blocks that came into view have their true heights.
    requestAnimationFrame(() => setTimeout(() => this.review.chosen?.video === video && scroll()));
  }

  draw() {
    for (const [row, timeline] of this.#inView) this.#draw(row, timeline);
  }

  #show(video, row) {
    const canvas = element("canvas", "");
    row.querySelector(".plot").replaceChildren(canvas);
    const timeline = new Timeline(canvas, this.review, video);
    canvas.onclick = (pointer) =>
      this.review.pick(video, timeline.timeAt(pointer), (4 * video.duration) / canvas.clientWidth);
    this.#inView.set(row, timeline);
    this.#draw(row, timeline);
  }

  #draw(row, timeline) {
    const { video } = timeline;
    const found = video.events.length ? counted(video.events.length, "event") : "no events";
    const partly = video.gaps.length || video.skipped.length ? " in what was examined" : "";
    row.querySelector("small").textContent = joined(found + partly, length(video.duration), zonedTime(video, 0));
    timeline.draw();
  }
}

function remarksOn({ error, gaps, skipped, ignored, notes }) {
  const percent = (share) => `${Math.round(100 * share)}%`;
  const region = ([left, top, right, bottom]) =>
    `${percent(left)} to ${percent(right)} across, ${percent(top)} to ${percent(bottom)} down`;
  const regions = ignored.length > 3 ? counted(ignored.length, "region") : ignored.map(region).join("; ");
  const reasons = [...new Set(gaps.map(([, , reason]) => reason))].join("; ");
  return [
    error,
    gaps.length && `Not examined: ${length(totalLength(gaps))} in ${counted(gaps.length, "gap")} (${reasons})`,
    skipped.length && `Skipped by the quick scan: ${length(totalLength(skipped))}`,
    ignored.length && `Ignored: ${regions}`,
    ...notes.map((note) => `Note: ${note}`),
  ].filter(Boolean);
}
