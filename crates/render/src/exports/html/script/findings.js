// The list of findings, to search, filter, sort and open. Only a page of its rows is ever built.

/**
 * `all` is the text of the choice that lets everything pass.
 * @typedef {{ label: string, all: string, of: (finding: Finding) => string[], text: (value: string) => string }} Facet
 */

/** @typedef {{ title: string, numeric?: boolean, key: (finding: Finding) => string | number }} Column */

const FINDINGS_PAGE = 25;

/** @type {Facet[]} */
const FACETS = [
  { label: "Type", all: "All types", of: (finding) => [finding.type], text: String },
  { label: "Kind", all: "All kinds", of: (finding) => [finding.kind], text: String },
  {
    label: "Process",
    all: "All processes",
    of: (finding) => [...new Set(finding.occurrences.map(([process]) => String(process)))],
    text: (process) => report.processes[Number(process)].label,
  },
  {
    label: "Device",
    all: "All devices",
    of: (finding) => finding.devices.map(String),
    text: (device) => `Device ${device}`,
  },
];

/** @type {Column[]} */
const COLUMNS = [
  { title: "Site", key: (finding) => (fromCulprit(finding.site)[0]?.name ?? UNKNOWN_PLACE).toLowerCase() },
  { title: "Type", key: (finding) => finding.type },
  { title: "Kind", key: (finding) => finding.kind },
  { title: "Count", numeric: true, key: (finding) => finding.count },
  { title: "Size", numeric: true, key: (finding) => finding.bytes },
];

/** What passes the search and the filters. The flame graph follows it. */
let listedFindings = report.findings;

/** @type {string[] | undefined} */
let frameTexts;

/** Whether a finding has the word in its own text or in any of its stacks. @param {string} word */
function mentions(word) {
  frameTexts ??= report.frames.map((frame) =>
    `${frame.name} ${frame.signature ?? ""} ${fullPlace(frame)}`.toLowerCase(),
  );
  const inFrame = frameTexts.map((text) => text.includes(word));
  /** @param {Site} site */
  const inSite = (site) =>
    site.call?.toLowerCase().includes(word) || report.stacks[site.stack].some((frame) => inFrame[frame]);
  return /** @param {Finding} finding */ (finding) =>
    inSite(finding.site) ||
    finding.related.some((related) => inSite(related.site)) ||
    finding.tests.some(({ name }) => name.toLowerCase().includes(word)) ||
    [finding.id, finding.type, finding.kind, finding.summary, ...finding.scopes, ...finding.heldBy]
      .join(" ")
      .toLowerCase()
      .includes(word);
}

/** @param {Finding} finding */
const typeBadge = ({ fails, open, type }) => span(`badge ${fails ? "bad" : open ? "doubtful" : "plain"}`, type);

/** @param {Finding} finding @param {number} mostBytes @param {Set<Finding>} opened */
function findingRows(finding, mostBytes, opened) {
  const tags = [
    finding.grew && finding.type !== "growth" && "growing",
    finding.open && !finding.fails && "passes",
    finding.suppressedBy && "suppressed",
    finding.baseline,
  ];
  const [frame] = fromCulprit(finding.site);
  // The place stays outside the button, where it can be selected.
  const button = el("button", { class: "opener" }, icon("chevron"), functionLabel(frame));
  const row = el(
    "tr",
    { class: "finding" },
    el("td", { class: "wide" }, span("site", button, " ", placeLabel(frame), callersLabel(finding.site))),
    el("td", {}, typeBadge(finding), ...tags.map((tag) => tag && span("tag", tag))),
    el("td", {}, finding.kind),
    labelledCell("×", formatNumber(finding.count)),
    numberCell(finding.bytes ? formatBytes(finding.bytes) : "–", meter(finding.bytes, mostBytes)),
  );
  const group = el("tbody", {}, row);
  const show = () => {
    button.setAttribute("aria-expanded", String(opened.has(finding)));
    if (opened.has(finding)) group.append(el("tr", { class: "details" }, findingDetails(finding)));
    else group.querySelector(".details")?.remove();
  };
  row.addEventListener("click", (event) => {
    if (event.detail > 0 && getSelection()?.type === "Range" && getSelection()?.containsNode(row, true)) return;
    if (!opened.delete(finding)) opened.add(finding);
    showInAddress([...opened].at(-1));
    show();
  });
  show();
  return group;
}

/** A filter for each facet in which the findings differ. @param {() => void} update */
function facetFilters(update) {
  return FACETS.flatMap((facet) => {
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const finding of report.findings)
      for (const value of facet.of(finding)) counts.set(value, (counts.get(value) ?? 0) + 1);
    if ([...counts.values()].every((count) => count === report.findings.length)) return [];
    const values = [...counts.keys()].sort(compareNames);
    return [
      {
        facet,
        select: dropdown(
          facet.label,
          [["", facet.all], ...values.map((value) => /** @type {[string, string]} */ ([value, facet.text(value)]))],
          update,
        ),
      },
    ];
  });
}

