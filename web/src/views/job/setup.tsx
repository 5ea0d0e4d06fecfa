// What a job was asked to be, and what its processes were given.

import { address } from "../../api/client";
import { ONCE, useLive } from "../../api/live";
import type { Process } from "../../api/types";
import { processLabel } from "../../lib/format";
import { link, setQuery } from "../../lib/route";
import { specText } from "../../lib/spec-text";
import { Card, Empty, Loaded, Variables } from "../../parts/basics";
import { Search, Select } from "../../parts/controls";
import { type TabProps, useJobPart } from "./part";

export function Spec({ job }: TabProps) {
  const live = useLive<object>(address(["jobs", job.id, "spec"]), ONCE);
  return (
    <Loaded live={live}>
      {(spec) => (
        <Card
          title="In Covey's format, without secrets"
          aside={<a href={link(["submit"], { from: job.id })}>Edit and submit</a>}
        >
          <pre tabIndex={0}>{specText(spec)}</pre>
        </Card>
      )}
    </Loaded>
  );
}

export function Environment({ job, query }: TabProps) {
  const { role = job.replicas[0]?.role ?? "", search = "" } = query;
  const replica = Number(query.replica ?? 0);
  const live = useJobPart<{ processes: Process[] }>(job, "environment", { role, replica });
  const processes = live.data?.processes ?? [];
  const chosen = processes.find(({ process }) => process === query.process) ?? processes[0];
  const shown = Object.entries(chosen?.env ?? {}).filter((entry) =>
    entry.join("=").toLowerCase().includes(search.toLowerCase()),
  );
  const chooseReplica = (name: string) => {
    const [role, replica] = name.split("/");
    setQuery({ role, replica, process: null });
  };
  return (
    <section class="card">
      <div class="row toolbar">
        <Search
          label="Filter variables"
          value={search}
          onChange={(search) => setQuery({ search })}
        />
        <Select
          label="Replica"
          value={`${role}/${replica}`}
          onChange={chooseReplica}
          options={job.replicas.map((one) => [
            `${one.role}/${one.replica}`,
            `Replica ${one.role}-${one.replica}`,
          ])}
        />
        {chosen && (
          <Select
            label="Process"
            value={chosen.process}
            onChange={(process) => setQuery({ process })}
            options={processes.map((one) => [
              one.process,
              one.rank === null ? processLabel({ role, replica, ...one }) : `Rank ${one.rank}`,
            ])}
          />
        )}
      </div>
      <Loaded live={live}>
        {() =>
          chosen ? (
            <>
              <Variables values={Object.fromEntries(shown)} />
              <p class="muted">
                These are from Covey and the spec, with secrets as ***. What the process inherits is
                not recorded.
              </p>
            </>
          ) : (
            <Empty title="This replica has not started" />
          )
        }
      </Loaded>
    </section>
  );
}
