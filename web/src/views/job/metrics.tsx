import { address, download } from "../../api/client";
import { useAction } from "../../api/live";
import type { Curves, Job } from "../../api/types";
import { colour } from "../../lib/theme";
import { Empty, Loaded, Trouble } from "../../parts/basics";
import { CurveCharts, CurveControls } from "../../parts/curves";
import { type TabProps, useJobPart } from "./part";

const asRuns = (job: Job, curves: Curves) => [{ label: job.name, colour: colour(0), curves }];

export function Highlights({ job }: { job: Job }) {
  const { data } = useJobPart<{ curves: Curves }>(job, "curves", { points: 400 });
  return data ? <CurveCharts runs={asRuns(job, data.curves)} most={3} /> : null;
}

export function Metrics({ job, query }: TabProps) {
  const live = useJobPart<{ curves: Curves }>(job, "curves");
  const saving = useAction();
  const save = (format: string) =>
    saving.run(() =>
      download(address(["jobs", job.id, "metrics"], { format }), `${job.id}.${format}`),
    );
  return (
    <Loaded live={live}>
      {({ curves }) =>
        Object.keys(curves).length === 0 ? (
          <section class="card">
            <Empty title="No metrics have been reported">
              <span>Report them from Python, or print a line in any language:</span>
              <pre>{"covey.report(step=step, loss=loss)\ncovey-metrics step=10 loss=0.5"}</pre>
              <span>
                A <code>metrics</code> pattern in the spec reads them from lines that a script
                prints already.
              </span>
            </Empty>
          </section>
        ) : (
          <>
            <div class="row toolbar">
              <CurveControls query={query} />
              <button onClick={() => save("csv")}>Export CSV</button>
              <button onClick={() => save("json")}>Export JSON</button>
            </div>
            <Trouble error={saving.error} />
            <CurveCharts runs={asRuns(job, curves)} query={query} />
          </>
        )
      }
    </Loaded>
  );
}
