// Training curves, of one run or of several together.

import type { Curves, Measure } from "../api/types";
import { measure } from "../lib/format";
import { type Route, setQuery } from "../lib/route";
import { Chart } from "./chart";
import { Search } from "./controls";

export interface Run {
  label: string;
  colour: string;
  curves: Curves;
}

const MOST_CHARTS = 24;

/** A moving average that is not pulled toward zero at its start. */
function smoothed(values: Measure[], weight: number): Measure[] {
  let sum = 0;
  let total = 0;
  return values.map((value) => {
    if (typeof value !== "number") return value;
    sum = weight * sum + value;
    total = weight * total + 1;
    return sum / total;
  });
}

export function CurveControls({ query }: Pick<Route, "query">) {
  return (
    <>
      <Search
        label="Filter metrics"
        value={query.metric}
        onChange={(metric) => setQuery({ metric })}
      />
      <label>
        Smoothing
        <input
          type="range"
          min={0}
          max={0.98}
          step={0.02}
          value={query.smooth ?? 0}
          onInput={(event) => setQuery({ smooth: Number(event.currentTarget.value) || null })}
        />
      </label>
      <label>
        <input
          type="checkbox"
          checked={Boolean(query.log)}
          onChange={(event) => setQuery({ log: event.currentTarget.checked || null })}
        />
        Log scale
      </label>
    </>
  );
}

export function CurveCharts(props: { runs: Run[]; query?: Route["query"]; most?: number }) {
  const { runs, query = {}, most = MOST_CHARTS } = props;
  const weight = Math.min(Math.max(Number(query.smooth) || 0, 0), 0.99);
  const isLoss = (name: string) => Number(name.includes("loss"));
  const names = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))]
    .filter((name) => name.toLowerCase().includes(query.metric?.toLowerCase() ?? ""))
    .sort((a, b) => isLoss(b) - isLoss(a) || a.localeCompare(b));
  return (
    <>
      <div class="charts">
        {names.slice(0, most).map((name) => {
          const having = runs.flatMap(({ curves, ...run }) => {
            const curve = Object.hasOwn(curves, name) && curves[name];
            return curve ? [{ ...run, curve }] : [];
          });
          const lines = having.map(({ curve, ...run }) => ({
            ...run,
            x: curve.steps,
            y: smoothed(curve.values, weight),
          }));
          const last = runs.length === 1 ? having[0]?.curve.values.at(-1) : undefined;
          const isLog =
            Boolean(query.log) && lines.some((line) => line.y.some((y) => Number(y) > 0));
          return (
            <Chart
              key={name}
              title={name}
              lines={lines}
              isLog={isLog}
              aside={last !== undefined && measure(last)}
            />
          );
        })}
      </div>
      {query.metric && names.length === 0 && <p class="muted">No metric has that in its name.</p>}
      {most === MOST_CHARTS && names.length > most && (
        <p class="muted">{names.length - most} more; filter by name to see them.</p>
      )}
    </>
  );
}
