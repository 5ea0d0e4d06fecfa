import type { Attempt, Job } from "../../api/types";
import { counted, duration, moment, percent } from "../../lib/format";
import { link } from "../../lib/route";
import { Card } from "../../parts/basics";

const HARMLESS = ["resized", "preempted", "suspended", "cancelled"];

function stateOf(attempt: Attempt, job: Job): string {
  if (!attempt.endedAt) return job.state;
  if (!attempt.cause) return "Succeeded";
  return HARMLESS.includes(attempt.cause) ? "Stopped" : "Failed";
}

export function Attempts({ job }: { job: Job }) {
  const spans = job.attempts.map((attempt) => {
    const from = Date.parse(attempt.startedAt);
    return {
      attempt,
      from,
      to: Math.max(attempt.endedAt ? Date.parse(attempt.endedAt) : Date.now(), from),
    };
  });
  const start = spans[0]?.from ?? 0;
  const length = Math.max((spans.at(-1)?.to ?? 0) - start, 1);
  const lost =
    job.lostSeconds > 0 &&
    `${duration(job.lostSeconds)} lost to restarts (${percent(job.lostShare)})`;
  return (
    <Card title="Attempts" aside={lost}>
      {spans.length === 0 && <p class="muted">It has not started.</p>}
      <ol class="attempts">
        {spans.toReversed().map(({ attempt, from, to }) => (
          <li key={attempt.attempt}>
            <a
              href={link(["jobs", job.id, "logs"], { attempt: attempt.attempt })}
              aria-label={`Log of attempt ${attempt.attempt}`}
            >
              #{attempt.attempt}
            </a>
            <div
              class="track"
              title={`${counted(attempt.replicas, "replica")}, from ${moment(from)}`}
            >
              <i
                data-state={stateOf(attempt, job)}
                style={{
                  left: percent((from - start) / length),
                  width: percent((to - from) / length),
                }}
              />
            </div>
            <span>{duration((to - from) / 1000)}</span>
            {(attempt.reason || attempt.cause) && (
              <small class="muted">{attempt.reason || attempt.cause}</small>
            )}
          </li>
        ))}
      </ol>
    </Card>
  );
}
