// Failed allocations, and who held the memory.

/** @typedef {{ process: Process, failure: Failure }} FailureIn */

/** The fatal ones first. @type {FailureIn[]} */
const failures = report.processes
  .flatMap((process) => process.failures.map((failure) => ({ process, failure })))
  .sort((one, other) => Number(other.failure.fatal) - Number(one.failure.fatal));

/** @param {Holder[]} holders @param {number} whole */
function holdersView(holders, whole) {
  const body = el("tbody");
  const more = paged(body, holders, 8, ({ site, bytes, title, heldBy }) =>
    el(
      "tr",
      {},
      el("td", { class: "wide" }, el("p", { class: "cause" }, siteLabel(site), span("words", title)), heldByView(heldBy)),
      numberCell(formatBytes(bytes), meter(bytes, whole)),
    ),
  );
  return [table(["Site", " Held"], body), more];
}

/** @param {Failure} failure */
const failureBadge = ({ fatal }) => span(`badge ${fatal ? "bad" : "doubtful"}`, `out of memory${fatal ? ", fatal" : ""}`);

/** @param {FailureIn} one */
const failureWords = ({ process, failure }) =>
  failure.words + (report.processes.length > 1 ? ` In ${process.label}.` : "");

/** @param {FailureIn} one */
function failureView(one) {
  const { site, live, holders, notes, driver, fatal } = one.failure;
  /** @param {string} who @param {number} bytes @param {Holder[]} some */
  const held = (who, bytes, some) =>
    some.length > 0 && el("div", {}, el("h3", {}, `${who} held ${formatBytes(bytes)} then`), holdersView(some, bytes));
  return disclosure(
    { class: "failure", open: fatal && one === failures[0] },
    [failureBadge(one.failure), siteLabel(site), span("words", failureWords(one))],
    () => [
      ...asides(notes),
      el(
        "div",
        { class: "stacks" },
        stackView("The call", site),
        held("The program", live, holders),
        driver && held("The driver", driver.bytes, driver.holders),
      ),
    ],
  );
}

/** For the first screen. @param {FailureIn} one */
function failureCause(one) {
  const { site, live, holders, notes } = one.failure;
  const most = holders[0];
  return el(
    "li",
    {},
    el("p", { class: "cause" }, failureBadge(one.failure), siteLabel(site)),
    el("p", {}, [failureWords(one), ...notes].join(" "), " ", el("a", { class: "link", href: "#failures" }, "Show who held it")),
    most && el("p", { class: "cause" }, span("words", `${formatBytes(most.bytes)} of ${formatBytes(live)} from`), siteLabel(most.site)),
    most && heldByView(most.heldBy),
  );
}
