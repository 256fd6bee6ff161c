// The section on memory over time: the plot with its cursor, its legend, and failed allocations.

/**
 * The lines that start switched on: those that would not flatten the sites, where the sites matter.
 * @param {Use} use @param {Samples} samples
 */
function firstLines({ device }, { driver, reserve }) {
  const open = report.findings.filter((finding) => finding.open);
  const isAboutRuntime = open.some((finding) => finding.type === "retained") || !device.peak;
  const isAboutSites = !isAboutRuntime && (reserve !== null || open.length > 0);
  const lines = [driver, reserve && reserve.reserved].filter((values) => values !== null);
  return new Set(lines.filter((values) => !isAboutSites || largest(values) <= 3 * device.peak));
}

/** @param {Use} use @param {Samples} samples */
function chartView(use, samples) {
  const { times, total, driver, peak, driverPeak } = samples;
  const shownLines = firstLines(use, samples);
  const rest = (driver && shownLines.has(driver) ? driverPeak : null) ?? peak;
  const last = times.length - 1;
  let [position, x] = [rest, /** @param {number} _ */ (_) => 0];

  const cursor = el("div", { class: "cursor" });
  const canvas = el("div", {
    class: "plot",
    role: "slider",
    tabindex: 0,
    "aria-label": "Time in the run",
    "aria-valuemin": 0,
    "aria-valuemax": last,
  });
  /** @param {number | null} chosen */
  const highlight = (chosen) =>
    canvas.querySelectorAll(".band").forEach((area, at) => area.classList.toggle("dimmed", chosen !== null && at !== chosen));
  const legend = legendOf(samples, shownLines, highlight, () => draw());

  /** @param {number} to */
  const move = (to) => {
    position = Math.min(last, Math.max(0, to));
    legend.show(position);
    cursor.style.left = `${x(times[position])}px`;
    fill(
      canvas,
      {
        "aria-valuenow": position,
        "aria-valuetext": `${formatBytes(total[position])} at ${formatTime(times[position], 2)}`,
      },
      [],
    );
  };
  const draw = () => {
    const drawn = plot(use, samples, Math.max(240, canvas.clientWidth), shownLines);
    x = drawn.x;
    refill(canvas, drawn.image, cursor);
    move(position);
  };
  new ResizeObserver(draw).observe(canvas);
  /** @param {PointerEvent} event */
  const point = (event) => {
    const distances = times.map((time) => Math.abs(x(time) - event.clientX + canvas.getBoundingClientRect().left));
    move(distances.reduce((best, distance, at) => (distance <= distances[best] ? at : best), 0));
  };
  canvas.addEventListener("pointerdown", point);
  canvas.addEventListener("pointermove", point);
  // A finger leaves as soon as it has tapped.
  canvas.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && move(rest));
  canvas.addEventListener("keydown", (event) => {
    const to = {
      ArrowLeft: position - 1,
      ArrowRight: position + 1,
      PageDown: position - 8,
      PageUp: position + 8,
      Home: 0,
      End: last,
    }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    move(to);
  });

  move(rest);
  return [el("div", { class: "chart" }, canvas, legend.element), legend.chosenSite];
}

/** The exporter has freed it, and the importer never asked for it. */
function sharedMemoryNote() {
  const finding = report.findings.find(({ open, type, kind }) => open && type === "dangling" && kind === "ipc");
  const words = "A block that only another process's mapping keeps is in the chart of neither process. ";
  return finding && el("p", { class: "aside" }, words, findingLink(finding));
}

function memorySection() {
  if (!uses.length && !failures.length) return null;
  const [body, failureList] = [el("div"), el("div", { id: "failures" })];
  followDevice((use) => {
    const { samples, peak, holders, notes } = use.device;
    if (samples && (peak > 0 || largest(samples.driver ?? []) > 0)) return refill(body, chartView(use, samples), asides(notes));
    if (peak === 0) return refill(body, el("p", { class: "aside" }, "The program asked for no memory on this device."));
    const reason = "There is no history of this device: the run was too short, or the report keeps only larger ones.";
    refill(
      body,
      el("p", { class: "aside" }, `${reason} Its peak was ${formatBytes(peak)}.`),
      holders.length > 0 && holdersView(holders, peak),
      asides(notes),
    );
  });
  return section(
    "memory",
    "VRAM over time",
    [devicePicker()],
    body,
    sharedMemoryNote(),
    failureList,
    paged(failureList, failures, 3, failureView),
  );
}
