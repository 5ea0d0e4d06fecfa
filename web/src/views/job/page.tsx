import { address } from "../../api/client";
import { useLive } from "../../api/live";
import type { Job, Server } from "../../api/types";
import { link, type Route, useTitle } from "../../lib/route";
import { Badge, Empty, Heading, Loaded } from "../../parts/basics";
import { Actions } from "./actions";
import { Logs } from "./logs";
import { Metrics } from "./metrics";
import { Overview } from "./overview";
import { Resources } from "./resources";
import { Environment, Spec } from "./setup";

const TABS = [
  ["overview", "Overview", Overview],
  ["logs", "Logs", Logs],
  ["metrics", "Metrics", Metrics],
  ["resources", "Resources", Resources],
  ["spec", "Spec", Spec],
  ["environment", "Environment", Environment],
] as const;

export function JobPage(props: {
  id: string;
  tab?: string;
  query: Route["query"];
  server: Server;
}) {
  const { id, tab = "overview", query, server } = props;
  const live = useLive<Job>(address(["jobs", id]), 1000);
  useTitle(live.data ? `${live.data.name} · ${live.data.state}` : id);
  const Tab = TABS.find(([key]) => key === tab)?.[2];
  return (
    <Loaded live={live}>
      {(job) => (
        <>
          <Heading
            title={
              <>
                {job.name} <Badge state={job.state} /> <small class="mono muted">{job.id}</small>
              </>
            }
          >
            {(server.admin || server.user === job.owner) && (
              <Actions job={job} user={server.user} onDone={live.refresh} />
            )}
          </Heading>
          <nav class="tabs" aria-label="Parts of the job">
            {TABS.map(([key, title]) => (
              <a
                key={key}
                href={link(key === "overview" ? ["jobs", id] : ["jobs", id, key])}
                aria-current={key === tab ? "page" : undefined}
              >
                {title}
              </a>
            ))}
          </nav>
          {Tab ? (
            <Tab key={job.id} job={job} query={query} />
          ) : (
            <Empty title="There is no such page" />
          )}
        </>
      )}
    </Loaded>
  );
}
