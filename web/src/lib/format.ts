import type { Amount, Measure, Process } from "../api/types";

export const whole = (value: number): string => value.toLocaleString("en");

export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${whole(count)} ${count === 1 ? noun : plural}`;

export const percent = (fraction: number): string => `${Number((100 * fraction).toFixed(1))}%`;

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export function measure(value: Measure): string {
  if (typeof value === "string") return value;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9))
    return Number(value.toPrecision(4)).toExponential();
  return size >= 1000 ? whole(Math.round(value)) : String(Number(value.toPrecision(4)));
}

export function bytes(count: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${Number((count / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export function duration(seconds: number): string {
  const pair = (size: number, unit: string, smallerSize: number, smaller: string) =>
    `${Math.floor(seconds / size)}${unit} ${String(Math.floor((seconds % size) / smallerSize)).padStart(2, "0")}${smaller}`;
  if (seconds >= 86400) return pair(86400, "d", 3600, "h");
  if (seconds >= 3600) return pair(3600, "h", 60, "m");
  if (seconds >= 60) return pair(60, "m", 1, "s");
  return `${seconds < 10 ? seconds.toFixed(1) : Math.floor(seconds)}s`;
}

export const moment = (time: string | number): string => new Date(time).toLocaleString();

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60
    ? `${Math.floor(minutes / 60)} h ago`
    : new Date(time).toLocaleDateString();
}

export function amount({ cpu, memory, gpu }: Amount, ifNone = "nothing"): string {
  const parts = [gpu && counted(gpu, "GPU"), cpu && counted(cpu, "CPU"), memory && bytes(memory)];
  return parts.filter(Boolean).join(", ") || ifNone;
}

/** As `covey logs` labels it. */
export function processLabel(
  who: { role: string; replica: number } & Omit<Process, "env">,
): string {
  if (who.rank !== null) return `${who.role}:${who.rank}`;
  const suffix = ["", "0"].includes(who.process)
    ? ""
    : (/^\d+$/.test(who.process) ? "." : "/") + who.process;
  return `${who.role}-${who.replica}${suffix}`;
}
