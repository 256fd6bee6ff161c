// The chart's legend: the values under the cursor, switches for the lines, and each site's stack.

/**
 * @param {Samples} samples @param {Set<number[]>} shownLines
 * @param {(band: number | null) => void} highlight @param {() => void} redraw
 */
function legendOf({ times, bands, total, bursts, driver, reserve, peak, driverPeak }, shownLines, highlight, redraw) {
  const when = el("p", { class: "when" });
  const chosenSite = el("div", { class: "chosen-site" });
  /** @type {[HTMLElement, number[]][]} */
  const readouts = [];
  /** @param {number[]} values */
  const readout = (values) => readouts[readouts.push([span("value"), values]) - 1][0];
  /** @param {Band} band */
  const swatch = (band) => el("span", { class: "swatch", style: `background:${bandColor(band)}` });

  /** @param {Band} band @param {Site} site @param {Child} label */
  function siteEntry(band, site, label) {
    const [on, off] = [() => highlight(bands.indexOf(band)), () => highlight(null)];
    const button = el(
      "button",
      { class: "entry", "aria-expanded": "false", onpointerenter: on, onfocus: on, onpointerleave: off, onblur: off },
      [swatch(band), label, readout(band.values)],
    );
    button.addEventListener("click", () => {
      const opens = button.ariaExpanded === "false";
      for (const entry of element.querySelectorAll("button")) entry.ariaExpanded = String(opens && entry === button);
      refill(chosenSite, opens && [stackView(madeBy(site), site), findingLink(findingAt(site))]);
      if (opens) chosenSite.scrollIntoView({ block: "nearest" });
    });
    return button;
  }

  /** From the top down, as they are stacked. @param {boolean} inPool */
  function bandEntries(inPool) {
    const some = bands.filter((band) => band.inPool === inPool).reverse();
    const sites = some.flatMap(({ site }) => site ?? []);
    const labels = tellingLabels(sites);
    return some.map((band) =>
      band.site
        ? siteEntry(band, band.site, labels[sites.indexOf(band.site)])
        : el("div", { class: "entry" }, swatch(band), span("site", "Other sites"), readout(band.values)),
    );
  }

  /** @param {string} kind @param {string} title @param {number[]} values */
  function lineEntry(kind, title, values) {
    const toggle = el("input", { type: "checkbox", checked: shownLines.has(values) });
    toggle.addEventListener("change", () => {
      if (!shownLines.delete(values)) shownLines.add(values);
      redraw();
    });
    return el("label", { class: "entry" }, span(`swatch ${kind}`), el("span", {}, title), toggle, readout(values));
  }

  const element = el(
    "div",
    { class: "legend" },
    when,
    driver && lineEntry("driver", "The driver's total", driver),
    el("div", { class: "entry total" }, span("site", reserve ? "In use" : "Held by the program"), readout(total)),
    reserve && [
      lineEntry("reserve", `Reserved by ${reserve.title}`, reserve.reserved),
      el(
        "div",
        { class: "group in-pool" },
        el("div", { class: "entry" }, span("swatch cached"), "Cached, and not in use", readout(reserve.cached)),
        bandEntries(true),
      ),
    ],
    reserve && largest(reserve.outside) > 0
      ? [
          el("div", { class: "entry" }, "Outside pools", readout(reserve.outside)),
          el("div", { class: "group" }, bandEntries(false)),
        ]
      : bandEntries(false),
    bursts.length > 0 && el("div", { class: "entry words" }, span("swatch bursts"), "Bursts between samples"),
  );

  /** @param {number} position */
  function show(position) {
    const moment = position === driverPeak ? ", the driver's peak" : position === peak ? ", the peak" : "";
    when.textContent = `At ${formatTime(times[position], 2)}${moment}`;
    for (const [readout, values] of readouts) {
      // At one ledger's peak, the other has no sample of its own.
      const isEstimate = position === (values === driver ? peak : driverPeak) && values[position] > 0;
      readout.textContent = (isEstimate ? "≈ " : "") + formatBytes(values[position]);
    }
  }
  return { element, chosenSite, show };
}
