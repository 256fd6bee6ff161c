// A small chart of what a site kept, by the step of the program's loop.

const CLIMB = { width: 300, height: 96, top: 18, bottom: 18, margin: 4 };

/** @param {Finding} finding */
function climbView({ course, fails }) {
  if (!course) return null;
  const [first, last] = [course[0], course[course.length - 1]];
  /** @param {Kept} kept */
  const level = (kept) => (last.bytes ? kept.bytes : kept.count);
  /** @param {Kept} kept */
  const amount = (kept) => (last.bytes ? formatBytes(kept.bytes) : formatNumber(kept.count));
  const [left, right, floor] = [CLIMB.margin, CLIMB.width - CLIMB.margin, CLIMB.height - CLIMB.bottom];
  const highest = largest([1, ...course.map(level)]);
  /** @param {Kept} kept */
  const x = (kept) => left + ((right - left) * (kept.step - first.step)) / (last.step - first.step || 1);
  /** @param {Kept} kept */
  const y = (kept) => floor - ((floor - CLIMB.top) * level(kept)) / highest;
  const line = course.map((kept) => `${x(kept).toFixed(1)},${y(kept).toFixed(1)}`).join(" ");
  const [from, to] = [first, last].map((kept) => `step ${formatNumber(kept.step)}`);
  return svg(
    "svg",
    {
      class: `climb ${fails ? "bad" : "doubtful"}`,
      viewBox: `0 0 ${CLIMB.width} ${CLIMB.height}`,
      role: "img",
      "aria-label": `From ${amount(first)} at ${from} to ${amount(last)} at ${to}`,
    },
    svg("polygon", { points: `${left},${floor} ${line} ${right},${floor}` }),
    svg("polyline", { points: line }),
    svg("line", { class: "axis", x1: left, x2: right, y1: floor, y2: floor }),
    svg("text", { x: left, y: Math.min(y(first), floor - 12) - 7 }, amount(first)),
    svg("text", { class: "last", x: right, y: y(last) - 6, "text-anchor": "end" }, amount(last)),
    svg("text", { x: left, y: CLIMB.height - 4 }, from),
    svg("text", { x: right, y: CLIMB.height - 4, "text-anchor": "end" }, to),
  );
}
