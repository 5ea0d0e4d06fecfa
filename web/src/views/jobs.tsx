import { useRef } from "preact/hooks";
import { address, type Query } from "../api/client";
import { useLive } from "../api/live";
import { type JobPage, type Queue, type Server, STATES, type Summary } from "../api/types";
import { bytes, duration, measure, whole } from "../lib/format";
import { kindOf, link, linkTo, type Route, setQuery, useTitle, withQuery } from "../lib/route";
import { useSettled } from "../lib/waits";
import { Ago, Badge, Empty, Heading, Loaded, Pairs, Table, Tile } from "../parts/basics";
import { orAny, Search, Select } from "../parts/controls";

const PAGE_SIZE = 50;

function Overview({ server: { capacity, used }, queues }: { server: Server; queues: Queue[] }) {
  const count = (key: "running" | "waiting") =>
    whole(queues.reduce((sum, queue) => sum + queue[key], 0));
  const resources = [
    ["gpu", "GPUs", measure],
    ["cpu", "CPUs", measure],
    ["memory", "Memory", bytes],
  ] as const;
  return (
    <div class="tiles">
      <Tile
        label="Running"
        value={count("running")}
        note="from queues"
        href={link(["jobs"], { state: "Running" })}
      />
      <Tile label="Waiting" value={count("waiting")} note="in queues" href={link(["queues"])} />
      {resources.map(([key, label, format]) => {
        const [all, held] = [capacity[key] ?? 0, used[key] ?? 0];
        return (
          all > 0 && (
            <Tile
              key={key}
              label={`${label} allotted`}
              value={format(held)}
              note={`of ${format(all)}`}
              fraction={held / all}
            />
          )
        );
      })}
    </div>
  );
}

function JobRow({ job }: { job: Summary }) {
  return (
    <tr>
      <td class="grows">
        <div class="row tight">
          <a class="name" href={link(["jobs", job.id])}>
            {job.name}
          </a>
          <span class="mono muted">{job.id}</span>
          {job.group && (
            <a class="chip accent" href={linkTo(job.group)}>
              {kindOf(job.group)}
            </a>
          )}
          <Pairs
            pairs={Object.fromEntries(Object.entries({ ...job.params, ...job.labels }).slice(0, 4))}
          />
        </div>
        {(job.reason || job.cause) && (
          <div class="muted reason" title={job.reason}>
            {job.reason || job.cause}
          </div>
        )}
      </td>
      <td>
        <Badge state={job.state} />
        {job.attempt > 1 && (
          <small class="muted" title={`Attempt ${job.attempt}`}>
            {" "}
            #{job.attempt}
          </small>
        )}
      </td>
      <td>
        {job.queue ? (
          <a href={link(["queues", job.queue])}>{job.queue}</a>
        ) : (
          <span class="muted">covey run</span>
        )}
      </td>
      <td>{job.owner}</td>
      <td class="muted">{job.target}</td>
      <td class="muted">
        <Ago time={job.createdAt} />
      </td>
      <td>{job.startedAt && duration(job.elapsedSeconds)}</td>
    </tr>
  );
}

function Pager({ cursor, next }: { cursor?: string; next: string | null }) {
  // A cursor leads only to older jobs, so the way back is remembered.
  const newer = useRef(new Map<string, string | undefined>()).current;
  if (next && next !== cursor) newer.set(next, cursor);
  if (!cursor && !next) return null;
  const step = (label: string, isPossible: unknown, to?: string | null) => (
    <button disabled={!isPossible} onClick={() => (location.hash = withQuery({ cursor: to }))}>
      {label}
    </button>
  );
  return (
    <nav class="row pager" aria-label="Pages">
      {step("Newest", cursor)}
      {step("Newer", cursor && newer.has(cursor), newer.get(cursor ?? ""))}
      {step("Older", next, next)}
    </nav>
  );
}

export function Jobs({ query, server }: { query: Route["query"]; server: Server }) {
  useTitle("Jobs");
  const { state, queue, owner, cursor } = query;
  const search = useSettled(query.search, 200);
  const page = useLive<JobPage>(
    address(["jobs"], { search, state, queue, owner, cursor, limit: PAGE_SIZE }),
  );
  const queues = useLive<{ queues: Queue[] }>("queues").data?.queues ?? [];
  const owners = useRef(new Set([server.user])).current;
  for (const job of page.data?.jobs ?? []) if (job.owner) owners.add(job.owner);
  const narrow = (changes: Query) => setQuery({ ...changes, cursor: null });

  const nothing =
    search || state || queue || owner || cursor ? (
      <Empty title="No job matches">
        <a href={link(["jobs"])}>Show all jobs</a>
      </Empty>
    ) : (
      <Empty title="No jobs yet">
        <span>
          <a href={link(["submit"])}>Submit one here</a>, or from a terminal:
        </span>
        <pre>covey run -f pytorch -n 4 -- python train.py</pre>
      </Empty>
    );
  return (
    <>
      <Heading title="Jobs">
        <a class="button primary" href={link(["submit"])}>
          Submit a job
        </a>
      </Heading>
      <Overview server={server} queues={queues} />
      <section class="card jobs" aria-busy={page.isStale}>
        <div class="row toolbar">
          <Search
            label="Search by name, id or label=value"
            value={query.search}
            onChange={(search) => narrow({ search })}
          />
          <Select
            label="State"
            value={state}
            options={orAny("Any state", STATES)}
            onChange={(state) => narrow({ state })}
          />
          <Select
            label="Queue"
            value={queue}
            options={orAny(
              "Any queue",
              queues.map(({ name }) => name),
            )}
            onChange={(queue) => narrow({ queue })}
          />
          <Select
            label="Owner"
            value={owner}
            options={orAny("Any owner", [...owners].sort())}
            onChange={(owner) => narrow({ owner })}
          />
        </div>
        <Loaded live={page}>
          {({ jobs }) =>
            jobs.length === 0 ? (
              nothing
            ) : (
              <Table columns={["Job", "State", "Queue", "Owner", "Target", "Created", "Duration"]}>
                {jobs.map((job) => (
                  <JobRow key={job.id} job={job} />
                ))}
              </Table>
            )
          }
        </Loaded>
        <Pager
          cursor={cursor}
          next={page.isStale ? (cursor ?? null) : (page.data?.nextCursor ?? null)}
        />
      </section>
    </>
  );
}
