import { useState } from "preact/hooks";
import { address, post, type Query } from "../../api/client";
import { ONCE, useAction, useLoaded } from "../../api/live";
import { hasEnded, type Job, type Stacks } from "../../api/types";
import { counted } from "../../lib/format";
import { link } from "../../lib/route";
import { Loaded, Trouble } from "../../parts/basics";
import { Dialog } from "../../parts/controls";

type Verb = "cancel" | "suspend" | "resume" | "scale" | "rerun";

const WORDS: Record<Verb, [title: string, consequence: string]> = {
  cancel: ["Cancel job", "Its processes are stopped, and it does not start again."],
  suspend: [
    "Suspend",
    "Its processes are stopped. It keeps its output, and starts anew when it is resumed.",
  ],
  resume: ["Resume", "It goes back into its queue."],
  scale: [
    "Scale",
    "Its ranks restart at the new size, as far as there is room. That costs no retry.",
  ],
  rerun: [
    "Run again",
    "A new job is queued with the same spec and code, unless it ran in a directory that has changed since. Of the old job's environment, only PATH and the like were kept.",
  ],
};

function queryOf(form: HTMLFormElement): Query {
  const data = new FormData(form);
  return Object.fromEntries(
    [...data].filter((entry): entry is [string, string] => typeof entry[1] === "string"),
  );
}

function Confirmation({ verb, job, onClose }: { verb: Verb; job: Job; onClose: () => void }) {
  const action = useAction();
  const [title, consequence] = WORDS[verb];
  const carryOut = async (fields: Query) => {
    const path = ["jobs", job.id, verb];
    const after = await (verb === "rerun"
      ? post<Job>(address(path), fields)
      : post<Job>(address(path, fields)));
    onClose();
    if (after.id !== job.id) location.hash = link(["jobs", after.id]);
  };
  return (
    <Dialog title={`${title}: ${job.name}`} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const fields = queryOf(event.currentTarget);
          action.run(() => carryOut(fields));
        }}
      >
        <p class="muted">{consequence}</p>
        {verb === "cancel" && (
          <label>
            <input type="checkbox" name="force" value="true" /> Skip the grace period
          </label>
        )}
        {verb === "rerun" && (
          <label>
            <input type="checkbox" name="output" value={job.output} /> Use this job's output, to
            carry on from its checkpoints
          </label>
        )}
        {verb === "rerun" && action.error?.message.includes("--current-code") && (
          <label>
            <input type="checkbox" name="currentCode" value="true" /> Run the code that is in its
            directory now
          </label>
        )}
        {verb === "scale" && job.elastic && (
          <label>
            Replicas of {job.elastic.role}, from {job.elastic.min} to {job.elastic.max}
            <input
              type="number"
              name="replicas"
              required
              min={job.elastic.min}
              max={job.elastic.max}
              defaultValue={job.elastic.wanted}
            />
          </label>
        )}
        <Trouble error={action.error} />
        <div class="row end">
          {verb === "rerun" && <a href={link(["submit"], { from: job.id })}>Edit the spec first</a>}
          <button type="button" onClick={onClose}>
            Back
          </button>
          <button class={verb === "cancel" ? "danger" : "primary"} disabled={action.isBusy}>
            {title}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

function StacksDialog({ job, onClose }: { job: Job; onClose: () => void }) {
  const path = address(["jobs", job.id, "stacks"]);
  const stacks = useLoaded(path, (signal) => post<Stacks>(path, undefined, signal), ONCE);
  return (
    <Dialog title="Where its processes are" onClose={onClose}>
      <Loaded live={stacks}>
        {({ groups }) =>
          groups.length === 0 ? (
            <p class="muted">None of them is running just now.</p>
          ) : (
            groups.map((group, index) => (
              <div key={index}>
                <p>
                  <b>
                    {counted(group.count, "process", "processes")} {group.where}
                  </b>{" "}
                  {group.odd && <span class="chip accent">the odd one out</span>}
                  <br />
                  <span class="muted">{group.who.join(", ")}</span>
                </p>
                {group.frames.length > 0 && <pre>{group.frames.join("\n")}</pre>}
              </div>
            ))
          )
        }
      </Loaded>
      <div class="row end">
        <button onClick={onClose}>Close</button>
      </div>
    </Dialog>
  );
}

export function Actions({ job, user, onDone }: { job: Job; user: string; onDone: () => void }) {
  const [open, setOpen] = useState<Verb | "stacks">();
  const isOver = hasEnded(job.state);
  const isRunning = job.state === "Running";
  const offers: [Verb | "stacks", string, unknown][] = [
    ["stacks", "Stacks", isRunning],
    ["scale", "Scale", isRunning && job.elastic],
    ["suspend", "Suspend", job.queue && !isOver && job.state !== "Suspended"],
    ["resume", "Resume", job.queue && job.state === "Suspended"],
    ["rerun", "Run again", (job.owner ?? user) === user],
    ["cancel", "Cancel", !isOver],
  ];
  const close = () => {
    setOpen(undefined);
    onDone();
  };
  return (
    <>
      {offers
        .filter(([, , isOffered]) => isOffered)
        .map(([verb, label]) => (
          <button key={verb} class={verb === "cancel" ? "wary" : ""} onClick={() => setOpen(verb)}>
            {label}
          </button>
        ))}
      {open === "stacks" ? (
        <StacksDialog job={job} onClose={close} />
      ) : (
        open && <Confirmation verb={open} job={job} onClose={close} />
      )}
    </>
  );
}
