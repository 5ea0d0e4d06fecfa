import { useEffect, useState } from "preact/hooks";
import { address, type ApiError, get, post } from "../../api/client";
import { ONCE, useAction, useLive, useLoaded } from "../../api/live";
import type { Plan, Queue, Server, Session, Summary, Texts } from "../../api/types";
import { draftOf, saveDraft } from "../../lib/draft";
import { link, linkTo, useTitle } from "../../lib/route";
import { specText } from "../../lib/spec-text";
import { useSettled } from "../../lib/waits";
import { Card, Empty, Heading, Loaded, Trouble } from "../../parts/basics";
import { orAny, Select } from "../../parts/controls";
import { Editor } from "./editor";
import { PlanView } from "./plan";

const FILLED_IN = "# Its parameters are filled in, and the data of any Secret is left out.\n";
const LARGEST_FILE = 4 << 20;

interface Form {
  spec: string;
  fileName: string;
  files: Texts;
  job: string;
  queue: string;
  on: string;
  directory: string;
  set: string;
  environment: string;
}

/** From lines of NAME=VALUE. */
function pairsIn(text: string): Texts {
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => [line.split("=", 1).join().trim(), line.split("=").slice(1).join("=")]),
  );
}

function submissionOf({ set, environment, ...rest }: Form, from?: string): object {
  const given = Object.entries(rest).filter(
    ([key, value]) => value !== "" && !(from && key === "directory"),
  );
  return { ...Object.fromEntries(given), set: pairsIn(set), environment: pairsIn(environment) };
}

// Windows saves some files as UTF-16.
async function textOf(file: File): Promise<string> {
  const bytes = new Uint8Array(await file.slice(0, LARGEST_FILE + 1).arrayBuffer());
  const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(bytes).replaceAll("\r\n", "\n");
}

/** The job file, and beside it what Jsonnet may import. */
async function readFiles(dropped: File[]): Promise<Partial<Form>> {
  const isImport = (file: File) => Number(file.name.endsWith(".libsonnet"));
  const [main, ...others] = dropped.toSorted((a, b) => isImport(a) - isImport(b));
  if (!main) return {};
  const files = await Promise.all(
    others.map(async (file) => [file.name, await textOf(file)] as const),
  );
  return { spec: await textOf(main), fileName: main.name, files: Object.fromEntries(files) };
}

function Options({
  form,
  from,
  targets,
  change,
}: {
  form: Form;
  from?: string;
  targets: string[];
  change: (changes: Partial<Form>) => void;
}) {
  const queues = useLive<{ queues: Queue[] }>("queues", ONCE).data?.queues ?? [];
  const bind = (key: "directory" | "job" | "set" | "environment") => ({
    value: form[key],
    spellcheck: false,
    // Or the browser would keep it in its history.
    autocomplete: "off",
    onInput: (event: { currentTarget: { value: string } }) =>
      change({ [key]: event.currentTarget.value }),
  });
  return (
    <div class="options">
      <label>
        Queue
        <Select
          label="Queue"
          value={form.queue}
          options={orAny(
            "As in the file",
            queues.map(({ name }) => name),
          )}
          onChange={(queue) => change({ queue })}
        />
      </label>
      <label>
        Target
        <Select
          label="Target"
          value={form.on}
          options={orAny("As in the file", targets)}
          onChange={(on) => change({ on })}
        />
      </label>
      <label>
        Which of the file's jobs
        <input {...bind("job")} placeholder="Its only one" />
      </label>
      {!from && (
        <label class="wide">
          Directory on the server, where the code is
          <input {...bind("directory")} placeholder="None: it starts in an empty one" />
        </label>
      )}
      <label>
        Parameters
        <textarea {...bind("set")} rows={3} wrap="off" placeholder="lr=0.01" />
      </label>
      <label class="double">
        Environment to inherit
        <textarea {...bind("environment")} rows={3} wrap="off" placeholder="NAME=value" />
      </label>
    </div>
  );
}

