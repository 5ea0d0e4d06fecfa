import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, signOut, watchSession } from "./api/client";
import { useLoaded } from "./api/live";
import type { Server } from "./api/types";
import { forgetOthersThan } from "./lib/draft";
import { link, replaceRoute, type Route, useRoute } from "./lib/route";
import { switchTheme } from "./lib/theme";
import { Empty, Loaded } from "./parts/basics";
import { JobPage } from "./views/job/page";
import { Jobs } from "./views/jobs";
import { ActorLog, Pools } from "./views/pools";
import { Queues } from "./views/queues";
import { Entering, SignedOut } from "./views/sign-in";
import { Submit } from "./views/submit/page";
import { Pipeline } from "./views/pipeline";
import { Sweep } from "./views/sweep";

const SECTIONS = { jobs: "Jobs", queues: "Queues", pools: "Pools", submit: "Submit" };
const PATIENCE = 8000;

function View({ route: { path, query }, server }: { route: Route; server: Server }) {
  const [fault] = useErrorBoundary() as [Error | undefined, () => void];
  const [section = "jobs", name, part] = path;
  if (fault) return <Empty title="This view could not be drawn">{fault.message}</Empty>;
  if (section === "jobs")
    return name ? (
      <JobPage id={name} tab={part} query={query} server={server} />
    ) : (
      <Jobs query={query} server={server} />
    );
  if (section === "sweeps" && name) return <Sweep id={name} query={query} />;
  if (section === "pipelines" && name) return <Pipeline id={name} />;
  if (section === "queues") return <Queues only={name} query={query} />;
  if (section === "pools")
    return name && part ? <ActorLog pool={name} actor={part} query={query} /> : <Pools />;
  if (section === "submit") return <Submit from={query.from} server={server} />;
  return (
    <Empty title="There is no such page">
      <a href={link(["jobs"])}>Go to the jobs</a>
    </Empty>
  );
}

function Dashboard({ route }: { route: Route }) {
  // The time limit tells a server that hangs, or a tunnel that has broken.
  const server = useLoaded("server", (signal) =>
    get<Server>("server", AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)])),
  );
  const [hasLeft, setLeft] = useState(false);
  const { refresh } = server;
  useEffect(
    () =>
      watchSession((isSignedIn) => {
        setLeft(!isSignedIn);
        refresh();
      }),
    [refresh],
  );
  // Undefined until the server has said who this is.
  const user = hasLeft || server.error?.status === 401 ? null : server.data?.user;
  const lastUser = useRef(user);
  useLayoutEffect(() => {
    if (user === undefined) return;
    forgetOthersThan(user);
    // The address may hold what the last user searched for.
    if (lastUser.current && lastUser.current !== user) replaceRoute(link(["jobs"]));
    lastUser.current = user;
  }, [user]);
  const leave = () => {
    setLeft(true);
    void signOut();
  };
  const main = useRef<HTMLElement>(null);
  const [section = "jobs", name] = route.path;
  const page = `${section}/${name}`;
  const lastPage = useRef(page);
  useEffect(() => {
    if (lastPage.current !== page) main.current?.focus({ preventScroll: true });
    lastPage.current = page;
    scrollTo(0, 0);
  }, [page]);

  if (user === null) return <SignedOut />;
  return (
    <>
      <header class="top">
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <a class="brand" href={link(["jobs"])}>
          <img src="icon.svg" alt="" />
          Covey
        </a>
        <nav aria-label="Sections">
          {Object.entries(SECTIONS).map(([key, title]) => (
            <a
              key={key}
              href={link([key])}
              aria-current={
                key === section.replace(/sweeps|pipelines/, "jobs") ? "page" : undefined
              }
            >
              {title}
            </a>
          ))}
        </nav>
        {server.data && (
          <span class="who muted" title={`Covey ${server.data.version}`}>
            {server.data.user}@{server.data.host}
          </span>
        )}
        <button
          class="quiet theme"
          aria-label="Switch between light and dark"
          title="Light or dark"
          onClick={switchTheme}
        />
        <button class="quiet" onClick={leave}>
          Sign out
        </button>
      </header>
      {server.error?.isOutage && (
        <p class="banner" role="alert">
          The server is not answering, so this page may be out of date. Reconnecting…
        </p>
      )}
      {server.data?.diskIsFull && (
        <p class="banner">The server's disk is full: no job is accepted or started.</p>
      )}
      <main ref={main} tabIndex={-1}>
        <Loaded live={server}>
          {(data) => <View key={`${data.user}/${page}`} route={route} server={data} />}
        </Loaded>
      </main>
    </>
  );
}

export function App() {
  const route = useRoute();
  const [section, code = ""] = route.path;
  return section === "enter" ? <Entering key={code} code={code} /> : <Dashboard route={route} />;
}
