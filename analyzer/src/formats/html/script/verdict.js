// The top of the page: the verdict, the main figures, and whatever hipleak did not see.

const VERDICT_TITLES = { clean: "Clean", findings: "Failed", incomplete: "Incomplete" };

/** @param {string} label @param {string} value @param {string} detail */
function figure(label, value, detail) {
  return el("div", {}, el("dt", {}, label), el("dd", {}, value), el("dd", { class: "detail" }, detail));
}

/** @param {string} label @param {(use: Use) => number} peakOf */
function peakFigure(label, peakOf) {
  const peak = largest(uses.map(peakOf));
  const highest = uses.find((use) => peakOf(use) === peak)?.device;
  const share = highest?.total ? `${formatShare(peak, highest.total)} of` : "on";
  return figure(label, formatBytes(peak), highest ? `${share} device ${highest.device}` : "no VRAM was used");
}

function figures() {
  const lost = report.findings.filter((finding) => finding.open && finding.lost);
  const retained = report.findings.filter((finding) => finding.open && finding.type === "retained");
  /** @param {Finding[]} findings */
  const size = (findings) => formatBytes(sum(findings.map((finding) => finding.bytes)));
  const handles = counted(sum(lost.map((finding) => finding.count)), "handle");
  const created = sum(report.processes.flatMap((process) => Object.values(process.created)));
  const duration = formatTime(largest(report.processes.map((process) => process.duration)));
  const showsDriver = driverDominates(uses);
  return el(
    "dl",
    { class: "figures" },
    (lost.length > 0 || retained.length === 0) && figure("Not given back", size(lost), `in ${handles}`),
    retained.length > 0 && figure("Kept by the runtime", size(retained), `at ${counted(retained.length, "site")}`),
    showsDriver && peakFigure("Driver's peak", driverPeakOf),
    peakFigure(showsDriver ? "Program's peak" : "Peak", (use) => use.device.peak),
    figure(
      "Handles made",
      formatNumber(created),
      report.processes.length === 1
        ? `in ${duration}`
        : `by ${counted(report.processes.length, "process", "processes")}`,
    ),
  );
}

/** @param {string} tone @param {string} title @param {string[]} sentences */
function notice(tone, title, sentences) {
  const list = el("ul");
  const more = paged(list, sentences, 5, (sentence) => el("li", {}, sentence));
  return sentences.length > 0 && el("div", { class: `notice ${tone}` }, el("h2", {}, title), list, more);
}

function verdictSection() {
  const { name, details, exceeded, gaps, remarks } = report.verdict;
  const commands = [...new Set(report.processes.map((process) => process.command))];
  const others = commands.length > 1 ? ` and ${counted(commands.length - 1, "other command")}` : "";
  document.title = [`hipleak: ${VERDICT_TITLES[name].toLowerCase()}`, ...commands.slice(0, 1)].join(" · ");
  const words = el(
    "div",
    { class: "words" },
    el("h1", {}, VERDICT_TITLES[name]),
    el("p", {}, capitalized(details)),
    commands.length > 0 && el("p", { class: "command", title: commands[0] }, el("code", {}, commands[0]), others),
  );
  return el(
    "section",
    { id: "verdict", class: `card verdict-${name}`, "aria-label": "Verdict" },
    el("div", { class: "headline" }, span("seal", icon(name)), words, report.processes.length > 0 && figures()),
    notice("bad", "Over the limit", exceeded),
    notice("doubtful", "Gaps in this report", gaps),
    notice("plain", "Notes", remarks),
  );
}
