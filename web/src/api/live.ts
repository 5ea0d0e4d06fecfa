// Views stay current by asking again. An event stream in each tab would soon use up the six
// connections that a browser gives one server.

import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { pause, whenVisible } from "../lib/waits";
import { type ApiError, asApiError, get } from "./client";

export interface Live<T> {
  data?: T;
  error?: ApiError;
  /** `data` is still that of the key before. */
  isStale: boolean;
  refresh: () => void;
}

export const ONCE = Infinity;

/** Calls `load` anew when `key` changes, and `every` so many milliseconds while the page is seen. */
export function useLoaded<T>(
  key: string | null,
  load: (signal: AbortSignal) => Promise<T>,
  every = 2000,
): Live<T> {
  const [result, setResult] = useState<{ key?: string; data?: T; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  const loader = useRef(load);
  loader.current = load;

  useEffect(() => {
    if (key === null) return;
    const controller = new AbortController();
    const { signal } = controller;
    const loadOnce = async (): Promise<number> => {
      const start = performance.now();
      try {
        const data = await loader.current(signal);
        if (!signal.aborted) setResult({ key, data });
        // A slow answer is asked for less often.
        return Math.max(every, Math.min(5 * (performance.now() - start), 30_000));
      } catch (thrown) {
        const error = asApiError(thrown);
        if (!signal.aborted) {
          setResult((last) => ({
            key,
            error,
            data: error.isOutage && last.key === key ? last.data : undefined,
          }));
        }
        return error.isOutage ? 1000 : every;
      }
    };
    void (async () => {
      for (let wait = await loadOnce(); wait !== ONCE; wait = await loadOnce()) {
        await pause(wait);
        await whenVisible(signal);
        if (signal.aborted) return;
      }
    })();
    return () => controller.abort();
  }, [key, every, round]);

  const refresh = useCallback(() => setRound((last) => last + 1), []);
  const isStale = result.key !== key;
  return { data: result.data, error: isStale ? undefined : result.error, isStale, refresh };
}

export function useLive<T>(path: string | null, every?: number): Live<T> {
  return useLoaded(path, (signal) => get<T>(path ?? "", signal), every);
}

/** Runs what a button does, and keeps what went wrong. */
export function useAction() {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<ApiError>();
  const run = (action: () => Promise<unknown>): void => {
    setBusy(true);
    setError(undefined);
    void action()
      .catch((thrown) => setError(asApiError(thrown)))
      .finally(() => setBusy(false));
  };
  return { run, isBusy, error };
}
