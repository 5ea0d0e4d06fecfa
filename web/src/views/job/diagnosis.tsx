import { address } from "../../api/client";
import { useLive } from "../../api/live";
import type { Failure, Job, Waiting } from "../../api/types";
import { amount, counted, sentence } from "../../lib/format";
import { link } from "../../lib/route";
import { Ansi } from "../../logs/ansi";
import { Facts } from "../../parts/basics";

function Evidence({ job, failure }: { job: Job; failure: Failure }) {
  const { attempt, role, replica, rank } = failure;
  const hasOwnLog = job.replicas.some(
    (one) =>
      rank !== null && one.ranks.includes(rank) && one.role === role && one.replica === replica,
  );
  return (
    <>
      <Facts
        facts={{
          Cause: [failure.cause, failure.detail].filter(Boolean).join(": "),
          Rank: rank,
          Replica: role && `${role}-${replica}`,
          Host: failure.host,
          "Exit code": failure.exitCode,
          Signal: failure.signal,
          Attempt: attempt,
        }}
      />
      {failure.unclear && <p>The evidence is unclear: this is the likeliest of several.</p>}
      {failure.lines.length > 0 && (
        <pre class="terminal" tabIndex={0}>
          {failure.lines.map((line, index) => (
            <div key={index}>
              <Ansi text={line || " "} />
            </div>
          ))}
        </pre>
      )}
      {failure.peers.map(({ count, symptom, who }) => (
        <p key={symptom} class="muted" title={who.join(", ")}>
          Also {counted(count, "process", "processes")}: {symptom}
        </p>
      ))}
      <p>
        {failure.advice && (
          <>
            <b>Next:</b> {failure.advice}.{" "}
          </>
        )}
        <a
          href={link(
            ["jobs", job.id, "logs"],
            hasOwnLog ? { rank, attempt } : { role, replica: role && replica, attempt },
          )}
        >
          Open its log
        </a>
      </p>
    </>
  );
}

function Wait({ job }: { job: Job }) {
  const why = useLive<{ reason: string; waiting: Waiting | null }>(
    address(["jobs", job.id, "why"]),
  ).data;
  const waiting = why?.waiting;
  return (
    <section class="card verdict" data-state="Queued" aria-label="Diagnosis">
      <h2>Waiting: {why?.reason || job.reason || "it is about to start"}</h2>
      {waiting && (
        <Facts
          facts={{
            Needs: amount(waiting.needs),
            Free: waiting.usesThisMachine && amount(waiting.free),
            "Ahead of it": waiting.ahead.length > 0 && (
              <span class="row tight">
                {waiting.ahead.map(({ id, name }) => (
                  <a key={id} href={link(["jobs", id])}>
                    {name}
                  </a>
                ))}
                {waiting.aheadCount > waiting.ahead.length &&
                  `and ${waiting.aheadCount - waiting.ahead.length} more`}
              </span>
            ),
          }}
        />
      )}
    </section>
  );
}

/** The failure that ended the job, or that it is restarting for. */
export function currentFailure(job: Job): Failure | undefined {
  const last = job.failures.at(-1);
  return (
    job.failure ?? (job.state === "Restarting" && last?.attempt === job.attempt ? last : undefined)
  );
}

export function Diagnosis({ job }: { job: Job }) {
  if (job.state === "Queued") return <Wait job={job} />;
  const failure = currentFailure(job);
  // Other users than its owner get only the cause.
  const reason = job.reason || failure?.message || job.cause || failure?.cause;
  if (!failure && (!reason || job.state === "Succeeded")) return null;
  return (
    <section class="card verdict" data-state={job.state} aria-label="Diagnosis">
      <h2>
        {job.state === "Cancelled" && job.reason
          ? `Cancelled: ${job.reason}`
          : sentence(reason ?? "")}
      </h2>
      {failure && <Evidence job={job} failure={failure} />}
    </section>
  );
}
