// Shows one event: from its preview, or else from the source file, or else by saying where to find it.

const MARGIN = 1.5; // seconds

class Player {
  #video = byId("video");
  #event = null;
  #clip = null; // the interval that plays, and the source's time at the file's start
  #closeUp = null;

  constructor(review) {
    this.review = review;
    const video = this.#video;
    video.onerror = () => this.#fallBack();
    video.onloadedmetadata = () => this.#start();
    video.onended = () => this.#rewind();
    video.ontimeupdate = () => {
      if (this.#clip && !video.paused && this.#now >= this.#clip.end) this.#rewind();
      this.draw();
    };
    video.onplay = video.onpause = () => this.draw();
    byId("stage").onclick = () => this.toggle();
    byId("stage").ondblclick = () =>
      document.fullscreenElement ? document.exitFullscreen() : byId("stage").requestFullscreen();
    byId("close-up").onclick = (pointer) => {
      const time = this.#closeUp.timeAt(pointer);
      if (this.#clip?.start <= time && time < this.#clip.end) this.#seek(time);
      else review.pick(this.#event.video, time, 0);
    };
    new ResizeObserver(() => this.draw()).observe(byId("close-up"));
  }

  // As much of the event as the user was given to judge.
  get shown() {
    const [event, clip] = [this.#event, this.#clip ?? this.#event];
    return { start: Math.max(event.start, clip.start), end: Math.min(event.end, clip.end) };
  }

  get #now() {
    return this.#clip.origin + this.#video.currentTime;
  }

  show(event) {
    this.#event = event;
    byId("details").hidden = !event;
    if (!event) return this.#state("No events at this threshold. Lower it, or click a timeline to look at any moment.");
    const { video, start, end, peak } = event;
    byId("label").textContent =
      peak === null ? "Not examined" : event.picked ? "No event" : printable(video.labels[event.label]);
    byId("score").textContent = peak === null ? "" : event.score.toFixed(2);
    byId("name").textContent = printable(video.name);
    byId("when").textContent = `${zonedTime(video, start) || ""}\n${elapsed(start)} to ${elapsed(end)}`.trim();
    const context = Math.max(5, (end - start) / 2);
    const view = {
      from: Math.max(0, start - context),
      to: Math.min(video.duration, end + context),
      label: event.label,
    };
    this.#closeUp = new Timeline(byId("close-up"), this.review, video, view);
    this.#open(previewOf(event));
  }

  switchSource() {
    if (this.#event && !byId("original").hidden) this.#open(this.#clip.preview ? undefined : previewOf(this.#event));
  }

  toggle() {
    if (!this.#video.paused) this.#video.pause();
    else if (this.#clip) this.#play();
  }

  draw() {
    const playing = this.#clip && this.#video.readyState > 0;
    const now = playing && (wallTime(this.#event.video, this.#now)?.slice(11) ?? elapsed(this.#now));
    byId("now").textContent = playing ? joined(now, this.#video.paused && "paused") : "";
    if (this.#event) this.#closeUp.draw(playing ? this.#now : null);
  }

  #open(preview, remark = "") {
    const { video, start, end, peak } = this.#event;
    const whole = { start: Math.max(0, start - MARGIN), end: Math.min(video.duration, end + MARGIN), origin: 0 };
    if (!preview && !video.url) return this.#state("This source has no pictures to show.");
    this.#clip = preview
      ? {
          start: Math.max(preview.start, whole.start),
          end: Math.min(preview.end, whole.end),
          origin: preview.start,
          preview,
        }
      : whole;
    const part = this.shown;
    if (part.end - part.start < end - start - 0.05) {
      const share = `${length(part.end - part.start)} of ${length(end - start)}`;
      remark += `The preview is cut short: it shows ${share}, and a mark covers only that.`;
    }
    byId("remark").textContent = peak === null ? printable(whyUnexamined(video, start) ?? "") : remark;
    byId("original").hidden = !previewOf(this.#event) || Boolean(video.unplayable);
    byId("original").firstChild.textContent = preview ? "Play the original " : "Play the preview ";
    byId("statement").hidden = true;
    byId("overlay").replaceChildren();
    this.#video.src = preview ? `${preview.stem}.mp4` : video.url;
    this.draw();
  }

  #start() {
    const [player, { video }] = [this.#video, this.#event];
    // Where a browser finds another length, its times are not the scan's, and it would show the wrong moment.
    if (!player.videoWidth || !(this.#clip.preview || Math.abs(player.duration - video.duration) < 1))
      return this.#fallBack();
    const box = boxOf(this.#event);
    byId("overlay").setAttribute("viewBox", `0 0 ${player.videoWidth} ${player.videoHeight}`);
    byId("overlay").append(
      ...video.ignored.map((region) => this.#rectangle(region, "ignored")),
      ...(box ? [this.#rectangle(box, "box")] : []),
    );
    this.#rewind();
  }

  #rectangle([left, top, right, bottom], kind) {
    const { videoWidth: across, videoHeight: down } = this.#video;
    const shape = document.createElementNS(byId("overlay").namespaceURI, "rect");
    const attributes = {
      class: kind,
      x: left * across,
      y: top * down,
      width: (right - left) * across,
      height: (bottom - top) * down,
    };
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    return shape;
  }

  #rewind() {
    this.#seek(this.#clip.start);
    this.#play();
  }

  #seek(time) {
    this.#video.currentTime = time - this.#clip.origin;
  }

  #play() {
    this.#video.play().catch(() => this.draw()); // another event was chosen first, or the browser wants a click
  }

  #fallBack() {
    if (!this.#clip) return;
    const { video, start, end } = this.#event;
    if (this.#clip.preview) {
      video.previews = video.previews.filter((preview) => preview !== this.#clip.preview);
      return this.#open(undefined, "The preview is missing, or this browser cannot play it.");
    }
    video.unplayable = true;
    const preview = previewOf(this.#event);
    if (preview) return this.#open(preview, "This browser cannot play the original. ");
    const where = `${printable(video.path)}\n${elapsed(start)} to ${elapsed(end)}`;
    this.#state(`There is no preview of this, and this browser cannot play the file.\n\n${where}`);
  }

  #state(text) {
    this.#clip = null;
    this.#video.removeAttribute("src");
    this.#video.load();
    byId("overlay").replaceChildren();
    Object.assign(byId("statement"), { hidden: false, textContent: text });
    byId("original").hidden = true;
    byId("remark").textContent = "";
    this.draw();
  }
}
