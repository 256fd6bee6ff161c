// Puts the page together. A section with nothing to show is left out.

const THEME_KEY = "hipleak-theme";

/** A sandboxed page, or a reader's settings, may forbid storage. @param {(storage: Storage) => string | null | void} use */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** It follows the system until the reader chooses. */
function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  let chosen = withStorage((storage) => storage.getItem(THEME_KEY));
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  const button = el(
    "button",
    { class: "theme", "aria-label": "Dark theme", title: "Switch between light and dark" },
    icon("theme"),
  );
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.setAttribute("aria-pressed", String(isDark()));
  };
  button.addEventListener("click", () => {
    const theme = (chosen = isDark() ? "light" : "dark");
    withStorage((storage) => storage.setItem(THEME_KEY, theme));
    apply();
  });
  system.addEventListener("change", apply);
  apply();
  return button;
}

const parts = [
  memorySection(),
  findingsSection(),
  testsSection(),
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
document.getElementById("plain-verdict")?.replaceWith(verdictSection(), ...sections);
document.getElementById("text")?.removeAttribute("open");
addEventListener("hashchange", followAddress);
document.getElementById(location.hash.slice(1))?.scrollIntoView();
followAddress();
