import type { Job, Replica } from "../../api/types";
import { whole } from "../../lib/format";
import { link } from "../../lib/route";
import { Card } from "../../parts/basics";
import { currentFailure } from "./diagnosis";

const MOST_LABELLED = 128;
const MOST_CELLS = 4096;

interface Cell {
  of: Replica;
  rank: number | null;
  state: string;
}

// A replica has one state. Where it has failed, only the rank that is to blame shows that.
function cellsOf(job: Job, replica: Replica): Cell[] {
  const culprit = currentFailure(job)?.rank ?? -1;
  const ranks = replica.ranks.length > 0 ? replica.ranks : [null];
  const isBystander = (rank: number | null) =>
    replica.state === "Failed" && replica.ranks.includes(culprit) && rank !== culprit;
  return ranks.map((rank) => ({
    of: replica,
    rank,
    state: isBystander(rank) ? "Stopped" : replica.state,
  }));
}

function RoleGrid({ job, role }: { job: Job; role: string }) {
  const cells = job.replicas.filter((one) => one.role === role).flatMap((one) => cellsOf(job, one));
  const counts = new Map<string, number>();
  for (const { state } of cells) counts.set(state, (counts.get(state) ?? 0) + 1);
  const isDense = cells.length > MOST_LABELLED;
  const shown = cells.filter(
    ({ state }, index) => index < MOST_CELLS || (state === "Failed" && counts.get(state) === 1),
  );
  return (
    <div class="role">
      <div class="row">
        <b>{role}</b>
        {[...counts].map(([state, count]) => (
          <span key={state} class="muted count" data-state={state}>
            {whole(count)} {state.toLowerCase()}
          </span>
        ))}
      </div>
      <div class={isDense ? "cells dense" : "cells"}>
        {shown.map(({ of, rank, state }, index) => {
          const name = `${role}-${of.replica}`;
          const title = `${rank === null ? name : `Rank ${rank} (${name})`}: ${state}${of.host && ` on ${of.host}`}`;
          return (
            <a
              key={index}
              class={of.ranks.length > 1 && rank === of.ranks.at(-1) ? "cell last" : "cell"}
              data-state={state}
              title={title}
              aria-label={title}
              tabIndex={isDense && state !== "Failed" ? -1 : undefined}
              href={link(
                ["jobs", job.id, "logs"],
                rank === null ? { role, replica: of.replica } : { rank },
              )}
            >
              {!isDense && (rank ?? of.replica)}
            </a>
          );
        })}
      </div>
      {shown.length < cells.length && (
        <small class="muted">and {whole(cells.length - shown.length)} more</small>
      )}
    </div>
  );
}

export function Ranks({ job }: { job: Job }) {
  return (
    <Card title="Roles and ranks">
      {[...new Set(job.replicas.map(({ role }) => role))].map((role) => (
        <RoleGrid key={role} job={job} role={role} />
      ))}
    </Card>
  );
}
