// What the server answers, and what the parts of the page hand each other. Times are nanoseconds from the start.

/** A figure of the current recording, and of the base. */
type Pair = [number, number];

type Kind = "native" | "inlined" | "kernel" | "jit" | "interpreted" | "blocked" | "preempted" | "thread" | "other";

interface Label {
  /** What the address knows it by. */
  key: number;
  name: string;
  library: string;
  kind: Kind;
  isInlined: boolean;
}

type SentLabel = [key: number, name: string, library: string, kind: Kind, isInlined: boolean];

interface Overview {
  title: string;
  recordings: string[];
  events: { name: string; state: string | null }[];
  /** 0 without times. */
  duration: number;
  hasStacks: boolean;
  /** For a recording of a heap: the mean distance between sampled bytes, which is 1 if it has every block. */
  heap?: { interval: number };
  /** For stacks that have only weights. */
  lacksSamples?: boolean;
  /** For stacks that have only names, which are all drawn as native ones. */
  lacksKinds?: boolean;
  hasWaits: boolean;
  keepsThreadsApart: boolean;
  /** These two are empty where there are too many to offer. */
  threadNames: string[];
  threads: { tid: number; name: string }[];
  notices: { isWarning: boolean; text: string }[];
  /** Those that decided what was read. */
  flags: string[];
  firstState: string;
}

interface Scope {
  event: string;
  isTime: boolean;
  isBytes?: boolean;
  /** For a heap: how far what is chosen may be from the truth, 95 times in 100. */
  margin?: number;
  isComparison: boolean;
  /** Of all threads, in the range. */
  totals: Pair;
  chosen: Pair;
  samples: number;
  usualPeriod: number;
  command: string | null;
  shaping: Record<"focus" | "drop" | "hide", number[]>;
}

interface Answer {
  scope: Scope;
  /** Numbers that stand for labels are places in this. */
  labels: Label[];
}

interface Amounts {
  total: Pair;
  own: Pair;
}

interface Row extends Amounts {
  samples: number;
  label?: number;
  name?: string;
  tid?: number;
}

interface TreeNode extends Amounts {
  /** The root has none. */
  label: Label | null;
  parent: TreeNode | null;
  children: TreeNode[];
  /** Of both sides: the stacks that go no further. */
  ending: number;
  depth: number;
  hash: number;
}

interface Track {
  name: string;
  pid: number;
  tid: number | null;
  isChosen: boolean;
  periods: [running: number, preempted: number, blocked: number];
  /** The same three for each column, as percentages in two hexadecimal digits. */
  heights: string;
}

/** By column: the most that a heap held at any moment. */
interface LiveBytes {
  all: number[];
  /** Of what was allocated within the range. Empty without one. */
  ofRange: number[];
}

interface Party {
  tid: number;
  name: string;
  function: string | null;
  stack: [name: string, kind: Kind][];
  depth: number;
}

interface Waker extends Party {
  kind: "thread" | "exit" | "interrupt" | "holder";
  meanwhile: [name: string, state: string, length: number][];
  waited: Wait | null;
}

interface Wait {
  time: Pair;
  length: number;
  reason: string;
  isCut: boolean;
  isUncertain: boolean;
  waiter: Party;
  waker: Waker | null;
}

type SourceLine = [number: number, text: string | null, own: number, total: number];
type Instruction = [address: string, text: string, own: number, total: number, lines: [file: number, line: number][]];

/** By question. */
interface Answers {
  flame: Answer & { root: TreeNode };
  tree: Answer & { root: TreeNode };
  table: Answer & { rows: Row[]; count: number };
  /** `keys` are of all matches, and `way` leads to the first. A page that lacks some stacks cannot know `together`. */
  search: Answer & { rows: Row[]; keys: number[]; together: Amounts | null; way: number[] };
  calls: Answer & { function: Row; callers: Row[]; callees: Row[] };
  code: Answer & {
    function: Row;
    files: { path: string; lines: SourceLine[] }[];
    instructions: Instruction[];
    notes: string[];
  };
  order: Answer & { thread: { name: string; tid: number }; chosenThreads: number; shown: Pair; calls: number[] };
  timeline: Answer & {
    live?: LiveBytes;
    window: Pair;
    count: number;
    first: number;
    firstChosen: number | null;
    tracks: Track[];
  };
  heat: Answer & { secondsPerColumn: number; columns: number[][] };
  waits: Answer & {
    entries: { longest: Wait; count: number; total: number }[];
    count: number;
    idleCount: number;
    hasWakers: boolean;
  };
}

/** Some threads of a saved page. */
interface Part {
  side: 0 | 1;
  name: string | null;
  tid: number | null;
  samples: number;
  margin?: number;
  /** A function is its label, its self, its total and its samples. */
  functions: number[];
}

interface SavedData {
  overview: Overview;
  answers: Record<string, any>;
  parts: Part[];
  downwards: string;
  upwards: string;
  isWhole: boolean;
  scope: Scope;
  labels: SentLabel[];
}

interface Backend {
  /** Whether there is a server, which can choose other samples. */
  isLive: boolean;
  offers(question: keyof Answers): boolean;
  /** The same state gives the very same object, so that a part can tell that it need not change. */
  ask<Q extends keyof Answers>(question: Q, state: URLSearchParams): Promise<Answers[Q]>;
}

/** A function, or a place in a tree. */
interface Selected {
  label: Label;
  amounts: Amounts;
  /** What the figures are of, if not of the whole function. */
  where?: string;
}

interface Shown {
  answer: Answer;
  selected: Selected | null;
  /** Those that are drawn, for the legend. */
  kinds?: Set<Kind>;
  /** The weight under the bars that match, in a graph that shows the whole. */
  drawnMatches?: number;
}

interface View {
  element: HTMLElement;
  tools: HTMLElement;
  update(): Promise<Shown>;
  /** Goes to the next match of the search, or the one before, or with none in sight along `way`. Says where it is. */
  stepToMatch?(direction: number, way: number[]): string;
}

interface Bar extends Amounts {
  /** `null` for the root, and for a stretch of frames that are too narrow to draw. */
  label: Label | null;
  /** What one without a label is called. */
  text?: string;
  isBlur?: boolean;
  /** Whether it is a caller of the one that is zoomed to, and so not drawn to scale. */
  isOutside?: boolean;
  depth: number;
  /** These two are shares of the width. */
  left: number;
  width: number;
  /** What the address knows it by. */
  id: number;
}

interface Column {
  title: string | Node;
  /** As in `grid-template-columns`. */
  width: string;
  /** The classes of its cells. */
  style?: string;
  /** With this, the title is a button. */
  sort?: { isActive: boolean; choose(): void };
}
