// The dialog that saves the marks, and says first whether they are enough to train on.

function adviceOn(files) {
  const videosOf = new Map([[null, 0]]);
  for (const { intervals } of files) {
    for (const label of new Set(intervals.map(({ label }) => label)))
      videosOf.set(label, (videosOf.get(label) ?? 0) + 1);
  }
  if (videosOf.size === 1) {
    return ["No event is marked right, so these marks alone can train only cctv-normal, which learns what is usual."];
  }
  // Training holds whole videos back to check itself on, so it needs every label in two.
  const advice = [...videosOf]
    .filter(([, count]) => count < 2)
    .map(([label, count]) => {
      const lack = `is marked in ${count ? "one video only" : "no video"}, and training needs two.`;
      if (label !== null) return `“${printable(label)}” ${lack}`;
      return `Normal footage ${lack} Lower the threshold, or click a quiet moment on a timeline, and press W.`;
    });
  return advice.length ? [...advice, "You can save these marks now, and join the file to another report's later."] : [];
}

function offerExport(videos, marks) {
  const marked = markedFiles(videos, marks);
  const files = marked.filter(({ video }) => nameable(video.path));
  const intervals = files.flatMap(({ intervals }) => intervals);
  const wrong = intervals.filter(({ label }) => label === null).length;
  const unnameable = marked.filter(({ video }) => !nameable(video.path));
  const advice = [
    ...unnameable.map(({ video }) => `${printable(video.path)} is left out: a CSV file cannot hold this name.`),
    ...(files.length ? adviceOn(files) : []),
  ];
  byId("tally").textContent = marked.length
    ? `${intervals.length - wrong} right and ${wrong} wrong, in ${counted(files.length, "video")}.`
    : "Nothing is marked yet. Press R if an event is right, and W if it is wrong.";
  byId("advice").replaceChildren(...advice.map((text) => element("li", "", text)));
  const model = files.length && wrong === intervals.length ? "cctv-normal" : "cctv-fast";
  byId("command").textContent = byId("command").textContent.replace(/cctv-\w+/, model);
  byId("download").disabled = !files.length;
  byId("download").onclick = () => {
    const href = URL.createObjectURL(new Blob([csvOf(files)], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "marks.csv" }).click();
  };
  byId("exporting").showModal();
}
