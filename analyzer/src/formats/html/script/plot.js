// Draws a device's memory over time, stacked by site.

const CHART = { height: 300, top: 34, bottom: 26, left: 66, right: 14 };
/** About as wide as a character of the chart's labels. */
const LABEL_CHARACTER = 6.5;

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

/** @param {Use} use @param {Samples} samples @param {number} width @param {boolean} withDriver */
function plot(use, { times, bands, total, bursts, driver }, width, withDriver) {
  const { device, process } = use;
  const [left, right, top, bottom] = [CHART.left, width - CHART.right, CHART.top, CHART.height - CHART.bottom];
  const from = times[0];
  const to = Math.max(times[times.length - 1], from * (1 + 1e-9) + 1);
  const highest = Math.max(largest(total), withDriver ? largest(driver ?? []) : 0, 4);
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
    return svg("polygon", { class: "band", "data-band": position, fill: band.color, points: area(lower, floor) });
  });
  const [peakX, peakY] = [x(device.peakTime), y(device.peak)];
  const peakSide = peakX > (left + right) / 2 ? -1 : 1;
  const image = svg(
    "svg",
    { width, height: CHART.height, "aria-hidden": "true" },
    axes,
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
    withDriver && driver && svg("polyline", { class: "driver", points: points(driver).join(" ") }),
    moments(process.marks, failuresOf(use), x, width),
    capacity > 0 && [
      level("capacity", capacity),
      svg("text", { class: "halo", x: left + 6, y: y(capacity) + 14 }, "Capacity"),
    ],
    svg("circle", { class: "peak", cx: peakX, cy: peakY, r: 4 }),
    svg(
      "text",
      {
        class: "halo strong",
        x: peakX + 9 * peakSide,
        y: Math.max(top + 14, peakY - 5),
        "text-anchor": peakSide > 0 ? "start" : "end",
      },
      `Peak ${formatBytes(device.peak)}`,
    ),
  );
  return { image, x };
}

/**
 * Marks and failed allocations along the top. Where labels would overlap, the more important one stays.
 * @param {Process["marks"]} marks @param {Failure[]} failures @param {(time: number) => number} x @param {number} width
 */
function moments(marks, failures, x, width) {
  const all = [
    ...failures
      .flatMap(({ first, last }) => [last, first])
      .map((time) => ({ time, label: "Out of memory", kind: "failure" })),
    ...marks.filter((mark) => mark.endsWarmup).map(({ time }) => ({ time, label: "End of warm-up", kind: "warmup" })),
    ...marks.filter((mark) => !mark.endsWarmup).map(({ time, label }) => ({ time, label, kind: "mark" })),
  ];
  /** @type {[number, number][]} */
  const taken = [];
  const labelled = new Set();
  return all.map(({ time, label, kind }) => {
    const text = label.length > 24 ? `${label.slice(0, 23)}…` : label;
    const half = (text.length * LABEL_CHARACTER) / 2;
    const middle = Math.min(Math.max(x(time), half), width - half);
    const fits =
      !labelled.has(label) && taken.every(([from, to]) => middle + half + 8 < from || to < middle - half - 8);
    if (fits) {
      taken.push([middle - half, middle + half]);
      labelled.add(label);
    }
    const end = fits || kind !== "mark" ? CHART.height - CHART.bottom : CHART.top - 6;
    return svg(
      "g",
      { class: `moment ${kind}` },
      svg("title", {}, `${label} at ${formatTime(time, 2)}`),
      svg("line", { x1: x(time), x2: x(time), y1: CHART.top - 12, y2: end }),
      fits && svg("text", { x: middle, y: CHART.top - 18, "text-anchor": "middle" }, text),
    );
  });
}
