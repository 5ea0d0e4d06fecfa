// The parts of docs/openapi.yaml that the dashboard reads.

export const STATES = [
  "Queued",
  "Starting",
  "Running",
  "Restarting",
  "Suspended",
  "Succeeded",
  "Failed",
  "Cancelled",
] as const;
export type State = (typeof STATES)[number];

export const hasEnded = (state: State): boolean =>
  STATES.indexOf(state) >= STATES.indexOf("Succeeded");

export type Texts = Record<string, string>;
/** NaN and the infinities come as text. */
export type Measure = number | string;

export interface Amount {
  cpu: number | null;
  memory: number | null;
  gpu: number | null;
}

export interface Server {
  version: string;
  host: string;
  user: string;
  admin: boolean;
  capacity: Amount;
  used: Amount;
  diskIsFull: boolean;
  targets: string[];
}

export interface Session {
  defaults: { directory: string | null; environment: Texts };
}

export interface Problem {
  severity: "error" | "warning" | "note";
  file: string | null;
  line: number | null;
  column: number | null;
  field: string;
  message: string;
  hint: string;
}

export interface Summary {
  id: string;
  name: string;
  state: State;
  attempt: number;
  /** Empty for another user's job, as are paths and hosts. */
  reason: string;
  cause: string | null;
  framework: string;
  target: string;
  createdAt: string;
  startedAt: string | null;
  endedAt: string | null;
  elapsedSeconds: number;
  output: string;
  labels: Texts;
  params: Texts;
  queue: string | null;
  priority: number;
  owner: string | null;
  group: string | null;
  metrics?: Record<string, { value: Measure; step: number | null }>;
}

export interface Trial {
  id: string;
  /** The best of the metric that it is ranked by. */
  value: number | null;
  step: number | null;
  diverged: boolean;
}

export interface Step {
  name: string;
  id: string;
  after: string[];
  reused: boolean;
  /** Null once its job has been removed. */
  state: State | null;
  reason?: string;
  elapsedSeconds?: number;
  best?: { value: number } | null;
}

/** A pipeline or a sweep. */
export interface Group extends Summary {
  steps?: Step[];
  /** Best first. Empty for another user's sweep. */
  trials?: Trial[];
  goal?: Texts | null;
  planned?: number;
}

export interface JobPage {
  jobs: Summary[];
  nextCursor: string | null;
}

export interface Replica {
  role: string;
  replica: number;
  state: string;
  attempt: number;
  host: string;
  ranks: number[];
}

export interface Failure {
  attempt: number;
  cause: string;
  detail: string | null;
  role: string;
  replica: number;
  rank: number | null;
  host: string;
  exitCode: number | null;
  signal: string | null;
  message: string;
  lines: string[];
  unclear: boolean;
  peers: { symptom: string; count: number; who: string[] }[];
  advice: string | null;
}

export interface Attempt {
  attempt: number;
  replicas: number;
  startedAt: string;
  endedAt: string | null;
  cause: string | null;
  reason: string;
}

export interface Job extends Summary {
  provenance: {
    command: string | null;
    gitCommit: string | null;
    gitDirty: boolean | null;
    python: string | null;
  } | null;
  file: string | null;
  /** What it made or changed in a working directory of Covey's. */
  workdir?: { path: string; files: number; bytes: number; names: string[] } | null;
  ranks: number;
  replicas: Replica[];
  failure: Failure | null;
  failures: Failure[];
  attempts: Attempt[];
  lostSeconds: number;
  lostShare: number;
  elastic: { role: string; min: number; max: number; wanted: number; replicas: number } | null;
}

export interface Waiting {
  message: string;
  needs: Amount;
  free: Amount;
  usesThisMachine: boolean;
  aheadCount: number;
  ahead: { id: string; name: string }[];
}

export interface Stacks {
  groups: { count: number; who: string[]; where: string; odd: boolean; frames: string[] }[];
}

export type Curves = Record<string, { count: number; steps: number[]; values: Measure[] }>;

export interface Usage {
  replicas: { role: string; replica: number; curves: Curves }[];
  total: number;
}

export interface Process {
  process: string;
  rank: number | null;
  env: Texts;
}

export interface Plan {
  name: string;
  framework: string;
  worldSize: number;
  jobs: number;
  queue: string;
  target: string;
  roles: Record<string, { replicas: number; processes: number }>;
  processes: (Process & { role: string; replica: number; command: string[]; setBy: Texts })[];
  warnings: Problem[];
}

export interface Queue {
  name: string;
  state: "open" | "closed";
  target: string;
  weight: number;
  guarantee: Amount;
  ceiling: Amount;
  used: Amount;
  running: number;
  waiting: number;
}

export interface History {
  points: {
    time: string;
    use: number | null;
    share: number | null;
    running: number;
    waiting: number;
  }[];
  until: string;
}

export interface Slots {
  total: number;
  used: number;
}

export interface PoolStatus {
  cpus: Slots;
  gpus: Slots;
  queued: number;
  workers: { id: string; host: string; cpus: Slots; gpus: Slots }[];
  clients: { id: string; host: string; pid: number; script: string; actors: number }[];
  actors: {
    id: string;
    class: string;
    name: string | null;
    state: string;
    reason: string;
    client: string;
    worker: string | null;
    restarts: number;
  }[];
}

export interface Pool {
  address: string;
  status: PoolStatus | null;
  error: string | null;
}
