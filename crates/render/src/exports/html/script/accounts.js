// Where the driver's VRAM went, the memory pools, and the processes.

/** @param {Accounting} accounting */
function accountingView(accounting) {
  const last = accounting.lines.length - 1;
  const lines = accounting.lines.map((line, at) => ({
    ...line,
    color: `var(--series-${at === last ? "rest" : at % SERIES_COLORS})`,
  })).filter((line) => line.peak !== 0 || line.end !== 0);
  const scale = Math.max(accounting.peak, accounting.end, 1);
  /** @param {"peak" | "end"} moment @param {string} title */
  const bar = (moment, title) => {
    const parts = lines
      .filter((line) => line[moment])
      .map((line) => {
        const bytes = line[moment] ?? 0;
        return el("span", {
          style: `width:${(100 * bytes) / scale}%;background:${line.color}`,
          title: `${line.label}: ${formatBytes(bytes)}`,
        });
      });
    return el(
      "div",
      {},
      el("p", {}, span("words", title), el("strong", {}, formatBytes(accounting[moment]))),
      el("div", { class: "bar" }, parts),
    );
  };
  /** @param {number | null} bytes */
  const cell = (bytes) => numberCell(bytes ? formatBytes(bytes) : span("words", bytes === null ? "unknown" : "0"));
  const rows = lines.map(({ label, color, peak, end }) =>
    el(
      "tr",
      {},
      el("td", {}, el("span", { class: "swatch", style: `background:${color}` }), label),
      cell(peak),
      cell(end),
    ),
  );
  return el(
    "div",
    { class: "accounting" },
    el(
      "div",
      { class: "bars" },
      bar("peak", "The driver's peak"),
      bar("end", "At the end"),
      accounting.scratch && el("p", { class: "words" }, accounting.scratch),
    ),
    table(["Part", " At the peak", " At the end"], el("tbody", {}, rows)),
  );
}

/** @param {Pool[]} pools */
function poolsView(pools) {
  const body = el("tbody");
  const more = paged(body, pools, 5, (pool) =>
    el(
      "tr",
      {},
      el(
        "td",
        {},
        pool.default ? "The default pool" : `Pool ${pool.number}`,
        pool.destroyed && span("tag", "destroyed"),
      ),
      numberCell(formatBytes(pool.high_water_bytes)),
      numberCell(formatBytes(pool.used_bytes)),
    ),
  );
  return [table(["Memory pool", " High-water mark", " In use at the end"], body), more];
}

function accountingSection() {
  if (!uses.some(({ device, process }) => device.accounting || process.pools.length)) return null;
  const body = el("div");
  followDevice(({ process, device }) => {
    const pools = process.pools.filter((pool) => pool.device === device.device);
    const accounting = device.accounting
      ? accountingView(device.accounting)
      : emptyNote("The driver's side of this device was not seen.");
    const { peak = 0, holders = [] } = device.accounting ?? {};
    const sites =
      holders.length > 0 &&
      el("div", { id: "runtime-sites" }, el("h3", {}, "What caused the runtime's share of the peak"), holdersView(holders, peak));
    refill(body, accounting, sites, pools.length > 0 && poolsView(pools));
  });
  return section("accounting", "Where the VRAM went", [devicePicker()], body);
}

/** @param {Process} process */
function processRow({ label, command, host, test, exitCode, signal, duration, created, handles, peak, runtimes }) {
  const ending = signal !== null ? `signal ${signal}` : exitCode !== null ? `status ${exitCode}` : "not seen";
  const kinds = Object.entries(created).map(([kind, count]) => `${formatNumber(count)} ${kind}`);
  return el(
    "tr",
    {},
    el(
      "td",
      {},
      el("div", {}, label, span("words", host && ` on ${host}`, test && ` in ${test}`)),
      el("code", { class: "words" }, command),
    ),
    el("td", {}, runtimes.join(", ")),
    el("td", {}, exitCode === 0 ? ending : span("caution", ending)),
    labelledCell("ran for", formatTime(duration)),
    Object.assign(labelledCell("handles", formatNumber(handles)), { title: kinds.join(", ") }),
    labelledCell("peak", formatBytes(peak)),
  );
}

function processesSection() {
  if (!report.processes.length) return null;
  const body = el("tbody");
  const more = paged(body, report.processes, 20, processRow);
  return section(
    "processes",
    "Processes",
    [],
    table(["Process", "Runtime", "Exit", " Ran for", " Handles made", " Peak"], body),
    more,
  );
}
