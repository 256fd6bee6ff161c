// What the Rust files beside this folder write into the page. Sizes are in bytes, and times in nanoseconds from a process's start.

interface Data {
  verdict: {
    name: "clean" | "findings" | "incomplete";
    title: string;
    tone: "good" | "doubtful" | "bad";
    commands: string[];
    details: string;
    /** Positions in `findings`. */
    causes: number[];
    otherCauses: number;
    exceeded: string[];
    gaps: string[];
    remarks: string[];
  };
  totals: { lost: Sum; retained: Sum; created: number; longest_ns: number; peak: Peak | null; driver_peak: Peak | null };
  /** A position among the devices of all processes. */
  firstDevice: number;
  /** Those that fail come first. */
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

interface Peak {
  bytes: number;
  device: number;
  total_bytes: number | null;
}

/** What one stack bears of a finding or of a peak. */
type Share = [site: Site, count: number, bytes: number];

interface Frame {
  name: string;
  signature?: string;
  file: number | null;
  line: number | null;
  origin: "own" | "python" | "library";
  note?: string;
  thread_entry?: true;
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
  /** What the program still had at the end. */
  lost: Share[];
  grew: boolean;
  suppressedBy: string | null;
  baseline: "new" | "known" | "grown" | null;
  summary: string;
  advice: number | null;
  related: { heading: string; site: Site }[];
  devices: number[];
  occurrences: [process: number, count: number, bytes: number][];
  scopes: string[];
  tests: { name: string; label: string; mishap: string | null; count: number; bytes: number }[];
  /** Of a library's object, or of the blocks that one line made. `telling` is a position in the site's stack. */
  parts: { site: Site; telling: number | null; title: string; bytes: number }[];
  course: Kept[] | null;
  /** Sentences that follow "Held by". */
  heldBy: string[];
  holdersCommand: string | null;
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
  heldBy: string[];
}

interface Device {
  device: number;
  total: number | null;
  peak: number;
  /** Of the peak, where there are no samples. */
  holders: Holder[];
  atPeak: Share[];
  notes: string[];
  samples: Samples | null;
  accounting: Accounting | null;
}

/** Each series has a value for each of the times. */
interface Samples {
  times: number[];
  total: number[];
  /** From the bottom up. They add up to the total. */
  bands: Band[];
  reserve: { title: string; reserved: number[]; cached: number[]; outside: number[] } | null;
  driver: number[] | null;
  /** More was live within these times than at either end. */
  bursts: { from: number; to: number; bytes: number }[];
  /** Positions among the times. */
  peak: number;
  driverPeak: number | null;
}

/** One without a site stands for all the others. */
interface Band {
  site: Site | null;
  rank: number | null;
  inPool: boolean;
  values: number[];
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
  end: number;
  holders: Holder[];
  lines: { label: string; peak: number | null; end: number | null }[];
  scratch: string | null;
}
