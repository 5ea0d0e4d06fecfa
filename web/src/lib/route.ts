// A view's address is the page's fragment, so it works under any prefix of a proxy.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { address, type Query } from "../api/client";

export interface Route {
  path: string[];
  query: Record<string, string | undefined>;
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function currentRoute(): Route {
  const [path = "", ...search] = location.hash.slice(1).split("?");
  return {
    path: path.split("/").filter(Boolean).map(decoded),
    query: Object.fromEntries(new URLSearchParams(search.join("?"))),
  };
}

export const link = (path: string[], query?: Query): string => `#/${address(path, query)}`;

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useLayoutEffect(() => {
    const update = () => setRoute(currentRoute());
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

/** Goes there without a step in the browser's history. */
export function replaceRoute(to: string): void {
  history.replaceState(null, "", to);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function withQuery(changes: Query): string {
  const { path, query } = currentRoute();
  return link(path, { ...query, ...changes });
}

export const setQuery = (changes: Query): void => replaceRoute(withQuery(changes));

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Covey`;
  }, [title]);
}

export const kindOf = (id: string): string => /^(pipeline|sweep)-/.exec(id)?.[1] ?? "job";

/** To a job, a sweep or a pipeline. */
export const linkTo = (id: string): string => link([`${kindOf(id)}s`, id]);
