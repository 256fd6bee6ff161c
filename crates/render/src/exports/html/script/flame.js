// A flame graph, with the outermost frame on top. The tree is worked out only as far as it is visible,
// and siblings too thin to see share one box, so its cost does not follow the number of sites.
// The sites' weights are given. Only the boxes are added up here, since they follow the reader's search.

/**
 * One site. Its steps are its frames from the outermost in, and then its call.
 * @typedef {{ frames: readonly Frame[], call: string, weight: number, hasOwn: boolean, finding?: Finding }} Flow
 */

/**
 * The flows that share their first `depth` steps. One of thin siblings has the depth of their parent.
 * @typedef {{
 *   step: Frame | string, thin?: boolean, depth: number, flows: Flow[], weight: number,
 *   parent: Box | null, children?: Box[],
 * }} Box
 */

const FLAME_ROW = 24;
/** Shares of the graph's width. */
const THINNEST_BOX = 0.006;
const GROUP_OF_THIN = 0.05;
const FLAME_MODES = ["Leaked bytes", "Leaked handles", "At the peak"];
const [LEAKED_BYTES, LEAKED_HANDLES, AT_PEAK] = FLAME_MODES.keys();

/**
 * @param {Frame | string} step @param {Flow[]} flows @param {number} depth @param {Box | null} parent @returns {Box}
 */
const flameBox = (step, flows, depth, parent) => ({
  step,
  flows,
  depth,
  parent,
  weight: flows.reduce((total, flow) => total + flow.weight, 0),
});

/** Largest first. @param {Box} box */
function childrenOf(box) {
  if (!box.children) {
    /** @type {Map<Frame | string, Flow[]>} */
    const bySteps = new Map();
    for (const flow of box.flows) {
      if (box.depth > flow.frames.length) continue;
      const step = flow.frames.at(-1 - box.depth) ?? flow.call;
      if (!bySteps.get(step)?.push(flow)) bySteps.set(step, [flow]);
    }
    box.children = [...bySteps].map(([step, flows]) => flameBox(step, flows, box.depth + 1, box));
    box.children.sort((one, other) => other.weight - one.weight);
  }
  return box.children;
}

/** The children to draw when the graph's width stands for `whole`. @param {Box} box @param {number} whole */
function visibleChildren(box, whole) {
  const boxes = childrenOf(box).filter((child) => child.weight >= whole * THINNEST_BOX);
  const thin = childrenOf(box).slice(boxes.length);
  for (let first = 0, next = 0; first < thin.length; first = next) {
    for (let weight = 0; next < thin.length && weight < whole * GROUP_OF_THIN; next++) weight += thin[next].weight;
    const flows = thin.slice(first, next).flatMap((child) => child.flows);
    boxes.push(
      next - first > 1
        ? { ...flameBox(`${formatNumber(next - first)} more`, flows, box.depth, box), thin: true }
        : thin[first],
    );
  }
  return boxes;
}

/** @param {number} mode @param {boolean} withLibraries @returns {Flow[]} */
function flowsOf(mode, withLibraries) {
  /** @param {Share} share @param {Finding} [finding] */
  const flow = ([site, count, bytes], finding) => ({
    frames: (withLibraries ? framesOf : ownFrames)(site),
    call: site.call ?? "unknown call",
    weight: mode === LEAKED_HANDLES ? count : bytes,
    hasOwn: ownFrames(site)[0]?.origin !== "library",
    finding,
  });
  return mode === AT_PEAK
    ? uses[chosenUse].device.atPeak.map((share) => flow(share))
    : listedFindings.flatMap((finding) => finding.lost.map((share) => flow(share, finding)));
}

/** @param {Box} box */
const boxName = ({ step }) => (typeof step === "string" ? step : step.name);

/** @param {Box} box */
const boxFrame = ({ step }) => (typeof step === "string" ? undefined : step);

/** @param {Box} box */
const boxLabel = (box) => span("site", nameLabel(boxName(box)), " ", placeLabel(boxFrame(box)));

/** An installed program is all libraries, which then take the colours of one's own code. @param {Box} box */
function boxClass({ step, thin, parent, flows }) {
  if (typeof step !== "string") return flows[0].hasOwn ? step.origin : "own";
  return thin ? "thin" : parent ? "call" : "root";
}

/** A function keeps its shade wherever it appears. @param {string} name */
const shadeOf = (name) => [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 997, 7) % 5;

