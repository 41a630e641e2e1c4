// Marks as the CSV file that `oddframe train` reads.

const SHORTEST_PIECE = 1; // seconds; what is left of a mark beside another is too doubtful if it is shorter

// The reader trims a path, takes a backslash for a slash, and needs UTF-8 on one line.
const nameable = (path) => !/[\r\n\\\p{Cs}]|[\s\x1c-\x1f\x85]$/u.test(path);

// An interval can have one label. An incident is never taught as normal; otherwise the later mark holds.
function withoutOverlaps(marks) {
  const kept = [];
  for (const mark of [...marks].sort((a, b) => (a.label === null) - (b.label === null) || b.made - a.made)) {
    let pieces = [mark];
    for (const other of kept.filter((other) => other.label !== mark.label && overlap(other, mark) > 0)) {
      pieces = pieces.flatMap((piece) => {
        if (overlap(piece, other) <= 0) return [piece];
        const sides = [
          { ...piece, end: other.start },
          { ...piece, start: other.end },
        ];
        return sides.filter(({ start, end }) => end - start >= SHORTEST_PIECE);
      });
    }
    kept.push(...pieces);
  }
  return kept.sort((one, other) => one.start - other.start);
}

// Each marked file's intervals. A file that was scanned twice is listed once.
function markedFiles(videos, marks) {
  const files = new Map();
  for (const video of videos) {
    const own = marks.in(video);
    if (own.length) files.set(video.path, { video, marks: new Set([...(files.get(video.path)?.marks ?? []), ...own]) });
  }
  return [...files.values()].map(({ video, marks }) => ({ video, intervals: withoutOverlaps(marks) }));
}

function csvOf(files) {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  // A spreadsheet would run these as formulas, also one that divides cells at semicolons. Paths are absolute.
  const inert = (label) =>
    label
      .trim()
      .replace(/\s+/g, " ")
      .replace(/(^|;)(?=[ "]*[=+\-@])/g, "$1'");
  const seconds = (time) => Number(time.toFixed(7));
  const rows = ["path,label,start,end,rest,group"];
  for (const { video, intervals } of files) {
    for (const { label, start, end } of intervals) {
      rows.push(`${quoted(video.path)},${quoted(inert(label ?? "normal"))},${seconds(start)},${seconds(end)},unknown,`);
    }
  }
  const text = `${rows.join("\r\n")}\r\n`;
  return /\P{ASCII}/u.test(text) ? `\ufeff${text}` : text; // or Excel misreads other scripts
}