function SubmitForm({ initial, from, server }: { initial: Form; from?: string; server: Server }) {
  const { user, targets } = server;
  const [form, setForm] = useState(initial);
  const change = (changes: Partial<Form>) => setForm((last) => ({ ...last, ...changes }));
  const settled = useSettled(form, 300);
  const request = { ...submissionOf(settled, from), from };
  const plan = useLoaded(
    settled.spec.trim() ? JSON.stringify(request) : null,
    (signal) => post<Plan>("plan", request, signal),
    ONCE,
  );
  const sending = useAction();
  const isBlank = !form.spec.trim();
  useEffect(() => {
    if (!from && settled.spec.length < LARGEST_FILE / 4) saveDraft(user, settled.spec);
  }, [from, user, settled.spec]);

  const send = async () => {
    const job = await post<Summary>(
      from ? address(["jobs", from, "rerun"]) : "jobs",
      submissionOf(form, from),
    );
    location.hash = "cron" in job ? link(["jobs"]) : linkTo(job.group ?? job.id);
  };
  const take = (files?: FileList | null) => void readFiles([...(files ?? [])]).then(change);
  const unplaced = (error?: ApiError) => (error?.problems.length ? undefined : error);
  return (
    <div
      class="stack"
      onDragOver={(event) => event.dataTransfer?.types.includes("Files") && event.preventDefault()}
      onDrop={(event) => {
        if (!event.dataTransfer?.files.length) return;
        event.preventDefault();
        take(event.dataTransfer.files);
      }}
    >
      <Heading title="Submit a job">
        <label class="button">
          Open a file
          <input
            class="unseen"
            type="file"
            multiple
            onChange={({ currentTarget }) => {
              take(currentTarget.files);
              // So that the same file can be opened again, once it is mended.
              currentTarget.value = "";
            }}
          />
        </label>
        <button
          class="primary"
          disabled={isBlank || sending.isBusy || Boolean(plan.error?.problems.length)}
          onClick={() => sending.run(send)}
        >
          Submit
        </button>
      </Heading>
      <Trouble error={sending.error} />
      <div class="halves">
        <Card
          title={[form.fileName || "Job file", ...Object.keys(form.files)].join(", ")}
          aside={
            from && (
              <span>
                With the code of <a href={link(["jobs", from])}>{from}</a>
              </span>
            )
          }
        >
          <Editor
            text={form.spec}
            fileName={form.fileName || "spec"}
            onChange={(spec) => change({ spec })}
            problems={isBlank ? [] : (plan.error?.problems ?? plan.data?.warnings ?? [])}
          />
          <Options form={form} from={from} targets={targets} change={change} />
        </Card>
        <Card title="Plan">
          {isBlank ? (
            <Empty title="Nothing to plan yet">
              Each process and its variables show here as you type.
            </Empty>
          ) : plan.error && !unplaced(plan.error) ? (
            <Empty title="The file has errors">They are marked on their lines.</Empty>
          ) : (
            <Loaded live={plan}>{(data) => <PlanView plan={data} />}</Loaded>
          )}
        </Card>
      </div>
    </div>
  );
}

/** With `from`, it starts from that job's spec, and the new job gets that job's code. */
export function Submit({ from, server }: { from?: string; server: Server }) {
  useTitle("Submit");
  const load = async (signal: AbortSignal): Promise<Form> => {
    const { defaults } = await get<Session>("session", signal);
    const earlier = from ? await get<object>(address(["jobs", from, "spec"]), signal) : undefined;
    return {
      spec: earlier
        ? FILLED_IN + specText({ ...earlier, params: undefined, sweep: undefined })
        : draftOf(server.user),
      fileName: "",
      files: {},
      job: "",
      queue: "",
      on: "",
      directory: defaults.directory ?? "",
      set: "",
      environment: earlier
        ? ""
        : Object.entries(defaults.environment)
            .map((entry) => entry.join("="))
            .join("\n"),
    };
  };
  const initial = useLoaded(from ?? "", load, ONCE);
  return initial.isStale ? (
    <p class="loading">Loading…</p>
  ) : (
    <Loaded live={initial}>
      {(form) => <SubmitForm initial={form} from={from} server={server} />}
    </Loaded>
  );
}
