import { useEffect, useRef, useState } from "preact/hooks";
import { address, ApiError, get } from "../api/client";
import { ONCE, useLoaded } from "../api/live";
import {
  type Curves,
  type Group,
  hasEnded,
  type JobPage,
  type Summary,
  type Trial,
} from "../api/types";
import { counted, duration, measure } from "../lib/format";
import { link, type Route, setQuery, useTitle } from "../lib/route";
import { colour, COLOURS } from "../lib/theme";
import { Badge, Card, Empty, Heading, Loaded, Swatch } from "../parts/basics";
import { CurveCharts, CurveControls } from "../parts/curves";

const MOST_RUNS = 10_000;
const ROWS_AT_ONCE = 100;
const MOST_METRIC_COLUMNS = 30;

interface Column {
  key: string;
  title: string;
  valueOf: (run: Summary) => number | string | undefined;
  format?: (value: number) => string;
}

const METRIC = "metric.";

/** The server ranks by a metric, so that the order is that of `covey metrics`. */
function loadRanking(id: string, { sort, descending }: Route["query"], signal: AbortSignal) {
  const by = sort?.startsWith(METRIC)
    ? { sort: sort.slice(METRIC.length), descending: Boolean(descending) }
    : {};
  return get<Group>(address(["jobs", id], by), signal);
}

async function loadRuns(group: string, signal: AbortSignal): Promise<JobPage> {
  const jobs: Summary[] = [];
  let cursor: string | null = null;
  do {
    const page: JobPage = await get(
      address(["jobs"], { group, cursor, metrics: true, limit: 1000 }),
      signal,
    );
    jobs.push(...page.jobs);
    cursor = page.nextCursor;
  } while (cursor && jobs.length < MOST_RUNS);
  return { jobs: jobs.reverse(), nextCursor: cursor };
}

function sweptNames(runs: Summary[]): string[] {
  const names = Object.keys(runs[0]?.params ?? {});
  const varying = names.filter((name) =>
    runs.some((run) => run.params[name] !== runs[0]?.params[name]),
  );
  return varying.length > 0 ? varying : names;
}

function columnsOf(
  runs: Summary[],
  swept: string[],
  trials: Map<string, Trial>,
  goal?: string,
): Column[] {
  const metrics = [...new Set(runs.flatMap((run) => Object.keys(run.metrics ?? {})))].sort();
  return [
    { key: "state", title: "State", valueOf: (run) => run.state },
    ...swept.map((name): Column => ({
      key: `param.${name}`,
      title: name,
      valueOf: (run) => run.params[name],
    })),
    {
      key: "step",
      title: "Step",
      valueOf: (run) => trials.get(run.id)?.step ?? undefined,
      format: String,
    },
    ...(goal ? [goal] : []).map((name): Column => ({
      key: "best",
      title: `Best ${name}`,
      valueOf: (run) => trials.get(run.id)?.value ?? undefined,
      format: measure,
    })),
    ...metrics.slice(0, MOST_METRIC_COLUMNS).map((name): Column => ({
      key: METRIC + name,
      title: name,
      valueOf: (run) => run.metrics?.[name]?.value,
      format: measure,
    })),
    {
      key: "duration",
      title: "Duration",
      valueOf: (run) => (run.startedAt ? run.elapsedSeconds : undefined),
      format: duration,
    },
  ];
}

/** Numbers sort as numbers, also when they are text. Runs without a result come last either way. */
function sorted(runs: Summary[], column: Column | undefined, direction: number): Summary[] {
  if (!column) return runs;
  const lacks = (value: unknown) => Number(value === undefined || value === "NaN");
  return runs.toSorted((one, other) => {
    const [a, b] = [column.valueOf(one), column.valueOf(other)];
    const difference = Number(a) - Number(b);
    const order = Number.isNaN(difference)
      ? String(a).localeCompare(String(b), "en", { numeric: true })
      : difference;
    return lacks(a) - lacks(b) || direction * order;
  });
}

/** The curves of a run that has ended are read once. */
function useCurves(runs: Summary[]): Map<string, Curves> | undefined {
  const finished = useRef(new Map<string, Curves>()).current;
  const loadOne = async (
    { id, state }: Summary,
    signal: AbortSignal,
  ): Promise<[string, Curves]> => {
    try {
      const curves =
        finished.get(id) ??
        (await get<{ curves: Curves }>(address(["jobs", id, "curves"], { points: 400 }), signal))
          .curves;
      if (hasEnded(state)) finished.set(id, curves);
      return [id, curves];
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return [id, {}];
      throw error;
    }
  };
  const reporting = runs.filter((run) => Object.keys(run.metrics ?? {}).length > 0);
  const key = reporting.map(({ id }) => id).join();
  return useLoaded(
    key,
    async (signal) => new Map(await Promise.all(reporting.map((run) => loadOne(run, signal)))),
  ).data;
}

