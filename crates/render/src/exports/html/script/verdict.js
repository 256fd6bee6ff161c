// The top of the page: the verdict, the main figures, and whatever hipleak did not see.

const VERDICT_TITLES = { clean: "Clean", findings: "Failed", incomplete: "Incomplete" };
const CAUSES_SHOWN = 3;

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
  const { lost, retained, created, longest_ns } = report.totals;
  const showsDriver = driverDominates(uses);
  return el(
    "dl",
    { class: "figures" },
    (lost.sites > 0 || retained.sites === 0) &&
      figure("Not given back", formatBytes(lost.bytes), `in ${counted(lost.count, "handle")}`),
    retained.sites > 0 && figure("Kept by the runtime", formatBytes(retained.bytes), `at ${counted(retained.sites, "site")}`),
    showsDriver && peakFigure("Driver's peak", driverPeakOf),
    peakFigure(showsDriver ? "Program's peak" : "Peak", (use) => use.device.peak),
    figure(
      "Handles made",
      formatNumber(created),
      report.processes.length === 1
        ? `in ${formatTime(longest_ns)}`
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

/** What decided the verdict, so that the first screen has it. */
function causes() {
  const failing = report.findings.filter((finding) => finding.fails);
  const findings = failing.length ? failing : report.findings.filter((finding) => finding.open);
  const items = findings.slice(0, CAUSES_SHOWN).map((finding) =>
    el(
      "li",
      {},
      el("p", { class: "cause" }, typeBadge(finding), siteLabel(finding.site)),
      el("p", {}, span("words", finding.summary), " ", findingLink(finding)),
    ),
  );
  const rest = findings.length - items.length;
  const more = rest > 0 && el("li", {}, el("a", { class: "link", href: "#findings" }, `And ${formatNumber(rest)} more`));
  return items.length > 0 && el("ul", { class: "causes" }, items, more);
}

/** A run that passes with findings is not called clean. */
function headingOfVerdict() {
  const { name } = report.verdict;
  const types = new Set(report.findings.filter((finding) => finding.open).map((finding) => finding.type));
  if (name !== "clean" || !types.size) return { title: VERDICT_TITLES[name], tone: `verdict-${name}` };
  return { title: `Passed, with ${types.size === 1 && types.has("growth") ? "growth" : "findings"}`, tone: "doubtful" };
}

function verdictSection() {
  const { title, tone } = headingOfVerdict();
  const { name, details, exceeded, gaps, remarks } = report.verdict;
  const commands = [...new Set(report.processes.map((process) => process.command))];
  const others = commands.length > 1 ? ` and ${counted(commands.length - 1, "other command")}` : "";
  document.title = [`hipleak: ${title.toLowerCase()}`, ...commands.slice(0, 1)].join(" · ");
  const words = el(
    "div",
    { class: "words" },
    el("h1", {}, title),
    el("p", {}, capitalized(details)),
    commands.length > 0 && el("p", { class: "command", title: commands[0] }, el("code", {}, commands[0]), others),
  );
  return el(
    "section",
    { id: "verdict", class: `card ${tone}`, "aria-label": "Verdict" },
    el("div", { class: "headline" }, span("seal", icon(name)), words, report.processes.length > 0 && figures()),
    notice("bad", "Over the limit", exceeded),
    causes(),
    notice("doubtful", "Gaps in this report", gaps),
    notice("plain", "Notes", remarks),
  );
}
