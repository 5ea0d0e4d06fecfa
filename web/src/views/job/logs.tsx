import { address, download } from "../../api/client";
import { useAction } from "../../api/live";
import { hasEnded, type Job } from "../../api/types";
import { setQuery } from "../../lib/route";
import { useFollowedLogs } from "../../logs/follow";
import { LogView } from "../../logs/log-view";
import { Trouble } from "../../parts/basics";
import { Select } from "../../parts/controls";
import type { TabProps } from "./part";

const MOST_CHOICES = 4096;

/** Each is a rank, a role and a replica, with slashes between. */
function sourcesOf(job: Job): [string, string][] {
  const roles = [...new Set(job.replicas.map(({ role }) => role))];
  const ranks = job.replicas.flatMap((one) => one.ranks).sort((a, b) => a - b);
  const others = job.replicas.filter((one) => one.ranks.length !== 1);
  return [
    ["//", "All processes"],
    ...(roles.length > 1 ? roles : []).map((role): [string, string] => [
      `/${role}/`,
      `Role ${role}`,
    ]),
    ...ranks.slice(0, MOST_CHOICES).map((rank): [string, string] => [`${rank}//`, `Rank ${rank}`]),
    ...others
      .slice(0, MOST_CHOICES)
      .map(({ role, replica }): [string, string] => [
        `/${role}/${replica}`,
        `Replica ${role}-${replica}`,
      ]),
  ];
}

export function Logs({ job, query }: TabProps) {
  const { rank, role, replica, attempt } = query;
  const filter = { rank, role, replica, attempt };
  const { buffer, hasCaughtUp, error } = useFollowedLogs(job.id, filter);
  const saving = useAction();
  const attempts = Array.from({ length: job.attempt }, (_, index): [string, string] => [
    String(index + 1),
    `Attempt ${index + 1}`,
  ]);
  const chooseSource = (source: string) => {
    const [rank, role, replica] = source.split("/");
    setQuery({ rank, role, replica });
  };
  const silence = hasEnded(job.state) ? "Nothing was printed." : "Nothing has been printed yet.";
  return (
    <section class="card">
      <Trouble error={error ?? saving.error} />
      <LogView
        lines={buffer.lines}
        dropped={buffer.dropped}
        search={query.search}
        onSearch={(search) => setQuery({ search })}
        ifEmpty={error ? "" : hasCaughtUp ? silence : "Loading…"}
      >
        <Select
          label="Process"
          value={[rank, role, replica].join("/")}
          options={sourcesOf(job)}
          onChange={chooseSource}
        />
        <Select
          label="Attempt"
          value={attempt}
          options={[["", "All attempts"], ...attempts]}
          onChange={(attempt) => setQuery({ attempt })}
        />
        <button
          disabled={saving.isBusy}
          onClick={() =>
            saving.run(() => download(address(["jobs", job.id, "logs"], filter), `${job.id}.log`))
          }
        >
          Download
        </button>
      </LogView>
    </section>
  );
}
