// Names and times as text, and the elements that hold it. Nothing is ever parsed as HTML.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Spells out what is invisible, undecodable, or turns the text round it.
const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]/gu, (found) => {
    const code = found.charCodeAt(0);
    return code < 256 || code >> 8 === 0xdc
      ? `\\x${(code & 255).toString(16).padStart(2, "0")}`
      : `\\u${code.toString(16)}`;
  });

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// As 1:02:03.4.
function elapsed(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function length(seconds) {
  if (seconds < 59.95) return `${Math.max(seconds, 0.1).toFixed(1)} s`;
  const whole = Math.round(seconds);
  const [large, small] = whole < 3600 ? ["min", "s"] : ["h", "min"];
  const count = whole < 3600 ? whole : Math.round(whole / 60);
  return `${Math.floor(count / 60)} ${large}` + (count % 60 ? ` ${count % 60} ${small}` : "");
}

// As 2026-03-01 14:05:09 by the recording's own clock, if that is known.
const wallTime = (video, seconds) =>
  video.clock === null ? null : new Date(1000 * (video.clock + seconds)).toISOString().slice(0, 19).replace("T", " ");

const zonedTime = (video, seconds) => video.clock !== null && `${wallTime(video, seconds)} ${video.zone ?? ""}`.trim();

const joined = (...parts) => parts.filter(Boolean).join(" · ");
