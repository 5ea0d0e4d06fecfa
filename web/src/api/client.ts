import type { Problem } from "./types";

// Half of the session; the other half is a cookie. Storage belongs to one port, and cookies do not.
const KEY = "covey.sessionKey";

export class ApiError extends Error {
  /** `status` is 0 if no answer came. */
  constructor(
    readonly status: number,
    message: string,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }

  /** A proxy answers for a server that has gone. */
  get isOutage(): boolean {
    return [0, 502, 504].includes(this.status);
  }
}

export const asApiError = (error: unknown): ApiError =>
  error instanceof ApiError ? error : new ApiError(0, "The server cannot be reached.");

export type Query = Record<string, string | number | boolean | null | undefined>;

/** Each of `segments` is escaped, and empty values are left out of the query. */
export function address(segments: string[], query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(
    given.map(([name, value]) => [name, String(value)]),
  ).toString();
  return segments.map(encodeURIComponent).join("/") + (search ? `?${search}` : "");
}

export async function request(path: string, options: RequestInit = {}): Promise<Response> {
  const headers = new Headers(options.headers);
  headers.set("Covey-Session-Key", localStorage.getItem(KEY) ?? "");
  const response = await fetch(`api/v1/${path}`, { ...options, headers });
  if (response.ok) return response;
  const body = (await response.json().catch(() => ({}))) as {
    error?: string;
    problems?: Problem[];
  };
  throw new ApiError(
    response.status,
    body.error ?? `The server answered ${response.status}.`,
    body.problems,
  );
}

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await request(path, { signal })).json() as Promise<T>;
}

export async function post<T>(path: string, body?: object, signal?: AbortSignal): Promise<T> {
  const isSubmission = path === "jobs" || path === "plan";
  const headers = {
    "Content-Type": isSubmission ? "application/vnd.covey.submission+json" : "application/json",
  };
  const response = await request(path, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  return response.json() as Promise<T>;
}

export async function signIn(code: string): Promise<void> {
  localStorage.setItem(KEY, (await post<{ key: string }>("session", { code })).key);
}

/** Without its key this browser is signed out, even if the server cannot be told. */
export async function signOut(): Promise<void> {
  const told = request("session", { method: "DELETE", keepalive: true });
  localStorage.removeItem(KEY);
  await told.catch(() => undefined);
}

/** Calls `listener` when another tab signs in or out. Returns what ends that. */
export function watchSession(listener: (isSignedIn: boolean) => void): () => void {
  const hear = ({ key, newValue }: StorageEvent) => {
    if (key === KEY || key === null) listener(newValue !== null);
  };
  // The Back button can bring back a page that slept through the change.
  const wake = ({ persisted }: PageTransitionEvent) => {
    if (persisted) listener(localStorage.getItem(KEY) !== null);
  };
  addEventListener("storage", hear);
  addEventListener("pageshow", wake);
  return () => {
    removeEventListener("storage", hear);
    removeEventListener("pageshow", wake);
  };
}

export async function download(path: string, fileName: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(path)).blob());
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
