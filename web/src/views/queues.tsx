import { address } from "../api/client";
import { useLive } from "../api/live";
import type { History, Queue, Summary, Waiting } from "../api/types";
import { amount, percent, whole } from "../lib/format";
import { link, type Route, setQuery, useTitle } from "../lib/route";
import { colour } from "../lib/theme";
import { Ago, Card, Empty, Facts, Heading, Loaded, Swatch, Table } from "../parts/basics";
import { Chart, type Line } from "../parts/chart";
import { Select } from "../parts/controls";

const SPANS: [string, string][] = [
  ["10m", "Last 10 minutes"],
  ["", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last day"],
];

function HistoryCharts({ history: { points, until } }: { history: History }) {
  const x = [
    ...points.map(({ time }) => Date.parse(time) / 1000),
    Date.parse(until) / 1000 + 0.001,
  ];
  const line = (
    label: string,
    key: Exclude<keyof (typeof points)[0], "time">,
    tint: number,
  ): Line => {
    const y = points.map((point) => point[key] ?? 0);
    return { label, colour: colour(tint), x, y: [...y, ...y.slice(-1)], isDashed: key === "share" };
  };
  const legend = (lines: Line[]) =>
    lines.map((one) => (
      <span key={one.label}>
        {" "}
        <Swatch colour={one.colour} /> {one.label}{" "}
      </span>
    ));
  const shares = [line("Use", "use", 0), line("Share", "share", 9)];
  const jobs = [line("Running", "running", 2), line("Waiting", "waiting", 1)];
  return (
    <div class="charts">
      {points.at(-1)?.share != null && (
        <Chart
          title="Use against share"
          lines={shares}
          aside={legend(shares)}
          format={percent}
          overTime
          isStepped
        />
      )}
      <Chart title="Jobs" lines={jobs} aside={legend(jobs)} unit="count" overTime isStepped />
    </div>
  );
}

function Waiters({ queue }: { queue: Queue }) {
  const live = useLive<{ jobs: (Summary & { waiting: Waiting })[] }>(
    address(["queues", queue.name, "waiting"]),
  );
  return (
    <Loaded live={live}>
      {({ jobs }) => (
        <>
          <Table columns={["Waiting job", "Owner", "Submitted", "Needs", "Why it waits"]}>
            {jobs
              .toSorted((a, b) => a.waiting.aheadCount - b.waiting.aheadCount)
              .map((job) => (
                <tr key={job.id}>
                  <td>
                    <a class="name" href={link(["jobs", job.id])}>
                      {job.name}
                    </a>
                  </td>
                  <td>{job.owner}</td>
                  <td class="muted">
                    <Ago time={job.createdAt} />
                  </td>
                  <td>{amount(job.waiting.needs)}</td>
                  <td class="wraps">{job.waiting.message}</td>
                </tr>
              ))}
          </Table>
          {queue.waiting > jobs.length && (
            <p>
              <a href={link(["jobs"], { queue: queue.name, state: "Queued" })}>
                All {whole(queue.waiting)} that wait
              </a>
            </p>
          )}
        </>
      )}
    </Loaded>
  );
}

function QueueCard({ queue, span }: { queue: Queue; span?: string }) {
  const history = useLive<History>(address(["queues", queue.name, "history"], { span }));
  return (
    <Card
      title={<a href={link(["queues", queue.name])}>{queue.name}</a>}
      aside={
        <>
          {queue.state === "closed" && <span class="chip">closed</span>}
          <a href={link(["jobs"], { queue: queue.name })}>Its jobs</a>
        </>
      }
    >
      <Facts
        facts={{
          Running: whole(queue.running),
          Waiting: whole(queue.waiting),
          Holds: amount(queue.used),
          Weight: queue.weight,
          Guarantee: amount(queue.guarantee, "none"),
          Ceiling: amount(
            queue.ceiling,
            Object.values(queue.ceiling).includes(0) ? "nothing" : "none",
          ),
          Target: queue.target,
        }}
      />
      <Loaded live={history}>{(data) => <HistoryCharts history={data} />}</Loaded>
      {queue.waiting > 0 ? <Waiters queue={queue} /> : <p class="muted">Nobody is waiting.</p>}
    </Card>
  );
}

export function Queues({ only, query }: { only?: string; query: Route["query"] }) {
  useTitle(only ?? "Queues");
  const live = useLive<{ queues: Queue[] }>("queues");
  return (
    <>
      <Heading title="Queues">
        <Select
          label="Time span"
          value={query.span}
          options={SPANS}
          onChange={(span) => setQuery({ span })}
        />
      </Heading>
      <Loaded live={live}>
        {({ queues }) => {
          const shown = queues.filter(({ name }) => name === (only ?? name));
          if (shown.length === 0)
            return (
              <Empty title="There is no such queue">
                <a href={link(["queues"])}>Show all queues</a>
              </Empty>
            );
          return shown.map((queue) => (
            <QueueCard key={queue.name} queue={queue} span={query.span} />
          ));
        }}
      </Loaded>
    </>
  );
}
