// The report's data, and its numbers and names as the text report writes them.

/** @type {Data} */
const report = JSON.parse(document.getElementById("data")?.textContent ?? "");

const UNKNOWN_PLACE = "an unknown place";
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en-US", {
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
  useGrouping: false,
});
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** @type {[number, string][]} */
const TIME_UNITS = [
  [86400e9, "d"],
  [3600e9, "h"],
  [60e9, "min"],
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} value */
const formatNumber = (value) => WHOLE.format(value);

/** @param {number} bytes */
function formatBytes(bytes) {
  let unit = 0;
  for (; bytes >= 1023.95 && unit < SIZE_UNITS.length - 1; unit++) bytes /= 1024;
  return `${TENTHS.format(bytes)} ${SIZE_UNITS[unit]}`;
}

/** @param {number} time */
const timeUnit = (time) => TIME_UNITS.find(([scale]) => time >= scale) ?? TIME_UNITS[TIME_UNITS.length - 1];

/** @param {number} time */
function formatTime(time, decimals = 1, [scale, unit] = timeUnit(time)) {
  return `${Number((time / scale).toFixed(decimals))} ${unit}`;
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.1 ? "<0.1%" : `${Number(share.toFixed(share < 10 ? 1 : 0))}%`;
}

/** @param {number} count @param {string} noun */
const counted = (count, noun, plural = `${noun}s`) => `${formatNumber(count)} ${count === 1 ? noun : plural}`;

/** @param {string} text */
const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number[]} values */
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

/** @param {Site} site */
const framesOf = (site) => report.stacks[site.stack].map((frame) => report.frames[frame]);

/** @type {Frame[][]} */
const knownOwnFrames = Array(report.stacks.length);

/**
 * The user's own frames, innermost first, or all of a stack that has none.
 * @param {Site} site @returns {readonly Frame[]}
 */
function ownFrames(site) {
  if (!knownOwnFrames[site.stack]) {
    const frames = framesOf(site);
    const own = frames.filter((frame) => frame.origin !== "library");
    knownOwnFrames[site.stack] = own.length ? own : frames;
  }
  return knownOwnFrames[site.stack];
}

/** The culprit, and those of its callers that are the user's if it is. @param {Site} site */
function fromCulprit(site) {
  const frames = framesOf(site).slice(site.culprit);
  return frames.filter((frame) => frame.origin !== "library" || frames[0].origin === "library");
}

/** @param {Frame} frame */
function fullPlace(frame) {
  return frame.file === null ? "" : report.files[frame.file].path + (frame.line === null ? "" : `:${frame.line}`);
}

/** @param {Frame | undefined} frame */
const shortPlace = (frame) => (frame ? fullPlace(frame).replace(/.*\//, "") : "");
