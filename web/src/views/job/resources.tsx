import type { Job, Usage } from "../../api/types";
import { bytes, measure } from "../../lib/format";
import { setQuery } from "../../lib/route";
import { colour, COLOURS } from "../../lib/theme";
import { Card, Empty, Loaded, Swatch, Table } from "../../parts/basics";
import { Chart, type Line } from "../../parts/chart";
import { Select } from "../../parts/controls";
import { type TabProps, useJobPart } from "./part";

const KINDS = [
  { key: "cpu", title: "Busy CPUs", format: measure },
  { key: "memory", title: "Memory", format: bytes, unit: "bytes" },
  { key: "gpu", title: "Busy GPUs", format: measure },
  { key: "gpuMemory", title: "GPU memory", format: bytes, unit: "bytes" },
] as const;

// A replica that only sleeps sends nothing, so its last value holds.
function linesOf(job: Job, { replicas }: Usage, key: string): Line[] {
  const now = Math.floor(Date.now() / 1000);
  return replicas.flatMap(({ role, replica, curves }, index) => {
    const { steps = [], values = [] } = curves[key] ?? {};
    const isRunning = job.replicas.some(
      (one) => one.role === role && one.replica === replica && one.state === "Running",
    );
    const holds = isRunning && now > (steps.at(-1) ?? now);
    const line = {
      label: `${role}-${replica}`,
      colour: colour(index),
      x: holds ? [...steps, now] : steps,
      y: holds ? [...values, ...values.slice(-1)] : values,
    };
    return steps.length > 0 ? [line] : [];
  });
}

function Measured({ job, usage }: { job: Job; usage: Usage }) {
  const kinds = KINDS.filter(({ key }) => usage.replicas.some(({ curves }) => curves[key]));
  if (kinds.length === 0) {
    return (
      <section class="card">
        <Empty title="Nothing has been measured">
          A replica is first measured once it has run for a second.
        </Empty>
      </section>
    );
  }
  return (
    <>
      <div class="charts">
        {kinds.map(({ key, ...look }) => (
          <Chart key={key} {...look} overTime lines={linesOf(job, usage, key)} />
        ))}
      </div>
      <Card title="Latest, by replica">
        <Table columns={["Replica", ...kinds.map(({ title }) => title)]}>
          {usage.replicas.map(({ role, replica, curves }, index) => (
            <tr key={index}>
              <td>
                <Swatch colour={colour(index)} /> {role}-{replica}
              </td>
              {kinds.map(({ key, format }) => {
                const latest = curves[key]?.values.at(-1);
                return <td key={key}>{latest !== undefined && format(Number(latest))}</td>;
              })}
            </tr>
          ))}
        </Table>
      </Card>
    </>
  );
}

export function Resources({ job, query }: TabProps) {
  const live = useJobPart<Usage>(job, "usage", { skip: query.skip, limit: COLOURS, points: 400 });
  const total = live.data?.total ?? 0;
  const pages = Array.from({ length: Math.ceil(total / COLOURS) }, (_, page): [string, string] => [
    String(page * COLOURS || ""),
    `Replicas ${page * COLOURS + 1} to ${Math.min((page + 1) * COLOURS, total)}`,
  ]);
  return (
    <>
      {pages.length > 1 && (
        <div class="row toolbar">
          <Select
            label="Replicas"
            value={query.skip}
            options={pages}
            onChange={(skip) => setQuery({ skip })}
          />
        </div>
      )}
      <Loaded live={live}>{(usage) => <Measured job={job} usage={usage} />}</Loaded>
    </>
  );
}
