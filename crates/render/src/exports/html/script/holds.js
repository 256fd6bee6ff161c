// What holds what: a picture for each finding whose handles have a parent or children.

/** @param {ChainLink} link @param {Finding} finding */
function chainLinkView({ state, label, title, count, events }, finding) {
  const where = state === "memory" && finding.devices.length > 0 && `on device ${finding.devices.join(", ")}`;
  return el(
    "div",
    { class: `node ${state}${count > 1 ? " many" : ""}` },
    span("state", label),
    el("strong", {}, capitalized(title)),
    where && span("words", where),
    events.map(([name, site]) =>
      el("div", { class: "event", title: site.call }, span("words", `${name} in`), siteLabel(site)),
    ),
  );
}

/** @param {Finding} finding */
function chainView(finding) {
  const links = (finding.chain ?? []).flatMap((link, position, all) => [
    chainLinkView(link, finding),
    position < all.length - 1 && span("arrow", link.verb),
  ]);
  return el(
    "figure",
    { class: "chain" },
    el("div", { class: "links" }, links),
    el("figcaption", {}, span("words", finding.summary), findingLink(finding)),
  );
}

function holdsSection() {
  const findings = report.findings.filter((finding) => finding.open && finding.chain);
  if (!findings.length) return null;
  const list = el("div");
  return section("holds", "What holds what", [], list, paged(list, findings, 4, chainView));
}
