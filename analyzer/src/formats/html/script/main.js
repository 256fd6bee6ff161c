// Puts the page together. A section with nothing to show is left out.

/** It follows the system until the reader chooses. */
function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = el(
    "button",
    { class: "theme", "aria-label": "Dark theme", title: "Switch between light and dark" },
    icon("theme"),
  );
  /** @param {boolean} isDark */
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    button.setAttribute("aria-pressed", String(isDark));
  };
  button.addEventListener("click", () => apply(document.documentElement.dataset.theme !== "dark"));
  system.addEventListener("change", () => apply(system.matches));
  apply(system.matches);
  return button;
}

function followAddress() {
  const finding = report.findings.find(({ id }) => location.hash === `#finding-${encodeURIComponent(id)}`);
  if (finding) revealFinding(finding);
  else document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

const parts = [
  memorySection(),
  findingsSection(),
  flameSection(),
  holdsSection(),
  accountingSection(),
  processesSection(),
];
const sections = parts.filter((part) => part !== null);
const links = sections.map((part) => el("a", { href: `#${part.id}` }, part.querySelector("h2")?.textContent));
const brand = el("a", { class: "brand", href: "#verdict" }, icon("drop"), "hipleak");
document.body.prepend(
  el("header", { class: "top" }, el("div", {}, brand, el("nav", { "aria-label": "Sections" }, links), themeButton())),
);
document.querySelector("main")?.prepend(verdictSection(), ...sections);
document.getElementById("text")?.removeAttribute("open");
addEventListener("hashchange", followAddress);
if (location.hash) followAddress();
