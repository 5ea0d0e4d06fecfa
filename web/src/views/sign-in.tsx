import { useEffect, useState } from "preact/hooks";
import { type ApiError, asApiError, get, signIn } from "../api/client";
import { link, replaceRoute, useTitle } from "../lib/route";
import { Trouble } from "../parts/basics";

export function SignedOut({ error }: { error?: ApiError }) {
  useTitle("Sign in");
  return (
    <main class="door">
      <img src="icon.svg" alt="" />
      <h1>Sign in to Covey</h1>
      <Trouble error={error} />
      <p class="muted">Run this in a terminal, and open the link that it prints.</p>
      <pre>covey ui</pre>
    </main>
  );
}

export function Entering({ code }: { code: string }) {
  const [error, setError] = useState<ApiError>();
  useEffect(() => {
    const enter = () => replaceRoute(link(["jobs"]));
    // Who opens a link a second time is still signed in from the first.
    signIn(code).then(enter, (refusal) =>
      get("session").then(enter, () => setError(asApiError(refusal))),
    );
  }, [code]);
  return error ? <SignedOut error={error} /> : <p class="loading">Signing in…</p>;
}
