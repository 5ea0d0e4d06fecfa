import { address, type Query } from "../../api/client";
import { type Live, ONCE, useLive } from "../../api/live";
import { hasEnded, type Job } from "../../api/types";
import type { Route } from "../../lib/route";

export interface TabProps {
  job: Job;
  query: Route["query"];
}

/** One of a job's routes, kept current until the job has ended. */
export function useJobPart<T>(job: Job, part: string, query?: Query): Live<T> {
  return useLive<T>(address(["jobs", job.id, part], query), hasEnded(job.state) ? ONCE : 2000);
}
