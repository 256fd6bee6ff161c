// The top of the page: the verdict, the main figures, and whatever hipleak did not see.

const RELATED_SHOWN = 3;

/** @param {string} label @param {string} value @param {string} detail */
function figure(label, value, detail) {
  return el("div", {}, el("dt", {}, label), el("dd", {}, value), el("dd", { class: "detail" }, detail));
}

/** @param {string} label @param {Peak | null} peak */
function peakFigure(label, peak) {
  if (!peak?.bytes) return null;
  const share = peak.total_bytes ? `${formatShare(peak.bytes, peak.total_bytes)} of` : "on";
  return figure(label, formatBytes(peak.bytes), `${share} device ${peak.device}`);
}

function figures() {
  const { lost, retained, created, longest_ns, peak, driver_peak } = report.totals;
  const handles = counted(lost.count, "handle");
  return el(
    "dl",
    { class: "figures" },
    lost.bytes > 0
      ? figure("Not given back", formatBytes(lost.bytes), `in ${handles}`)
      : lost.sites > 0 && figure("Not given back", handles, `from ${counted(lost.sites, "site")}`),
    retained.sites > 0 && figure("Kept by the runtime", formatBytes(retained.bytes), `at ${counted(retained.sites, "site")}`),
    peakFigure("Driver's peak", driver_peak),
    peakFigure(driver_peak ? "Program's peak" : "Peak", peak),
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
  const more = paged(list, sentences, 3, (sentence) => el("li", {}, prose(sentence)));
  return sentences.length > 0 && el("div", { class: `notice ${tone}` }, el("h2", {}, title), list, more);
}

/** The first one also has its line of source, its story and its fix. @param {Finding} finding @param {boolean} isFirst */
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
    isFirst &&
      finding.related
        .slice(0, RELATED_SHOWN)
        .map(({ heading, site }) => el("p", { class: "event" }, span("words", `${heading} in`), siteLabel(site))),
    heldByView(finding.heldBy),
    isFirst && [adviceView(finding), holdersCommandView(finding)],
  );
  return el("li", { class: "told" }, words, climbView(finding));
}

/** What decided the verdict, so that the first screen has it. */
function causes() {
  const { causes, otherCauses: rest } = report.verdict;
  const items = causes.map((at, position) => findingCause(report.findings[at], position === 0));
  const failure = failures.slice(0, 1).filter(({ failure }) => failure.fatal || !items.length);
  const more = rest > 0 && el("li", {}, el("a", { class: "link", href: "#findings" }, `And ${formatNumber(rest)} more`));
  return items.length + failure.length > 0 && el("ul", { class: "causes" }, items, more, failure.map(failureCause));
}

/** The line is cut at its end, and would otherwise show only the program's folder. @param {string} command */
const withoutFolders = (command) => command.replace(/(^| )\/[^ ]*\/(?=[^ ])/g, "$1…/");

function verdictSection() {
  const { name, title, tone, details, exceeded, gaps, remarks, commands } = report.verdict;
  const others = commands.length > 1 ? ` and ${counted(commands.length - 1, "other command")}` : "";
  document.title = [`hipleak: ${title}`, ...commands.slice(0, 1).map(withoutFolders)].join(" · ");
  const words = el(
    "div",
    { class: "words" },
    el("h1", {}, capitalized(title)),
    el("p", {}, capitalized(details)),
    commands.length > 0 && el("p", { class: "command", title: commands[0] }, el("code", {}, withoutFolders(commands[0])), others),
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