function Comparison({
  runs,
  sweep,
  query,
}: {
  runs: Summary[];
  sweep: Group;
  query: Route["query"];
}) {
  const [rowCount, setRowCount] = useState(ROWS_AT_ONCE);
  const swept = sweptNames(runs);
  const trials = new Map(sweep.trials?.map((trial) => [trial.id, trial]));
  const columns = columnsOf(runs, swept, trials, Object.values(sweep.goal ?? {})[0]);
  const direction = query.descending ? -1 : 1;
  const places = new Map([...trials.keys()].map((id, place) => [id, place]));
  const placeOf = ({ id }: Summary) => places.get(id) ?? places.size;
  const rows = sorted(
    runs.toSorted((one, other) => placeOf(one) - placeOf(other)),
    columns.find(({ key }) => key === query.sort && !key.startsWith(METRIC)),
    direction,
  );
  const noteOn = (run: Summary) =>
    trials.get(run.id)?.diverged ? "diverged" : run.cause === "stopped-early" && "stopped early";
  const chosen = new Set(query.runs?.split(",") ?? rows.slice(0, COLOURS).map(({ id }) => id));
  const drawn = runs.filter(({ id }) => chosen.has(id));
  const colourOf = (run: Summary) => colour((runs.length > COLOURS ? drawn : runs).indexOf(run));
  const curves = useCurves(drawn);
  const toggle = (id: string) => {
    if (!chosen.delete(id)) chosen.add(id);
    setQuery({ runs: [...chosen].join() || "none" });
  };
  const labelOf = (run: Summary) =>
    swept.map((name) => `${name}=${run.params[name]}`).join(" ") || run.id;
  return (
    <>
      {columns.some(({ key }) => key.startsWith(METRIC)) ? (
        <>
          <div class="row toolbar">
            <CurveControls query={query} />
          </div>
          <CurveCharts
            query={query}
            runs={drawn.map((run) => ({
              label: labelOf(run),
              colour: colourOf(run),
              curves: curves?.get(run.id) ?? {},
            }))}
          />
        </>
      ) : (
        <p class="notice">
          There are no curves to show. A run's owner sees those that it makes with{" "}
          <code>covey.report</code>.
        </p>
      )}
      <Card
        title="Runs"
        aside={
          !query.runs && runs.length > COLOURS && `The first ${COLOURS} in this order are drawn`
        }
      >
        <div class="scroller">
          <table>
            <thead>
              <tr>
                <th>Run</th>
                {columns.map(({ key, title }) => (
                  <th
                    key={key}
                    aria-sort={
                      key !== query.sort ? undefined : direction > 0 ? "ascending" : "descending"
                    }
                  >
                    <button
                      onClick={() =>
                        setQuery(
                          key === "best"
                            ? { sort: null, descending: null }
                            : {
                                sort: key,
                                descending: (key === query.sort && direction > 0) || null,
                              },
                        )
                      }
                    >
                      {title}
                    </button>
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {rows.slice(0, rowCount).map((run) => (
                <tr key={run.id}>
                  <td>
                    <input
                      type="checkbox"
                      aria-label={`Draw ${labelOf(run)}`}
                      checked={chosen.has(run.id)}
                      onChange={() => toggle(run.id)}
                    />{" "}
                    <Swatch colour={chosen.has(run.id) ? colourOf(run) : undefined} />{" "}
                    <a class="mono" href={link(["jobs", run.id])}>
                      {run.id}
                    </a>
                  </td>
                  {columns.map(({ key, valueOf, format }) => {
                    const value = valueOf(run);
                    return (
                      <td key={key}>
                        {key === "state" ? (
                          <>
                            <Badge state={run.state} /> <span class="muted">{noteOn(run)}</span>
                          </>
                        ) : typeof value === "number" ? (
                          format?.(value)
                        ) : (
                          value
                        )}
                      </td>
                    );
                  })}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
        {rows.length > rowCount && (
          <div class="row pager">
            <button onClick={() => setRowCount(rowCount + ROWS_AT_ONCE)}>Show more</button>
          </div>
        )}
      </Card>
    </>
  );
}

export function Sweep({ id, query }: { id: string; query: Route["query"] }) {
  const [isOver, setOver] = useState(false);
  const live = useLoaded(
    [id, query.sort, query.descending].join(),
    // In this order, so that a sweep that has ended comes with all of its runs.
    async (signal) => ({
      sweep: await loadRanking(id, query, signal),
      ...(await loadRuns(id, signal)),
    }),
    isOver ? ONCE : undefined,
  );
  useEffect(() => setOver(live.data ? hasEnded(live.data.sweep.state) : false), [live.data]);
  const name = live.data?.sweep.name ?? "Sweep";
  useTitle(name);
  if (live.error?.status === 404)
    return <Empty title="There is no such sweep">Its jobs may have been removed.</Empty>;
  return (
    <Loaded live={live}>
      {({ sweep, jobs, nextCursor }) =>
        jobs.length === 0 ? (
          <Empty title="This sweep has no runs">{sweep.reason}</Empty>
        ) : (
          <>
            <Heading
              title={
                <>
                  {name} <small class="mono muted">{id}</small>
                </>
              }
            >
              <span class="muted">
                {jobs.filter(({ state }) => hasEnded(state)).length} of{" "}
                {nextCursor && "the newest "}
                {counted(nextCursor ? jobs.length : (sweep.planned ?? jobs.length), "run")} ended
              </span>
            </Heading>
            <Comparison runs={jobs} sweep={sweep} query={query} />
          </>
        )
      }
    </Loaded>
  );
}
