// What a finding shows once it is opened.

/** @param {string[]} sentences */
const heldByView = (sentences) =>
  sentences.map((sentence) => el("p", { class: "held-by" }, el("strong", {}, "Held by "), sentence));

/** @param {Finding} finding */
const adviceView = ({ advice }) =>
  advice !== null && el("p", { class: "advice" }, el("strong", {}, "Fix "), prose(report.advice[advice]));

/** @param {Finding} finding */
const holdersCommandView = ({ holdersCommand }) =>
  holdersCommand && el("p", { class: "words" }, "To see what holds them: ", el("code", {}, holdersCommand));

/** @param {Finding} finding */
function partsView({ parts }) {
  if (!parts.length) return null;
  const list = el("div");
  const more = paged(list, parts, 6, ({ site, telling, title, bytes }) => {
    const maker = telling === null ? site.call && span("site words", `by ${site.call}`) : frameLabel(framesOf(site)[telling]);
    const summary = [span("title", title), maker, bytes > 0 && span("value", formatBytes(bytes))];
    return disclosure({ class: "part" }, summary, () => [stackView(madeBy(site), site)]);
  });
  return el("div", {}, el("h3", {}, "Its parts"), el("div", { class: "frames" }, list, more));
}

/** @param {Finding} finding */
function findingFacts(finding) {
  const processes = el("ul");
  const more = paged(processes, finding.occurrences, 5, ([position, count, bytes]) => {
    const { label, test } = report.processes[position];
    return el(
      "li",
      {},
      label,
      test && ` in ${test}`,
      `: ${formatNumber(count)}`,
      bytes > 0 && ` (${formatBytes(bytes)})`,
    );
  });
  const tests = el("ul");
  const moreTests = paged(tests, finding.tests, 5, ({ label }) => el("li", {}, label));
  /** @type {[string, Child][]} */
  const facts = [
    ["Id", span("id", el("code", {}, finding.id), copyLinkButton(finding))],
    ["Suppressed by", finding.suppressedBy],
    ["Tests", finding.tests.length > 0 && el("div", {}, tests, moreTests)],
    ["Scopes", finding.scopes.join(", ")],
    ["From warm-up", finding.warmupCount > 0 && counted(finding.warmupCount, "handle")],
    ["First handles", finding.handles.length > 0 && el("code", {}, finding.handles.slice(0, 3).join(", "))],
    ["Processes", report.processes.length > 1 && finding.occurrences.length > 0 && el("div", {}, processes, more)],
  ];
  return el(
    "dl",
    { class: "facts" },
    facts.map(([name, value]) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value))),
  );
}

/** @param {Finding} finding */
function findingDetails(finding) {
  const { site } = finding;
  const heading = finding.type === "misuse" && site.call ? `The call to ${site.call}` : madeBy(site);
  return el(
    "td",
    { colspan: COLUMNS.length },
    el(
      "div",
      { class: "told" },
      el(
        "div",
        {},
        el("p", { class: "summary" }, finding.summary),
        heldByView(finding.heldBy),
        adviceView(finding),
        holdersCommandView(finding),
      ),
      climbView(finding),
    ),
    el(
      "div",
      { class: "stacks" },
      stackView(heading, site),
      finding.related.map((related) => stackView(related.heading, related.site)),
      partsView(finding),
    ),
    findingFacts(finding),
  );
}
