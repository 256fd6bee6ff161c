// Builds elements. Text only ever goes in as text, so a symbol or a path cannot become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/** As many as the style has. */
const SERIES_COLORS = 8;

const ICONS = {
  drop: "M8 1.5C6 4.5 3.2 7 3.2 10a4.8 4.8 0 0 0 9.6 0C12.8 7 10 4.5 8 1.5Z",
  clean: "m3.5 8.5 3 3 6-7",
  findings: "m4.5 4.5 7 7m0-7-7 7",
  incomplete: "M8 3.5v5.5m0 3.2v.1",
  chevron: "m6 3.5 4.5 4.5L6 12.5",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Zm0 0v12m0-9.5 4.5 4.5M8 8.5l3 3",
};

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {(Child | Child[])[]} children
 */
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children.flat());

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children.flat());

/** @param {Element} element @param {(Child | Child[])[]} children */
function refill(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children.flat());
}

/** @param {string} className @param {Child[]} children */
const span = (className, ...children) => el("span", { class: className }, children);

/** @param {keyof ICONS} name */
const icon = (name) =>
  svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );

/** @param {string} id @param {string} title @param {Child[]} controls @param {Child[]} children */
function section(id, title, controls, ...children) {
  const heading = el("h2", { id: `${id}-title` }, title);
  return el(
    "section",
    { id, class: "card", "aria-labelledby": heading.id },
    el("header", {}, heading, controls),
    children,
  );
}

/** @param {string} text */
const emptyNote = (text) => el("p", { class: "empty" }, text);

/** A sentence of the text report, with its commands and flags as code. @param {string} text */
const prose = (text) =>
  text.split(/(`[^`]+`|\B--[a-z][a-z-]*)/).map((part, at) => {
    if (at % 2 === 0) return part;
    return part.startsWith("`") ? el("code", {}, part.slice(1, -1)) : el("code", { class: "flag" }, part);
  });

/** @param {string[]} sentences */
const asides = (sentences) => sentences.map((sentence) => el("p", { class: "aside" }, sentence));

/** @param {string} label @param {[value: string, text: string][]} options @param {(value: string) => void} choose */
function dropdown(label, options, choose) {
  const select = el(
    "select",
    { "aria-label": label },
    options.map(([value, text]) => el("option", { value }, text)),
  );
  select.addEventListener("change", () => choose(select.value));
  return select;
}

/**
 * A row of buttons of which one is down.
 * @param {string} label @param {string[]} texts @param {(position: number) => void} choose
 */
function segments(label, texts, choose) {
  const buttons = texts.map((text, position) => el("button", { onclick: () => choose(position) }, text));
  /** @param {number} chosen */
  const show = (chosen) => buttons.forEach((button, at) => button.setAttribute("aria-pressed", String(at === chosen)));
  return { element: el("div", { class: "segments", role: "group", "aria-label": label }, buttons), show };
}

/**
 * Adds the items to `parent` a page at a time, and returns the button that adds the next page.
 * @template Item
 * @param {Element} parent @param {Item[]} items @param {number} page @param {(item: Item) => HTMLElement} render
 */
function paged(parent, items, page, render) {
  let shown = 0;
  const button = el("button", { class: "more" });
  const add = () => {
    const added = items.slice(shown, shown + page).map(render);
    parent.append(...added);
    shown += added.length;
    const left = items.length - shown;
    button.textContent = left > page ? `Show ${page} more of ${formatNumber(left)}` : `Show ${left} more`;
    button.hidden = left === 0;
    return added[0];
  };
  button.addEventListener("click", () => {
    const first = add();
    (first.querySelector("button") ?? first.querySelector("summary") ?? Object.assign(first, { tabIndex: -1 })).focus({
      preventScroll: true,
    });
  });
  add();
  return button;
}

/**
 * A disclosure whose content is built when it first opens.
 * @param {Attributes} attributes @param {Child[]} summary @param {() => Child[]} content
 */
function disclosure(attributes, summary, content) {
  const details = el("details", attributes, el("summary", {}, icon("chevron"), summary));
  const build = () => details.open && details.childElementCount === 1 && fill(details, {}, content());
  details.addEventListener("toggle", build);
  build();
  return details;
}

/** @param {string[]} headings Those of numbers start with a space. @param {HTMLElement} body */
function table(headings, body) {
  const cells = headings.map((text) => el("th", { scope: "col", class: text.startsWith(" ") && "number" }, text));
  const scroller = el("div", { class: "scroller" }, el("table", {}, el("thead", {}, el("tr", {}, cells)), body));
  // The keyboard must reach it to scroll it, but only where it is too wide.
  new ResizeObserver(() => (scroller.tabIndex = scroller.scrollWidth > scroller.clientWidth ? 0 : -1)).observe(
    scroller,
  );
  return scroller;
}

/** @param {Child[]} children */
const numberCell = (...children) => el("td", { class: "number" }, children);

/** Its label stands in for the column's heading on a narrow screen. @param {string} label @param {string} text */
const labelledCell = (label, text) => el("td", { class: "number", "data-label": label }, text);

/** @param {number} part @param {number} whole */
const meter = (part, whole) =>
  span("meter", part > 0 && el("span", { style: `width:${Math.min(100, (100 * part) / (whole || 1))}%` }));
