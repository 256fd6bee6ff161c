// A stack, whose frames open to their source lines.

const CALLERS_SHOWN = 4;
const FRAMES_PAGE = 16;

/** A frame without a name is called by its module and offset. */
const OFFSET = /\+0x[0-9a-f]+$/;

/**
 * Where room is short, a file's name gives way and never its line. A module's gives way altogether.
 * @param {Frame | undefined} frame
 */
function placeLabel(frame) {
  if (!frame || frame.file === null || OFFSET.test(frame.name)) return null;
  const [, file, line] = /^(.*?)(:\d+)?$/s.exec(shortPlace(frame)) ?? [];
  if (!line) return el("span", { class: "place module", title: fullPlace(frame) }, file);
  const least = `min-width:${Math.min(file.length, 4) + line.length}ch`;
  const text = el("bdi", { dir: "ltr" }, span("file", file), span("at-line", line));
  return el("span", { class: "place numbered", title: fullPlace(frame), style: least }, text);
}

/** @param {string} name */
const nameLabel = (name, title = name) =>
  OFFSET.test(name)
    ? el("span", { class: "function numbered", title }, el("bdi", { dir: "ltr" }, name))
    : el("span", { class: "function", title }, name);

/** @param {Frame | undefined} frame */
const functionLabel = (frame) => nameLabel(frame?.name ?? UNKNOWN_PLACE);

/** @param {Frame | undefined} frame @param {Child[]} more */
const frameLabel = (frame, ...more) => span("site", functionLabel(frame), " ", placeLabel(frame), ...more);

/** A site in a few words: its culprit. @param {Site} site */
const siteLabel = (site) => frameLabel(fromCulprit(site)[0]);

/** @param {Site} site */
function callersLabel(site) {
  const callers = fromCulprit(site).slice(1, 1 + CALLERS_SHOWN);
  return span("callers", ...callers.map((frame) => ` ← ${frame.name.replace(/.*(?=\+0x[0-9a-f]+$)/, "")}`));
}

/** @param {Site} site */
const siteWithCallers = (site) => frameLabel(fromCulprit(site)[0], callersLabel(site));

/**
 * Where a program has one allocator, its sites differ only in a caller, which then names them.
 * @param {Site[]} sites
 */
function tellingLabels(sites) {
  const stacks = sites.map(fromCulprit);
  const partings = stacks.map((frames) =>
    largest(stacks.map((other) => frames.findIndex((frame, depth) => frame !== other[depth]))),
  );
  const tellers = stacks.map((frames, at) => frames[partings[at]]);
  return tellers.map((frame, at) => {
    if (tellers.filter((other) => other === frame).length > 1) return siteWithCallers(sites[at]);
    const label = frameLabel(frame);
    if (partings[at] > 0) label.prepend(span("words", "via "));
    return label;
  });
}

/** @param {Site} site */
const madeBy = (site) => (site.call ? `Made by ${site.call}` : "Made");

/** @param {string} heading @param {Site} site */
function stackView(heading, site) {
  const frames = framesOf(site);
  const first = fromCulprit(site)[0];
  const folds = first?.origin !== "library";
  /** @type {Frame[][]} */
  const runs = [];
  for (const frame of frames) {
    const run = runs.at(-1);
    if (folds && frame.origin === "library" && run?.[0].origin === "library") run.push(frame);
    else runs.push([frame]);
  }
  const opened = runs.find(([frame]) => frame === first);
  const rows = el("div", {}, !runs.length && el("div", { class: "frame library" }, "No stack was recorded."));
  const more = paged(rows, runs, FRAMES_PAGE, (run) =>
    run.length > 1 ? foldedFrames(run) : frameView(run[0], run === opened),
  );
  return el("div", {}, el("h3", {}, heading), el("div", { class: "frames" }, rows, more));
}

/** @param {Frame[]} frames */
function foldedFrames(frames) {
  const entry = frames.filter(({ name }) => !name.startsWith("__") && !OFFSET.test(name)).at(-1);
  const where = entry && (entry.thread_entry ? "on another thread" : `under ${entry.name}`);
  const label = [span("function", counted(frames.length, "library frame")), where && span("callers", where)];
  return disclosure({ class: "frame library" }, label, () => frames.map((frame) => frameView(frame, false)));
}

/** @param {Frame} frame @param {boolean} open */
function frameView(frame, open) {
  const label = [
    nameLabel(frame.name, frame.signature),
    frame.note && span("tag", frame.note),
    placeLabel(frame),
  ];
  const attributes = { class: `frame ${frame.origin}`, open: open && frame.file !== null };
  if (frame.file === null && !frame.signature) return el("div", attributes, label);
  return disclosure(attributes, label, () => [sourceView(frame)]);
}

/** @param {Frame} frame */
function sourceView(frame) {
  const file = frame.file === null ? null : report.files[frame.file];
  const here = frame.line ?? 0;
  const numbers = [-3, -2, -1, 0, 1, 2, 3]
    .map((offset) => here + offset)
    .filter((line) => file?.lines[line] !== undefined);
  const hasSource = numbers.includes(here);
  const lines = numbers.map((line) =>
    span(line === here ? "line here" : "line", span("line-number", String(line)), file?.lines[line]),
  );
  return el(
    "div",
    { class: "source" },
    hasSource && el("pre", {}, el("code", {}, lines)),
    !hasSource && frame.signature && el("p", {}, frame.signature),
    el(
      "p",
      {},
      fullPlace(frame),
      hasSource && file?.changed && span("caution", " is newer than the program, so its lines may have moved"),
    ),
  );
}
