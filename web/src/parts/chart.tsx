import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Measure } from "../api/types";
import { measure, moment, whole } from "../lib/format";
import { THEME_CHANGE } from "../lib/theme";
import { Swatch } from "./basics";

export interface Line {
  label: string;
  colour: string;
  x: number[];
  y: Measure[];
  isDashed?: boolean;
}

export interface Look {
  /** x is in seconds since 1970, and y starts at zero. */
  overTime?: boolean;
  isStepped?: boolean;
  isLog?: boolean;
  unit?: keyof typeof TICKS;
  format?: (value: number) => string;
}

const HEIGHT = 210;
const TICKS = {
  count: Array.from({ length: 24 }, (_, i) => [1, 2, 5][i % 3]! * 10 ** Math.floor(i / 3)),
  bytes: Array.from({ length: 50 }, (_, power) => 2 ** power),
};
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 });

function clockTicks(_: uPlot, seconds: number[], __: number, ___: number, step: number): string[] {
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
  const parts = step >= 86400 ? ({ month: "short", day: "numeric" } as const) : time;
  const format = new Intl.DateTimeFormat(
    undefined,
    step < 60 ? { ...time, second: "2-digit" } : parts,
  );
  return seconds.map((second) => format.format(second * 1000));
}

function optionsFor(lines: Line[], look: Look, box: HTMLElement): uPlot.Options {
  const { format = measure } = look;
  const style = getComputedStyle(box);
  const axis: uPlot.Axis = {
    font: `11px ${style.fontFamily}`,
    stroke: () => style.color,
    grid: { stroke: () => style.borderColor, width: 1 },
    ticks: { show: false },
  };
  const fromZero: uPlot.Range.Function = (_, __, most) => [0, most > 0 ? most * 1.08 : 1];
  return {
    width: box.clientWidth,
    height: HEIGHT,
    padding: [10, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false } },
    scales: {
      x: { time: look.overTime ?? false },
      y: { distr: look.isLog ? 3 : 1, ...(look.overTime && { range: fromZero }) },
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: 80,
        grid: { show: false },
        ...(look.overTime
          ? { values: clockTicks }
          : {
              incrs: TICKS.count,
              values: (_, steps) => steps.map((step) => compact.format(step)),
            }),
      },
      {
        ...axis,
        size: 62,
        ...(look.unit && { incrs: TICKS[look.unit] }),
        values: (_, ticks) => ticks.map((tick) => (tick === null ? null : format(tick))),
      },
    ],
    series: [
      {},
      ...lines.map((line) => ({
        stroke: line.colour,
        width: 1.75,
        ...(line.isDashed
          ? { dash: [5, 5] }
          : lines.length === 1 || look.isStepped
            ? { fill: `${line.colour}1f` }
            : {}),
        ...(look.isStepped && { paths: uPlot.paths.stepped?.({ align: 1 }) }),
        points: {
          show: (plot: uPlot) => plot.data[0].length < 3 && !look.isStepped,
          fill: line.colour,
        },
      })),
    ],
  };
}

// What is no number leaves a gap.
function dataOf(lines: Line[], look: Look): uPlot.AlignedData {
  const drawn = (value: Measure) =>
    typeof value === "number" && (!look.isLog || value > 0) ? value : null;
  return uPlot.join(lines.map((line) => [line.x, line.y.map(drawn)]));
}

function Readout({ lines, look, x }: { lines: Line[]; look: Look; x: number }) {
  const { format = measure } = look;
  return (
    <>
      <b>{look.overTime ? moment(x * 1000) : `Step ${whole(x)}`}</b>
      {lines.map((line, index) => {
        const value = line.y[line.x.findLastIndex((known) => known <= x)];
        if (value === undefined || x > (line.x.at(-1) ?? x)) return null;
        return (
          <div key={index}>
            <Swatch colour={line.colour} />
            <span>{line.label}</span>
            <b>{typeof value === "number" ? format(value) : value}</b>
          </div>
        );
      })}
    </>
  );
}

/** Dragging zooms in, and a double click zooms out. */
export function Chart(props: Look & { title: string; lines: Line[]; aside?: ComponentChildren }) {
  const { title, lines, isLog } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const latest = useRef(props);
  latest.current = props;
  const [pointed, setPointed] = useState<{ x: number; isLeft: boolean }>();
  const shape = lines.map((line) => line.colour).join();

  useEffect(() => {
    const element = box.current;
    if (!element || !shape) return;
    const look = latest.current;
    const point = ({ cursor, data, over }: uPlot) => {
      const x = cursor.idx == null ? undefined : data[0][cursor.idx];
      setPointed(x === undefined ? x : { x, isLeft: (cursor.left ?? 0) < over.clientWidth / 2 });
    };
    const options = { ...optionsFor(look.lines, look, element), hooks: { setCursor: [point] } };
    const made = (plot.current = new uPlot(options, dataOf(look.lines, look), element));
    const resizing = new ResizeObserver(() =>
      made.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    resizing.observe(element);
    const redraw = () => made.redraw(false);
    addEventListener(THEME_CHANGE, redraw);
    return () => {
      removeEventListener(THEME_CHANGE, redraw);
      resizing.disconnect();
      made.destroy();
      plot.current = undefined;
    };
  }, [shape, isLog]);

  useEffect(() => {
    const made = plot.current;
    if (!made || made.series.length !== lines.length + 1) return;
    const xs = made.data[0];
    const { min, max } = made.scales.x ?? {};
    const isZoomed =
      min != null && max != null && (min > (xs[0] ?? min) || max < (xs[xs.length - 1] ?? max));
    made.setData(dataOf(lines, latest.current), !isZoomed);
    if (isZoomed) made.redraw();
  }, [lines]);

  return (
    <figure class="chart">
      <figcaption>
        <b title={title}>{title}</b>
        <span class="muted">{props.aside}</span>
      </figcaption>
      <div class="plot" ref={box} role="img" aria-label={`Chart of ${title}`} />
      {pointed && (
        <div class={`readout ${pointed.isLeft ? "right" : "left"}`}>
          <Readout lines={lines} look={props} x={pointed.x} />
        </div>
      )}
    </figure>
  );
}
