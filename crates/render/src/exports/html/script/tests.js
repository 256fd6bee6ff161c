// The findings by the test case that made them, where a process runs several in turn.

/** @param {{ test: Finding["tests"][number], finding: Finding }} share */
function testRow({ test, finding }) {
  return el(
    "tr",
    {},
    el("td", { title: test.label }, el("code", {}, test.name), test.mishap && span("tag", test.mishap)),
    el("td", { class: "wide" }, el("p", { class: "cause" }, typeBadge(finding), siteLabel(finding.site))),
    labelledCell("×", formatNumber(test.count)),
    numberCell(test.bytes ? formatBytes(test.bytes) : "–"),
    el("td", {}, findingLink(finding)),
  );
}

function testsSection() {
  const open = report.findings.filter((finding) => finding.open);
  const shares = open.flatMap((finding) => finding.tests.map((test) => ({ test, finding })));
  if (!shares.length) return null;
  shares.sort((one, other) => compareNames(one.test.name, other.test.name));
  const body = el("tbody");
  const more = paged(body, shares, 10, testRow);
  return section("tests", "By test", [], table(["Test", "Site", " Count", " Size", "Finding"], body), more);
}
