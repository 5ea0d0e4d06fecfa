// Reads a job's logs: what is there as plain text, which is compact, and the rest as JSON, which
// says where to carry on after a break.

import { useEffect, useState } from "preact/hooks";
import { address, type ApiError, asApiError, type Query, request } from "../api/client";
import { processLabel } from "../lib/format";
import { pause, whenVisible } from "../lib/waits";
import { LogBuffer, MOST_LINES } from "./buffer";

type Entry =
  | { type: "offset"; offset: number; ended: boolean }
  | ({ type?: undefined; stream: string; text: string } & Parameters<typeof processLabel>[0]);

async function readLines(response: Response, take: (lines: string[]) => void): Promise<void> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop() ?? "";
    take(lines);
  }
}

export interface Followed {
  buffer: LogBuffer;
  hasCaughtUp: boolean;
  error?: ApiError;
}

class Follower {
  private readonly view: Followed = { buffer: new LogBuffer(), hasCaughtUp: false };
  private offset?: number;
  private hasEnded = false;
  private isDue = false;

  constructor(
    private readonly pathFor: (query: Query) => string,
    private readonly signal: AbortSignal,
    private readonly show: (view: Followed) => void,
  ) {}

  async run(): Promise<void> {
    while (!this.hasEnded && !this.signal.aborted) {
      try {
        await (this.offset === undefined ? this.readPast() : this.readOn());
      } catch (thrown) {
        const error = asApiError(thrown);
        if (!error.isOutage) {
          this.view.error = error;
          return this.changed();
        }
        await pause(1000);
      }
    }
  }

  private async readPast(): Promise<void> {
    const response = await request(this.pathFor({ tail: MOST_LINES }), { signal: this.signal });
    this.view.buffer = new LogBuffer();
    await readLines(response, (lines) => this.append(lines));
    this.offset = Number(response.headers.get("Covey-Next-Offset"));
    this.view.hasCaughtUp = true;
    this.changed();
  }

  // A hidden tab lets go of its connection.
  private async readOn(): Promise<void> {
    await whenVisible(this.signal);
    const hiding = new AbortController();
    const signal = AbortSignal.any([this.signal, hiding.signal]);
    document.addEventListener("visibilitychange", () => hiding.abort(), { signal });
    const path = this.pathFor({ format: "json", follow: true, offset: this.offset });
    let unconfirmed: string[] = [];
    const take = (entry: Entry) => {
      if (entry.type === "offset") {
        this.append(unconfirmed);
        unconfirmed = [];
        this.offset = entry.offset;
        this.hasEnded = entry.ended;
      } else {
        unconfirmed.push(
          `${entry.stream === "covey" ? "covey:" : `[${processLabel(entry)}]`} ${entry.text}`,
        );
      }
    };
    try {
      await readLines(await request(path, { signal }), (lines) =>
        lines.forEach((line) => take(JSON.parse(line) as Entry)),
      );
    } finally {
      hiding.abort();
    }
  }

  private append(lines: string[]): void {
    this.view.buffer.append(lines);
    if (lines.length > 0) this.changed();
  }

  private changed(): void {
    if (this.isDue) return;
    this.isDue = true;
    setTimeout(() => {
      this.isDue = false;
      if (!this.signal.aborted) this.show({ ...this.view });
    }, 50);
  }
}

export function useFollowedLogs(job: string, filter: Query): Followed {
  const [view, setView] = useState<Followed>(() => ({
    buffer: new LogBuffer(),
    hasCaughtUp: false,
  }));
  const filterText = JSON.stringify(filter);
  useEffect(() => {
    const controller = new AbortController();
    const pathFor = (query: Query) =>
      address(["jobs", job, "logs"], { ...(JSON.parse(filterText) as Query), ...query });
    void new Follower(pathFor, controller.signal, setView).run();
    return () => controller.abort();
  }, [job, filterText]);
  return view;
}
