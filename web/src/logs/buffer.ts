import { useEffect, useState } from "preact/hooks";
import { pause } from "../lib/waits";

export const MOST_LINES = 2_000_000;

/** A growing list of lines, too long to copy at each change. */
export class LogBuffer {
  lines: string[] = [];
  /** How many were given up at the front. */
  dropped = 0;

  append(more: string[]): void {
    for (const line of more) this.lines.push(line);
    if (this.lines.length < 1.1 * MOST_LINES) return;
    this.dropped += this.lines.length - MOST_LINES;
    this.lines = this.lines.slice(-MOST_LINES);
  }
}

// eslint-disable-next-line no-control-regex
const ESCAPES = /\x1b\[[0-9;?]*[a-zA-Z]/g;
const LINES_AT_ONCE = 50_000;

export const patternFor = (text: string): RegExp =>
  new RegExp(`(${text.replace(/[^\w\s]/g, "\\$&")})`, "i");

/** The indices of the lines that have `text`, found a batch at a time so that typing stays smooth. */
export function useMatches(
  lines: string[],
  text: string,
): { found: number[]; isDone: boolean } | null {
  const [search, setSearch] = useState({ lines, text, found: [] as number[], next: 0 });
  const count = lines.length;
  const isCurrent = search.lines === lines && search.text === text;
  useEffect(() => {
    if (!text || (isCurrent && search.next >= count)) return;
    let isWanted = true;
    void pause(0).then(() => {
      if (!isWanted) return;
      const pattern = patternFor(text);
      const found = isCurrent ? search.found : [];
      let next = isCurrent ? search.next : 0;
      for (const end = Math.min(next + LINES_AT_ONCE, count); next < end; next++) {
        const line = lines[next] ?? "";
        if (pattern.test(line.includes("\x1b") ? line.replace(ESCAPES, "") : line))
          found.push(next);
      }
      setSearch({ lines, text, found, next });
      isWanted = false;
    });
    return () => {
      isWanted = false;
    };
  }, [lines, text, count, search, isCurrent]);
  if (!text) return null;
  return { found: isCurrent ? search.found : [], isDone: isCurrent && search.next >= count };
}
