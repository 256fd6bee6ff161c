// The top of the page: the verdict, the main figures, and whatever hipleak did not see.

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
    (lost.sites > 0 || !report.findings.some((finding) => finding.open)) &&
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
  const more = paged(list, sentences, 3, (sentence) => el("li", {}, sentence));
  return sentences.length > 0 && el("div", { class: `notice ${tone}` }, el("h2", {}, title), list, more);
}

/** The first one also has its line of source and its fix. @param {Finding} finding @param {boolean} isFirst */
function findingCause(finding, isFirst) {
  const [frame] = fromCulprit(finding.site);
  const source = isFirst && frame?.file != null && report.files[frame.file].lines[frame.line ?? 0]?.trim();
  const [test, ...otherTests] = finding.tests;
  const tests = test && ` In ${test.label}${otherTests.length ? ` and ${counted(otherTests.length, "other test")}` : ""}.`;
  const words = el(
    "div",
    {},
    el("p", { class: "cause" }, typeBadge(finding), siteLabel(finding.site), !finding.fails && span("tag", "passes")),
    source && el("pre", { class: "quoted" }, source),
    el("p", {}, finding.summary, tests, " ", findingLink(finding)),
    heldByView(finding.heldBy),
    isFirst && adviceView(finding),
  );
  return el("li", { class: "told" }, words, climbView(finding));
}

/** What decided the verdict, so that the first screen has it. */
function causes() {
  const failing = report.findings.filter((finding) => finding.fails);
  const findings = failing.length ? failing : report.findings.filter((finding) => finding.open);
  const items = findings.slice(0, CAUSES_SHOWN).map((finding, position) => findingCause(finding, position === 0));
  const rest = findings.length - items.length;
  const failure = failures.slice(0, 1).filter(({ failure }) => failure.fatal || !findings.length);
  const more = rest > 0 && el("li", {}, el("a", { class: "link", href: "#findings" }, `And ${formatNumber(rest)} more`));
  return items.length + failure.length > 0 && el("ul", { class: "causes" }, items, more, failure.map(failureCause));
}

/** A run that passes with findings is not called clean. */
function headingOfVerdict() {
  const { name, word } = report.verdict;
  if (word !== "passed") return { title: capitalized(word), tone: `verdict-${name}` };
  const types = new Set(report.findings.filter((finding) => finding.open).map((finding) => finding.type));
  const news = types.size === 1 && types.has("growth") ? "growth" : "findings";
  return { title: types.size ? `Passed, with ${news}` : "Passed", tone: "doubtful" };
}

function verdictSection() {
  const { title, tone } = headingOfVerdict();
  const { name, details, exceeded, gaps, remarks, commands } = report.verdict;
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
