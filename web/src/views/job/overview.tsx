import type { Job } from "../../api/types";
import { bytes, counted, duration, moment } from "../../lib/format";
import { kindOf, link, linkTo } from "../../lib/route";
import { Card, Facts, Pairs } from "../../parts/basics";
import { Attempts } from "./attempts";
import { Diagnosis } from "./diagnosis";
import { Highlights } from "./metrics";
import type { TabProps } from "./part";
import { Ranks } from "./ranks";

const MOST_NAMED = 5;

function KeptFiles({ workdir }: { workdir: NonNullable<Job["workdir"]> }) {
  const names = workdir.names.slice(0, MOST_NAMED);
  return (
    <>
      <code>{workdir.path}</code>
      <div class="muted">
        {counted(workdir.files, "file")}, {bytes(workdir.bytes)}
        {names.length > 0 && `: ${names.join(", ")}`}
        {names.length > 0 && workdir.files > names.length && ", …"}
      </div>
    </>
  );
}

export function Overview({ job }: TabProps) {
  const { elastic, provenance } = job;
  const pairs = (values: Record<string, string>) =>
    Object.keys(values).length > 0 && (
      <span class="row tight">
        <Pairs pairs={values} />
      </span>
    );
  return (
    <>
      <Diagnosis job={job} />
      {Object.keys(job.metrics ?? {}).length > 0 && <Highlights job={job} />}
      <div class="halves">
        <Ranks job={job} />
        <Attempts job={job} />
      </div>
      <Card title="Details">
        <Facts
          facts={{
            Framework: job.framework,
            Target: job.target,
            Queue: job.queue && <a href={link(["queues", job.queue])}>{job.queue}</a>,
            Priority: job.priority || null,
            Owner: job.owner,
            [job.group && kindOf(job.group) === "pipeline" ? "Pipeline" : "Sweep"]: job.group && (
              <a href={linkTo(job.group)}>{job.group}</a>
            ),
            Elastic:
              elastic && `${elastic.replicas} of ${counted(elastic.wanted, "replica")} wanted`,
            Created: moment(job.createdAt),
            Ended: job.endedAt && moment(job.endedAt),
            Duration: job.startedAt && duration(job.elapsedSeconds),
            Parameters: pairs(job.params),
            Labels: pairs(job.labels),
            File: job.file && <code>{job.file}</code>,
            Command: provenance?.command && <code>{provenance.command}</code>,
            Commit: provenance?.gitCommit && (
              <>
                <code>{provenance.gitCommit}</code>
                {provenance.gitDirty && ", with changes"}
              </>
            ),
            Python: provenance?.python,
            Output: job.output && <code>{job.output}</code>,
            Workdir: job.workdir && <KeptFiles workdir={job.workdir} />,
          }}
        />
      </Card>
    </>
  );
}
