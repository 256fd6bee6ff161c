// What ../data.rs writes into the page. Sizes are in bytes, and times in nanoseconds from a process's start.

interface Data {
  verdict: {
    name: "clean" | "findings" | "incomplete";
    word: "clean" | "passed" | "failed" | "incomplete";
    commands: string[];
    details: string;
    exceeded: string[];
    gaps: string[];
    remarks: string[];
  };
  totals: { lost: Sum; retained: Sum; created: number; longest_ns: number };
  findings: Finding[];
  processes: Process[];
  advice: string[];
  frames: Frame[];
  /** Positions in `frames`, innermost first. */
  stacks: number[][];
  files: { path: string; lines: Record<number, string | undefined>; changed: boolean }[];
}

interface Sum {
  sites: number;
  count: number;
  bytes: number;
}

interface Frame {
  name: string;
  signature?: string;
  file: number | null;
  line: number | null;
  origin: "own" | "python" | "library";
  note?: string;
}

interface Site {
  call: string | null;
  stack: number;
  /** The position in the stack of the frame to look at first. */
  culprit: number;
}

interface Finding {
  id: string;
  type: string;
  kind: string;
  count: number;
  bytes: number;
  site: Site;
  fails: boolean;
  /** Neither suppressed nor in the baseline. */
  open: boolean;
  /** Its count and bytes are what the program still had at the end. */
  lost: boolean;
  grew: boolean;
  suppressedBy: string | null;
  baseline: "new" | "known" | "grown" | null;
  summary: string;
  advice: number | null;
  related: { heading: string; site: Site }[];
  devices: number[];
  occurrences: [process: number, count: number, bytes: number][];
  scopes: string[];
  tests: { name: string; label: string; count: number; bytes: number }[];
  /** Of a library's object, or of the blocks that one line made. */
  parts: { site: Site; title: string; bytes: number }[];
  course: Kept[] | null;
  /** Sentences that follow "Held by". */
  heldBy: string[];
  warmupCount: number;
  handles: string[];
  chain: ChainLink[] | null;
}

interface Kept {
  step: number;
  count: number;
  bytes: number;
}

interface ChainLink {
  state: "live" | "released" | "memory";
  label: string;
  title: string;
  /** How many live handles it stands for. */
  count: number;
  events: [name: string, site: Site][];
  /** What it does to the next link. */
  verb: string;
}

interface Process {
  label: string;
  command: string;
  host: string;
  test: string | null;
  exitCode: number | null;
  signal: number | null;
  duration: number;
  created: Record<string, number>;
  handles: number;
  peak: number;
  runtimes: string[];
  pools: Pool[];
  marks: { label: string; time: number; endsWarmup: boolean }[];
  devices: Device[];
  failures: Failure[];
}

interface Pool {
  number: number;
  device: number | null;
  default: boolean;
  destroyed: boolean;
  used_bytes: number;
  high_water_bytes: number;
}

interface Holder {
  site: Site;
  bytes: number;
  /** What it holds, as in `12 tensors` or `scratch`. */
  title: string;
  heldBy?: string[];
}

interface Device {
  device: number;
  total: number | null;
  live: number;
  peak: number;
  peakTime: number;
  holders: Holder[];
  notes: string[];
  timeline: Timeline | null;
  accounting: Accounting | null;
}

interface Timeline {
  start: number;
  step: number;
  bytes: number[];
  most: number[];
  driver: number[] | null;
  /** What each pool has reserved. Its blocks in use are among `bytes`. */
  pools: { title: string; reserved: number[] }[];
  sites: { site: Site; bytes: number[]; peak: number | null }[];
}

interface Failure {
  site: Site;
  device: number | null;
  live: number;
  first: number;
  last: number;
  fatal: boolean;
  words: string;
  notes: string[];
  holders: Holder[];
  driver: { bytes: number; holders: Holder[] } | null;
}

interface Accounting {
  peak: number;
  peakTime: number;
  end: number;
  holders: Holder[];
  lines: { label: string; peak: number | null; end: number | null }[];
  scratch: Record<"current_bytes" | "peak_bytes" | "allocations" | "use_once" | "frees" | "reclaims", number> | null;
}
