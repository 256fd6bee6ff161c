// The top of the page: the verdict, the main figures, and whatever hipleak did not see.

const VERDICT_TITLES = { clean: "Clean", findings: "Failed", incomplete: "Incomplete" };

/** @param {string} label @param {string} value @param {string} detail */
function figure(label, value, detail) {
  return el("div", {}, el("dt", {}, label), el("dd", {}, value), el("dd", { class: "detail" }, detail));
}

function figures() {
  const lost = report.findings.filter((finding) => finding.open && finding.lost);
  const handles = counted(sum(lost.map((finding) => finding.count)), "handle");
  const created = sum(report.processes.flatMap((process) => Object.values(process.created)));
  const peak = largest(uses.map((use) => use.device.peak));
  const highest = uses.find((use) => use.device.peak === peak)?.device;
  const share = highest?.total ? `${formatShare(peak, highest.total)} of` : "on";
  const duration = formatTime(largest(report.processes.map((process) => process.duration)));
  return el(
    "dl",
    { class: "figures" },
    figure("Not given back", formatBytes(sum(lost.map((finding) => finding.bytes))), `in ${handles}`),
    figure("Peak", formatBytes(peak), highest ? `${share} device ${highest.device}` : "no VRAM was used"),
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
