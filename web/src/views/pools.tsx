import { useRef, useState } from "preact/hooks";
import { address, request } from "../api/client";
import { useLive, useLoaded } from "../api/live";
import type { Pool, PoolStatus, Slots } from "../api/types";
import { whole } from "../lib/format";
import { link, type Route, setQuery, useTitle } from "../lib/route";
import { LogView } from "../logs/log-view";
import { Badge, Card, Empty, Heading, Loaded, Meter, Table, Tile } from "../parts/basics";
import { Search } from "../parts/controls";

const MOST_ACTORS = 200;
const LOG_LINES = 20_000;

const slotsText = ({ used, total }: Slots) => `${whole(used)} used, ${whole(total - used)} free`;

function SlotsCell({ slots, label }: { slots: Slots; label: string }) {
  return (
    <td>
      {slots.total > 0 ? (
        <>
          <Meter fraction={slots.used / slots.total} label={label} /> {slotsText(slots)}
        </>
      ) : (
        <span class="muted">none</span>
      )}
    </td>
  );
}

function Actors({ pool, actors }: { pool: string; actors: PoolStatus["actors"] }) {
  const [search, setSearch] = useState("");
  const found = actors.filter((actor) =>
    Object.values(actor).join(" ").toLowerCase().includes(search.toLowerCase()),
  );
  return (
    <Card
      title="Actors"
      aside={<Search label="Filter actors" value={search} onChange={setSearch} />}
    >
      {found.length === 0 ? (
        <p class="muted">There are none.</p>
      ) : (
        <Table columns={["Actor", "Class", "State", "Worker", "Client", "Restarts"]}>
          {found.slice(0, MOST_ACTORS).map((actor) => (
            <tr key={actor.id}>
              <td>
                <a class="name" href={link(["pools", pool, actor.id])} title="Its log">
                  {actor.name ?? actor.id}
                </a>
              </td>
              <td>{actor.class}</td>
              <td>
                <Badge state={actor.state} /> <span class="muted">{actor.reason}</span>
              </td>
              <td class="mono">{actor.worker}</td>
              <td class="mono">{actor.client}</td>
              <td>{actor.restarts}</td>
            </tr>
          ))}
        </Table>
      )}
      {found.length > MOST_ACTORS && (
        <p class="muted">{whole(found.length - MOST_ACTORS)} more; filter to see them.</p>
      )}
    </Card>
  );
}

function PoolParts({ pool, status }: { pool: string; status: PoolStatus }) {
  const slotTile = (label: string, slots: Slots) =>
    slots.total > 0 && (
      <Tile
        label={label}
        value={whole(slots.used)}
        note={`used, ${whole(slots.total - slots.used)} free`}
        fraction={slots.used / slots.total}
      />
    );
  return (
    <>
      <div class="tiles">
        {slotTile("CPU slots", status.cpus)}
        {slotTile("GPUs", status.gpus)}
        <Tile
          label="Actors"
          value={whole(status.actors.length)}
          note={`with ${whole(status.queued)} queued`}
        />
        <Tile label="Workers" value={whole(status.workers.length)} />
        <Tile label="Clients" value={whole(status.clients.length)} />
      </div>
      <div class="halves">
        <Card title="Workers">
          {status.workers.length === 0 ? (
            <p class="muted">None has joined.</p>
          ) : (
            <Table columns={["Worker", "Host", "CPU slots", "GPUs"]}>
              {status.workers.map(({ id, host, cpus, gpus }) => (
                <tr key={id}>
                  <td class="mono">{id}</td>
                  <td>{host}</td>
                  <SlotsCell slots={cpus} label="CPU slots" />
                  <SlotsCell slots={gpus} label="GPUs" />
                </tr>
              ))}
            </Table>
          )}
        </Card>
        <Card title="Clients">
          {status.clients.length === 0 ? (
            <p class="muted">None is connected.</p>
          ) : (
            <Table columns={["Client", "Host", "Process", "Actors", "Script"]}>
              {status.clients.map(({ id, host, pid, actors, script }) => (
                <tr key={id}>
                  <td class="mono">{id}</td>
                  <td>{host}</td>
                  <td>{pid}</td>
                  <td>{actors}</td>
                  <td title={script}>{script.split("/").at(-1)}</td>
                </tr>
              ))}
            </Table>
          )}
        </Card>
      </div>
      <Actors pool={pool} actors={status.actors} />
    </>
  );
}

export function Pools() {
  useTitle("Pools");
  const live = useLive<{ pools: Pool[] }>("pools");
  return (
    <>
      <Heading title="Actor pools" />
      <Loaded live={live}>
        {({ pools }) =>
          pools.length === 0 ? (
            <section class="card">
              <Empty title="No pool is running">
                <span>Start one on the server's machine, as the server's user:</span>
                <pre>covey pool start</pre>
              </Empty>
            </section>
          ) : (
            pools.map(({ address, status, error }) => (
              <section key={address} class="stack">
                <h2 class="mono">{address}</h2>
                {status ? (
                  <PoolParts pool={address} status={status} />
                ) : (
                  <p class="notice bad">{error}</p>
                )}
              </section>
            ))
          )
        }
      </Loaded>
    </>
  );
}

export function ActorLog({
  pool,
  actor,
  query,
}: {
  pool: string;
  actor: string;
  query: Route["query"];
}) {
  useTitle(`Actor ${actor}`);
  const path = address(["pools", pool, "logs"], { actor, tail: LOG_LINES });
  // While the log only grows it stays one list, so that a search and the place in it hold.
  const known = useRef<string[]>([]);
  const live = useLoaded(path, async (signal) => {
    const text = await (await request(path, { signal })).text();
    const lines = text ? text.replace(/\n$/, "").split("\n") : [];
    if (known.current.every((line, index) => line === lines[index])) {
      known.current.push(...lines.slice(known.current.length));
    } else {
      known.current = lines;
    }
    return known.current;
  });
  return (
    <>
      <Heading
        title={
          <>
            Actor {actor} <small class="mono muted">{pool}</small>
          </>
        }
      >
        <a href={link(["pools"])}>All pools</a>
      </Heading>
      <Loaded live={live}>
        {(lines) => (
          <section class="card">
            <LogView
              lines={lines}
              search={query.search}
              onSearch={(search) => setQuery({ search })}
              ifEmpty="Nothing has been printed yet."
            />
          </section>
        )}
      </Loaded>
    </>
  );
}