/** The arrow keys step from one finding to the next. @param {HTMLElement} list @param {KeyboardEvent} event */
function stepThroughFindings(list, event) {
  const buttons = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(".opener")]);
  const position = buttons.findIndex((button) => button === event.target);
  const to = { ArrowUp: position - 1, ArrowDown: position + 1, Home: 0, End: buttons.length - 1 }[event.key];
  if (position < 0 || to === undefined) return;
  event.preventDefault();
  buttons[to]?.focus();
}

function findingsSection() {
  if (!report.findings.length) return null;
  const open = report.findings.filter((finding) => finding.open);
  const opened = new Set(open.length === 1 ? open : []);
  const accepted = report.findings.filter((finding) => !finding.open).length;
  /** Without a column, the order is the report's own. @type {{ column: Column, sign: number } | null} */
  let order = null;
  let sorted = listedFindings;

  const search = el("input", {
    type: "search",
    "aria-label": "Search the findings",
    "aria-keyshortcuts": "/",
    placeholder: "Search functions, files, tests or ids",
    oninput: () => update(),
  });
  const filters = facetFilters(() => update());
  const withAccepted = el("input", {
    type: "checkbox",
    checked: accepted === report.findings.length,
    onchange: () => update(),
  });
  const tally = el("span", { class: "subtitle", role: "status" });
  const headings = COLUMNS.map((column) => {
    const sort = () => {
      const first = column.numeric ? -1 : 1;
      order =
        order?.column !== column ? { column, sign: first } : order.sign === first ? { column, sign: -first } : null;
      sortRows();
    };
    return el("th", { scope: "col", class: column.numeric && "number" }, el("button", { onclick: sort }, column.title));
  });
  const list = el("table", {}, el("thead", {}, el("tr", {}, headings)));
  const footer = el("div");

  /** @param {Finding[]} findings */
  function showRows(findings) {
    const mostBytes = largest(findings.map((finding) => finding.bytes));
    for (const rows of [...list.tBodies]) rows.remove();
    const more = paged(list, findings, FINDINGS_PAGE, (finding) => findingRows(finding, mostBytes, opened));
    refill(footer, more, !findings.length && emptyNote("No finding matches."));
  }

  function sortRows() {
    headings.forEach(
      (heading, at) =>
        (heading.ariaSort = order?.column !== COLUMNS[at] ? "none" : order.sign > 0 ? "ascending" : "descending"),
    );
    sorted = listedFindings;
    if (order) {
      const { column, sign } = order;
      const keyed = listedFindings.map((finding) => ({ finding, key: column.key(finding) }));
      sorted = keyed
        .sort((one, other) => sign * (Number(one.key > other.key) - Number(one.key < other.key)))
        .map(({ finding }) => finding);
    }
    showRows(sorted);
  }

  function update() {
    const tests = search.value.toLowerCase().split(/\s+/).filter(Boolean).map(mentions);
    for (const {
      facet,
      select: { value },
    } of filters)
      if (value) tests.push((finding) => facet.of(finding).includes(value));
    listedFindings = report.findings.filter(
      (finding) => (finding.open || withAccepted.checked) && tests.every((test) => test(finding)),
    );
    const all = counted(report.findings.length, "site");
    tally.textContent =
      listedFindings.length < report.findings.length ? `${formatNumber(listedFindings.length)} of ${all}` : all;
    sortRows();
    document.dispatchEvent(new Event("listed"));
  }

  /** @param {Finding} finding */
  function reveal(finding) {
    opened.delete(finding);
    opened.add(finding);
    if (!listedFindings.includes(finding)) {
      for (const control of [search, ...filters.map(({ select }) => select)]) control.value = "";
      withAccepted.checked ||= !finding.open;
      update();
    }
    // One from beyond the first page comes to the front, since the rows before it may be thousands.
    const isFar = sorted.indexOf(finding) >= FINDINGS_PAGE;
    const findings = isFar ? [finding, ...sorted.filter((other) => other !== finding)] : sorted;
    showRows(findings);
    const rows = list.tBodies[findings.indexOf(finding)];
    rows.querySelector("button")?.focus({ preventScroll: true });
    rows.scrollIntoView();
  }

  list.addEventListener("keydown", (event) => stepThroughFindings(list, event));
  document.addEventListener("reveal", (event) => reveal(/** @type {CustomEvent<Finding>} */ (event).detail));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
  });
  update();
  const toolbar = el(
    "div",
    { class: "toolbar" },
    search,
    filters.map(({ select }) => select),
    accepted > 0 && el("label", {}, withAccepted, `Suppressed or known (${formatNumber(accepted)})`),
  );
  return section("findings", "Findings", [tally], toolbar, el("div", { class: "scroller" }, list), footer);
}
