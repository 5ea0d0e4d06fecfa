import type { ComponentChildren } from "preact";
import type { ApiError } from "../api/client";
import type { Live } from "../api/live";
import type { Texts } from "../api/types";
import { ago, moment, sentence } from "../lib/format";
import { link } from "../lib/route";

interface Titled {
  title: ComponentChildren;
  children?: ComponentChildren;
}

export function Heading({ title, children }: Titled) {
  return (
    <div class="heading">
      <h1>{title}</h1>
      <div class="row">{children}</div>
    </div>
  );
}

export function Card({ title, aside, children }: Titled & { aside?: ComponentChildren }) {
  return (
    <section class="card">
      <header>
        <h2>{title}</h2>
        {aside && <div class="row muted">{aside}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Titled) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Trouble({ error }: { error?: ApiError }) {
  return error ? (
    <p class="notice bad" role="alert">
      {error.problems.length > 0 ? error.message : sentence(error.message)}
    </p>
  ) : null;
}

/** Shows what was loaded, or why it is not there. */
export function Loaded<T>({
  live,
  children,
}: {
  live: Live<T>;
  children: (data: T) => ComponentChildren;
}) {
  if (live.data !== undefined) return <>{children(live.data)}</>;
  return live.error ? <Trouble error={live.error} /> : <p class="loading">Loading…</p>;
}

export const Badge = ({ state }: { state: string }) => (
  <span class="badge" data-state={state}>
    {state}
  </span>
);

export const Ago = ({ time }: { time: string }) => (
  <time dateTime={time} title={moment(time)}>
    {ago(time)}
  </time>
);

export const Swatch = ({ colour }: { colour?: string }) => (
  <i class="swatch" style={{ background: colour }} />
);

/** Labels or parameters, each of which leads to the jobs that have it. */
export function Pairs({ pairs }: { pairs: Texts }) {
  return (
    <>
      {Object.entries(pairs).map(([name, value]) => {
        const text = `${name}=${value}`;
        return (
          <a
            key={name}
            class="chip"
            title={text}
            href={text.includes(" ") ? undefined : link(["jobs"], { search: text })}
          >
            {text}
          </a>
        );
      })}
    </>
  );
}

/** Leaves out the facts that have no value. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          (value || value === 0) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Tile(props: {
  label: string;
  value: string;
  note?: string;
  fraction?: number;
  href?: string;
}) {
  return (
    <a class="tile" href={props.href}>
      <span class="muted" title={props.label}>
        {props.label}
      </span>
      <span>
        <b>{props.value}</b> <small class="muted">{props.note}</small>
      </span>
      {props.fraction !== undefined && <Meter fraction={props.fraction} label={props.label} />}
    </a>
  );
}

export const Meter = ({ fraction, label }: { fraction: number; label: string }) => (
  <progress value={fraction || 0} aria-label={label} />
);

export function Table({ columns, children }: { columns: string[]; children: ComponentChildren }) {
  return (
    <div class="scroller">
      <table>
        <thead>
          <tr>
            {columns.map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Variables({ values, setBy }: { values: Texts; setBy?: Texts }) {
  return (
    <Table columns={["Variable", "Value", ...(setBy ? ["Set by"] : [])]}>
      {Object.entries(values).map(([name, value]) => (
        <tr key={name}>
          <td class="mono">{name}</td>
          <td class="mono wraps">{value}</td>
          {setBy && <td class="muted">{setBy[name]}</td>}
        </tr>
      ))}
    </Table>
  );
}
