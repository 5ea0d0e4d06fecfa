import type { Plan } from "../../api/types";
import { counted, processLabel } from "../../lib/format";
import { Facts, Variables } from "../../parts/basics";

function commandText(words: string[]): string {
  if (words.length === 3 && words[0] === "sh" && words[1] === "-c") return words[2] ?? "";
  return words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

export function PlanView({ plan }: { plan: Plan }) {
  const roles = Object.entries(plan.roles).map(
    ([name, { replicas, processes }]) =>
      `${replicas} ${name}${processes > 1 ? ` × ${processes} processes` : ""}`,
  );
  return (
    <>
      <Facts
        facts={{
          Name: plan.name,
          Framework: plan.framework,
          Roles: roles.join(", "),
          "World size": plan.worldSize,
          Queue: plan.queue,
          Target: plan.target,
          Sweep: plan.jobs > 1 && `${counted(plan.jobs, "job")}; this is the first`,
        }}
      />
      <div>
        {plan.processes.map((process, index) => (
          <details key={index} open={index === 0}>
            <summary>
              <b>{processLabel(process)}</b> <code>{commandText(process.command)}</code>
            </summary>
            <Variables values={process.env} setBy={process.setBy} />
          </details>
        ))}
      </div>
      <p class="muted">
        Addresses, ports and paths are settled when the job starts. At most 64 processes are shown.
      </p>
    </>
  );
}
