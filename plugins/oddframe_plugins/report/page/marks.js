// The user's marks, kept in the browser.
//
// An event's times change with the threshold, but its peak does not, so a mark is filed under the video's content
// and the peak. It records the interval that was on show, and the label that it deserves: null for normal.
// Each is an item of its own in the storage, so that two tabs never undo each other's work.

const PREFIX = "oddframe-mark/";

class Marks {
  unsaved = false;
  #byVideo;

  constructor(videos, changed) {
    this.#byVideo = new Map(videos.map((video) => [video.id, new Map()]));
    try {
      for (const [key, stored] of Object.entries(localStorage)) this.#note(key, stored);
    } catch {
      // Storage is switched off, which the first mark will show.
    }
    addEventListener("storage", ({ key, newValue }) => {
      this.#note(key ?? "", newValue);
      changed();
    });
  }

  of(event) {
    const marks = this.#byVideo.get(event.video.id);
    return marks.size ? marks.get(Marks.#key(event)) : undefined;
  }

  in(video) {
    return [...this.#byVideo.get(video.id).values()];
  }

  // With no `mark`, removes the event's.
  set(event, mark) {
    const key = Marks.#key(event);
    const stored = mark && JSON.stringify({ ...mark, found: event.label, peak: event.peak, made: Date.now() });
    this.#note(key, stored);
    try {
      if (stored) localStorage.setItem(key, stored);
      else localStorage.removeItem(key);
    } catch {
      this.unsaved = true;
    }
  }

  #note(key, stored) {
    const marks = key.startsWith(PREFIX) && this.#byVideo.get(key.split("/")[1]);
    if (marks && stored) marks.set(key, JSON.parse(stored));
    else if (marks) marks.delete(key);
  }

  static #key({ video, label, peak }) {
    return `${PREFIX}${video.id}/${label}/${peak}`;
  }
}

// A mark in the shape of an event, so that it can be seen and changed when no event at this threshold has it.
const markedMoment = (video, { start, end, found, peak }) => ({
  video,
  label: found,
  start,
  end,
  score: video.alarms[found][peak],
  peak,
  picked: true,
});

const verdictOf = (mark) => (!mark ? "" : mark.label === null ? "wrong" : "right");
