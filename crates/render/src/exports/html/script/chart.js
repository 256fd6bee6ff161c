// The section on memory over time: the plot, a legend with the values under the cursor, and failed allocations.

/** @param {Use} use @param {Samples} samples */
function chartView(use, samples) {
  const { times, bands, total, bursts, driver, pools, peak, driverPeak } = samples;
  // A pool that takes most of the device would flatten the sites in it, and so would the runtime a climb.
  const isAboutSites = pools.length > 0 || report.findings.some((finding) => finding.open && finding.grew);
  const lines = [...(driver ? [driver] : []), ...pools.map(({ values }) => values)];
  const shownLines = new Set(lines.filter((values) => !isAboutSites || largest(values) <= 3 * use.device.peak));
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
  const when = el("p", { class: "when" });
  const chosenSite = el("div", { class: "chosen-site" });
  /** @type {[HTMLElement, number[]][]} */
  const readouts = [];
  /** @param {number[]} values */
  const readout = (values) => readouts[readouts.push([span("value"), values]) - 1][0];

  /** @param {number} to */
  const move = (to) => {
    position = Math.min(last, Math.max(0, to));
    const moment = position === driverPeak ? ", the driver's peak" : position === peak ? ", the peak" : "";
    when.textContent = `At ${formatTime(times[position], 2)}${moment}`;
    cursor.style.left = `${x(times[position])}px`;
    for (const [element, values] of readouts) {
      // At one ledger's peak, the other has no sample of its own.
      const isEstimate = position === (values === driver ? peak : driverPeak);
      element.textContent = (isEstimate ? "≈ " : "") + formatBytes(values[position]);
    }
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

  /** @param {number | null} chosen */
  const highlight = (chosen) => {
    canvas
      .querySelectorAll(".band")
      .forEach((area, at) => area.classList.toggle("dimmed", chosen !== null && at !== chosen));
  };
  const entries = bands.map(({ label, color, values, site }, at) => {
    const parts = [el("span", { class: "swatch", style: `background:${color}` }), label, readout(values)];
    if (!site) return el("div", { class: "entry" }, parts);
    const [on, off] = [() => highlight(at), () => highlight(null)];
    const button = el(
      "button",
      { class: "entry", "aria-expanded": "false", onpointerenter: on, onfocus: on, onpointerleave: off, onblur: off },
      parts,
    );
    button.addEventListener("click", () => {
      const opens = button.ariaExpanded === "false";
      for (const entry of entries) if (entry.ariaExpanded) entry.ariaExpanded = String(opens && entry === button);
      refill(chosenSite, opens && [stackView(madeBy(site), site), findingLink(findingAt(site))]);
      if (opens) chosenSite.scrollIntoView({ block: "nearest" });
    });
    return button;
  });
  /** @param {string} kind @param {string} title @param {number[]} values */
  const lineEntry = (kind, title, values) => {
    const toggle = el("input", { type: "checkbox", checked: shownLines.has(values) });
    toggle.addEventListener("change", () => {
      if (!shownLines.delete(values)) shownLines.add(values);
      draw();
    });
    return el("label", { class: "entry" }, span(`swatch ${kind}`), el("span", {}, title), toggle, readout(values));
  };
  const legend = el(
    "div",
    { class: "legend" },
    when,
    driver && lineEntry("driver", "The driver's total", driver),
    pools.map(({ title, values }) => lineEntry("reserve", `Reserved by ${title}`, values)),
    el("div", { class: "entry total" }, span("site", pools.length ? "In use" : "Held by the program"), readout(total)),
    [...entries].reverse(),
    pools.length > 0 && el("div", { class: "entry words" }, span("swatch cached"), "Cached: reserved, and not in use"),
    bursts.length > 0 && el("div", { class: "entry words" }, span("swatch bursts"), "Bursts between samples"),
  );
  move(rest);
  return [el("div", { class: "chart" }, canvas, legend), chosenSite];
}

function memorySection() {
  if (!uses.length && !failures.length) return null;
  const [body, failureList] = [el("div"), el("div", { id: "failures" })];
  followDevice((use) => {
    const { timeline, peak, holders, notes } = use.device;
    if (timeline?.bytes.length) return refill(body, chartView(use, samplesOf(use, timeline)), asides(notes));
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
    failureList,
    paged(failureList, failures, 3, failureView),
  );
}