function flameSection() {
  const lost = report.findings.filter((finding) => finding.lost.length);
  const hasPeak = uses.some((use) => use.device.peak > 0);
  if (!lost.length && !hasPeak) return null;
  const open = lost.filter((finding) => finding.open);
  let mode = open.some((finding) => finding.bytes > 0)
    ? LEAKED_BYTES
    : open.length || !hasPeak
      ? LEAKED_HANDLES
      : AT_PEAK;
  let root = flameBox("", [], 0, null);
  let zoomed = root;
  /** In the order of drawing. @type {{ box: Box, element: HTMLElement, row: number, from: number, to: number }[]} */
  let drawn = [];

  const graph = el("div", {
    class: "flame",
    role: "group",
    "aria-label": "Flame graph. The arrow keys move, Enter zooms in and Escape zooms out.",
  });
  const frame = el("div", { class: "flame-frame" }, graph);
  const caption = el("p", { class: "caption" });
  const picker = devicePicker();
  const withLibraries = el("input", { type: "checkbox", onchange: () => rebuild() });
  const modes = segments("What the flame graph shows", FLAME_MODES.slice(0, hasPeak ? undefined : AT_PEAK), choose);
  /** @param {Box} box */
  const amount = (box) => (mode === LEAKED_HANDLES ? counted(box.weight, "handle") : formatBytes(box.weight));

  /** @param {Box} box */
  function describe(box) {
    if (box === root)
      return refill(
        caption,
        span(
          "words",
          `From ${counted(box.flows.length, "site")}. Choose a box to zoom in, and the top one to zoom out.`,
        ),
      );
    const share = formatShare(box.weight, root.weight);
    const figures = `${amount(box)}, ${share} of all, from ${counted(box.flows.length, "site")}`;
    refill(
      caption,
      boxLabel(box),
      span("words", figures),
      box === zoomed && box.flows.every(({ finding }) => finding === box.flows[0].finding) && findingLink(box.flows[0].finding),
    );
  }

  /** @param {Box} box @param {number} row @param {number} from @param {number} share @param {boolean} isAbove */
  function place(box, row, from, share, isAbove) {
    const element = el(
      "button",
      {
        class: `box ${boxClass(box)} shade-${shadeOf(boxName(box))}${isAbove ? " above" : ""}`,
        style: `top:${row * FLAME_ROW}px;left:${100 * from}%;width:${100 * share}%`,
        tabindex: box === zoomed ? 0 : -1,
        "aria-label": `${boxName(box)} ${shortPlace(boxFrame(box))}, ${amount(box)}`,
        onclick: () => zoom(box),
        onpointerenter: () => describe(box),
        onfocus: () => describe(box),
      },
      share > 0.025 && (box.parent ? boxLabel(box) : span("site", span("function", boxName(box)), " ", span("at-line", amount(box)))),
    );
    drawn.push({ box, element, row, from, to: from + share });
  }

  function draw() {
    drawn = [];
    /** @type {Box[]} */
    const above = [];
    for (let box = zoomed.parent; box; box = box.parent) above.unshift(box);
    above.forEach((box, row) => place(box, row, 0, 1, true));
    const pending = [{ box: zoomed, row: above.length, from: 0 }];
    for (const { box, row, from } of pending) {
      const share = box.weight / zoomed.weight;
      place(box, row, from, share, false);
      if ((box.thin && box !== zoomed) || share < THINNEST_BOX) continue;
      let start = from;
      for (const child of visibleChildren(box, zoomed.weight)) {
        pending.push({ box: child, row: row + 1, from: start });
        start += child.weight / zoomed.weight;
      }
    }
    graph.style.height = `${(largest(drawn.map(({ row }) => row)) + 1) * FLAME_ROW}px`;
    refill(
      graph,
      drawn.map(({ element }) => element),
    );
    describe(zoomed);
  }

  /** @param {Box} box */
  function zoom(box) {
    zoomed = box;
    draw();
    drawn.find((one) => one.box === box)?.element.focus();
  }

  function whyEmpty() {
    if (mode !== AT_PEAK) return `The listed findings leaked no ${mode === LEAKED_BYTES ? "bytes" : "handles"}.`;
    const driver = uses[chosenUse].device.accounting?.peak ?? 0;
    const rest = driver > 0 ? ` The driver's ${formatBytes(driver)} were for the runtime and libraries.` : "";
    return `The program asked for no memory on this device.${rest}`;
  }

  /** Events and streams have no width in a graph of bytes. */
  function weightlessHint() {
    const hasSome = listedFindings.some(({ lost, bytes }) => lost.length && !bytes);
    const button = el("button", { class: "link", onclick: () => choose(LEAKED_HANDLES) }, "Count handles instead");
    return hasSome && el("p", { class: "hint" }, "Handles without memory, such as events, are not shown. ", button);
  }

  /** @param {number} chosen */
  function choose(chosen) {
    mode = chosen;
    rebuild();
  }

  function rebuild() {
    modes.show(mode);
    picker.hidden = mode !== AT_PEAK;
    const isFiltered =
      listedFindings.filter((finding) => finding.open).length <
      report.findings.filter((finding) => finding.open).length;
    const title =
      mode === AT_PEAK
        ? `${useLabel(uses[chosenUse])} at its peak`
        : isFiltered
          ? "The findings that match the filters"
          : "All that was not given back";
    zoomed = root = flameBox(
      title,
      flowsOf(mode, withLibraries.checked).filter((flow) => flow.weight > 0),
      0,
      null,
    );
    caption.hidden = root.weight === 0;
    refill(frame, root.weight > 0 ? graph : emptyNote(whyEmpty()), mode === LEAKED_BYTES && weightlessHint());
    if (root.weight > 0) draw();
  }

  graph.addEventListener("pointerleave", () => describe(zoomed));
  graph.addEventListener("keydown", (event) => {
    const here = drawn.find(({ element }) => element === event.target);
    if (!here || !/^(Arrow.*|Escape)$/.test(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") return zoom(root);
    const peers = drawn.filter(({ row }) => row === here.row);
    const middle = (here.from + here.to) / 2;
    const next = {
      ArrowLeft: peers[peers.indexOf(here) - 1],
      ArrowRight: peers[peers.indexOf(here) + 1],
      ArrowUp: drawn.find(({ row, from, to }) => row === here.row - 1 && from <= middle && middle <= to),
      ArrowDown: drawn.find(({ box }) => box.parent === here.box),
    }[event.key];
    if (!next) return;
    for (const { element } of drawn) element.tabIndex = element === next.element ? 0 : -1;
    next.element.focus();
  });
  document.addEventListener("listed", () => mode !== AT_PEAK && rebuild());
  document.addEventListener("device", () => mode === AT_PEAK && rebuild());
  rebuild();
  const hasLibraries = new Set(report.frames.map((one) => one.origin === "library")).size > 1;
  return section(
    "flame",
    "Flame graph",
    [hasLibraries && el("label", {}, withLibraries, "Library frames"), picker, lost.length > 0 && modes.element],
    frame,
    caption,
  );
}
