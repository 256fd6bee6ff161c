// The section on memory over time: the plot, a legend with the values under the cursor, and failed allocations.

/** @param {Use} use @param {Samples} samples */
function chartView(use, samples) {
  const { times, bands, total, bursts, driver, peak, driverPeak } = samples;
  const rest = driverPeak ?? peak;
  const last = times.length - 1;
  let [position, withDriver, x] = [rest, true, /** @param {number} _ */ (_) => 0];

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
    const drawn = plot(use, samples, Math.max(240, canvas.clientWidth), withDriver);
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
  const driverToggle = el("input", { type: "checkbox", checked: true });
  driverToggle.addEventListener("change", () => {
    withDriver = driverToggle.checked;
    draw();
  });
  const legend = el(
    "div",
    { class: "legend" },
    when,
    driver &&
      el(
        "label",
        { class: "entry" },
        span("swatch driver"),
        span("site", "The driver's total", driverToggle),
        readout(driver),
      ),
    el("div", { class: "entry total" }, span("site", "Held by the program"), readout(total)),
    [...entries].reverse(),
    bursts.length > 0 && el("div", { class: "entry words" }, span("swatch bursts"), "Bursts between samples"),
  );
  move(rest);
  return [el("div", { class: "chart" }, canvas, legend), chosenSite];
}

/** @param {Holder[]} holders @param {number} whole */
function holdersView(holders, whole) {
  const body = el("tbody");
  const more = paged(body, holders, 8, ({ site, bytes }) =>
    el(
      "tr",
      {},
      el("td", { class: "wide" }, siteWithCallers(site)),
      numberCell(formatBytes(bytes), meter(bytes, whole)),
    ),
  );
  return [table(["Site", " Held"], body), more];
}

/** @param {[Process, Failure]} failure */
function failureView([process, { site, device, count, requested, live, last, fatal, holders }]) {
  const words = [
    `${site.call ?? "A call"} could not get ${requested ? formatBytes(requested) : "memory"}`,
    device !== null && ` on device ${device}`,
    report.processes.length > 1 && ` in ${process.label}`,
    count > 1 ? `, ${counted(count, "time")}, last at ` : " at ",
    formatTime(last, 2),
  ];
  return disclosure(
    { class: "failure" },
    [span("badge bad", fatal ? "out of memory, fatal" : "out of memory"), siteLabel(site), span("words", ...words)],
    () => [
      el(
        "div",
        { class: "stacks" },
        stackView("The call", site),
        holders.length > 0 &&
          el("div", {}, el("h3", {}, `The program held ${formatBytes(live)} then`), holdersView(holders, live)),
      ),
    ],
  );
}

function memorySection() {
  const failures = report.processes.flatMap((process) =>
    process.failures.map((failure) => /** @type {[Process, Failure]} */ ([process, failure])),
  );
  if (!uses.length && !failures.length) return null;
  const [body, failureList] = [el("div"), el("div")];
  followDevice((use) => {
    const { timeline, peak, holders } = use.device;
    if (timeline?.bytes.length) return refill(body, chartView(use, samplesOf(use, timeline)));
    if (peak === 0) return refill(body, el("p", { class: "aside" }, "The program asked for no memory on this device."));
    const reason = "There is no history of this device: the run was too short, or the report keeps only larger ones.";
    refill(
      body,
      el("p", { class: "aside" }, `${reason} Its peak was ${formatBytes(peak)}.`),
      holders.length > 0 && holdersView(holders, peak),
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
