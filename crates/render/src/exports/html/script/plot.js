// Draws a device's memory over time, stacked by site.

const CHART = { height: 310, top: 44, bottom: 26, left: 66, right: 14 };
/** About as wide as a character of the chart's labels. */
const LABEL_CHARACTER = 7;

/** Multiples of a round step. @param {number} from @param {number} to @param {number} step */
function ticks(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step);
}

/** @param {number} from @param {number} to @param {number} count */
function timeTicks(from, to, count) {
  const unit = timeUnit(to);
  const least = (to - from) / count / unit[0];
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  return ticks(from, to, step * unit[0]).map((time) => ({ time, text: formatTime(time, 6, unit) }));
}

/** @param {Band} band */
const bandColor = ({ rank }) => `var(--series-${rank ?? "rest"})`;

/** @param {Use} use @param {Samples} samples @param {number} width @param {Set<number[]>} shownLines */
function plot(use, { times, bands, total, bursts, driver, reserve, peak, driverPeak }, width, shownLines) {
  const { device } = use;
  const [left, right, top, bottom] = [CHART.left, width - CHART.right, CHART.top, CHART.height - CHART.bottom];
  const from = times[0];
  const to = Math.max(times[times.length - 1], from * (1 + 1e-9) + 1);
  const driverLine = driver && shownLines.has(driver) ? driver.map((bytes, at) => ({ time: times[at], bytes })) : [];
  // A pool stands on what lies outside it, so that its blocks are inside its outline.
  const pool = reserve && shownLines.has(reserve.reserved) ? reserve : null;
  const brim = pool?.reserved.map((bytes, at) => pool.outside[at] + bytes);
  const highest = largest([...total, ...(brim ?? []), ...driverLine.map(({ bytes }) => bytes), 4]);
  const capacity = device.total && device.total <= highest * 1.5 ? device.total : 0;
  const ceiling = Math.max(highest * 1.06, capacity);
  /** @param {number} time */
  const x = (time) => left + (right - left) * Math.min(1, Math.max(0, (time - from) / (to - from)));
  /** @param {number} bytes */
  const y = (bytes) => bottom - (bottom - top) * Math.min(1, bytes / ceiling);
  /** @param {number[]} values */
  const points = (values) => values.map((bytes, at) => `${x(times[at]).toFixed(1)},${y(bytes).toFixed(1)}`);
  /** @param {number[]} lower @param {number[]} upper */
  const area = (lower, upper) => [...points(upper), ...points(lower).reverse()].join(" ");
  /** @param {string} className @param {number} bytes */
  const level = (className, bytes) =>
    svg("line", { class: className, x1: left, x2: right, y1: y(bytes), y2: y(bytes) });

  const axes = [
    ...ticks(0, ceiling, 2 ** Math.ceil(Math.log2(ceiling / 6))).flatMap((bytes) => [
      level(bytes ? "grid" : "axis", bytes),
      svg("text", { x: left - 8, y: y(bytes) + 4, "text-anchor": "end" }, bytes ? formatBytes(bytes) : "0"),
    ]),
    ...timeTicks(from, to, Math.max(2, width / 90))
      .filter(({ time }) => x(time) < width - 20)
      .flatMap(({ time, text }) => [
        svg("line", { class: "axis", x1: x(time), x2: x(time), y1: bottom, y2: bottom + 4 }),
        svg("text", { x: x(time), y: bottom + 18, "text-anchor": "middle" }, text),
      ]),
  ];
  let floor = total.map(() => 0);
  const areas = bands.map((band, position) => {
    const lower = floor;
    floor = lower.map((bytes, at) => bytes + band.values[at]);
    return svg("polygon", { class: "band", "data-band": position, fill: bandColor(band), points: area(lower, floor) });
  });
  const ownPeak = { time: times[peak], label: `Peak ${formatBytes(device.peak)}`, y: y(device.peak) };
  const peaks = device.peak > 0 ? [ownPeak] : [];
  const summit = driverPeak !== null && driverLine[driverPeak];
  if (summit) peaks.push({ time: summit.time, label: `Driver's peak ${formatBytes(summit.bytes)}`, y: y(summit.bytes) });
  const image = svg(
    "svg",
    { width, height: CHART.height, "aria-hidden": "true" },
    axes,
    brim && svg("polygon", { class: "cached", points: area(total, brim) }),
    bursts.map((burst) =>
      svg("rect", {
        class: "bursts",
        x: x(burst.from),
        width: x(burst.to) - x(burst.from),
        y: y(burst.bytes),
        height: bottom - y(burst.bytes),
      }),
    ),
    areas,
    pool && brim && svg("polygon", { class: "reserve", points: area(pool.outside, brim) }),
    driverLine.length > 0 &&
      svg("polyline", {
        class: "driver",
        points: driverLine.map(({ time, bytes }) => `${x(time)},${y(bytes)}`).join(" "),
      }),
    momentViews(momentsOf(use, peaks), x, width),
    capacity > 0 && [
      level("capacity", capacity),
      svg("text", { class: "halo", x: left + 6, y: y(capacity) + 14 }, "Capacity"),
    ],
    peaks.map((peak) => svg("circle", { class: "peak-point", cx: x(peak.time), cy: peak.y, r: 4 })),
  );
  return { image, x };
}

/**
 * Something to point out along the top. Its line ends at `y`, or else at the axis.
 * @typedef {{ time: number, label: string, kind?: string, y?: number }} Moment
 */

/** The most important first. @param {Use} use @param {Moment[]} peaks @returns {Moment[]} */
function momentsOf(use, peaks) {
  const { marks } = use.process;
  const failures = failuresOf(use).flatMap(({ first, last }) => [last, first]);
  return [
    ...failures.map((time) => ({ time, label: "Out of memory", kind: "failure" })),
    ...peaks.map((peak) => ({ ...peak, kind: "peak" })),
    ...marks.filter((mark) => mark.endsWarmup).map(({ time }) => ({ time, label: "End of warm-up", kind: "warmup" })),
    ...marks.filter((mark) => !mark.endsWarmup).map(({ time, label }) => ({ time, label, kind: "mark" })),
  ];
}

/**
 * Labels take two rows. One that has no room there, or is a repeat, is left to its line's tooltip.
 * @param {Moment[]} moments @param {(time: number) => number} x @param {number} width
 */
function momentViews(moments, x, width) {
  /** @type {[from: number, to: number][][]} */
  const rows = [[], []];
  /** @type {Map<string, SVGElement>} */
  const labels = new Map();
  const lines = moments.map(({ time, label, kind, y = CHART.height - CHART.bottom }) => {
    const text = label.length > 24 ? `${label.slice(0, 23)}…` : label;
    const half = (text.length * LABEL_CHARACTER) / 2;
    const middle = Math.min(Math.max(x(time), half), width - half);
    const isFree = /** @param {[number, number]} taken */ ([from, to]) =>
      middle + half + 8 < from || to < middle - half - 8;
    const row = labels.has(label) ? -1 : rows.findIndex((taken) => taken.every(isFree));
    const start = CHART.top - 12 - 15 * Math.max(0, row);
    if (row >= 0) {
      rows[row].push([middle - half, middle + half]);
      labels.set(label, svg("text", { class: `halo ${kind}`, x: middle, y: start - 5, "text-anchor": "middle" }, text));
    }
    const ends = { x1: x(time), x2: x(time), y1: start, y2: row < 0 && kind === "mark" ? start + 6 : y };
    return svg("line", { class: `moment ${kind}`, ...ends }, svg("title", {}, `${label} at ${formatTime(time, 2)}`));
  });
  return [...lines, ...labels.values()];
}
