// The page's address, which names the finding that was opened last.

const FINDING_ADDRESS = "#finding-";

/** Findings may share an id. The later ones add their number among those. @param {Finding} finding */
function addressOf(finding) {
  const position = report.findings.filter(({ id }) => id === finding.id).indexOf(finding);
  return FINDING_ADDRESS + encodeURIComponent(finding.id) + (position > 0 ? `:${position + 1}` : "");
}

function findingInAddress() {
  const [address, number = "1"] = location.hash.split(":");
  return report.findings.filter(({ id }) => address === FINDING_ADDRESS + encodeURIComponent(id))[Number(number) - 1];
}

/** It makes no entry in the history. @param {Finding | undefined} finding */
const showInAddress = (finding) => history.replaceState(null, "", finding ? addressOf(finding) : "#findings");

function followAddress() {
  const finding = findingInAddress();
  document.getElementById("missing")?.remove();
  if (finding) document.dispatchEvent(new CustomEvent("reveal", { detail: finding }));
  else if (location.hash.startsWith(FINDING_ADDRESS)) {
    const id = el("code", {}, location.hash.slice(FINDING_ADDRESS.length));
    const words = ["This report has no finding ", id, ". It may be fixed, or the link is for another run."];
    document.getElementById("verdict")?.append(el("p", { id: "missing", class: "notice doubtful", role: "alert" }, words));
    scrollTo(0, 0);
  }
}

/** The chart tells of a framework's blocks by their line, and so with fewer frames. @param {Site} site */
function findingAt(site) {
  const outer = report.stacks[site.stack];
  /** @param {Site} other */
  const fits = (other) =>
    other.call === site.call && String(report.stacks[other.stack].slice(-outer.length)) === String(outer);
  /** A dangling view's memory was made by its parent's site. @param {Finding} finding */
  const sites = (finding) => [finding, ...finding.related, ...finding.parts].map((one) => one.site);
  return report.findings.find((finding) => sites(finding).some(fits));
}

/** @param {Finding | undefined} finding */
function findingLink(finding) {
  if (!finding) return null;
  const href = addressOf(finding);
  // A link to where the page already is changes no address.
  return el("a", { class: "link", href, onclick: () => location.hash === href && followAddress() }, "Show the finding");
}

/** @param {Finding} finding */
function copyLinkButton(finding) {
  const button = el("button", { class: "link", "aria-live": "polite" }, "Copy a link");
  button.addEventListener("click", () => {
    // `navigator.clipboard` is missing on the plain HTTP of many CI servers.
    const write = /** @param {ClipboardEvent} event */ (event) => {
      event.clipboardData?.setData("text/plain", new URL(addressOf(finding), location.href).href);
      event.preventDefault();
      button.textContent = "Copied";
    };
    document.addEventListener("copy", write);
    document.execCommand("copy");
    document.removeEventListener("copy", write);
  });
  button.addEventListener("blur", () => (button.textContent = "Copy a link"));
  return button;
}
