import { address, post } from "../api/client";
import { useAction, useLive } from "../api/live";
import { type Group, hasEnded, type Summary } from "../api/types";
import { duration, measure } from "../lib/format";
import { linkTo, useTitle } from "../lib/route";
import { Badge, Card, Heading, Loaded, Trouble } from "../parts/basics";

export function Pipeline({ id }: { id: string }) {
  const live = useLive<Group>(address(["jobs", id]));
  const action = useAction();
  useTitle(live.data?.name ?? "Pipeline");
  const act = (verb: "cancel" | "rerun") =>
    action.run(async () => {
      location.hash = linkTo((await post<Summary>(address(["jobs", id, verb]))).id);
      live.refresh();
    });
  const cancel = () => confirm("Stop the steps that run, and skip the rest?") && act("cancel");
  return (
    <Loaded live={live}>
      {({ name, state, reason, steps = [] }) => (
        <>
          <Heading
            title={
              <>
                {name} <small class="mono muted">{id}</small> <Badge state={state} />
              </>
            }
          >
            {hasEnded(state) ? (
              <button disabled={action.isBusy} onClick={() => act("rerun")}>
                {state === "Succeeded" ? "Run again" : "Run again from where it stopped"}
              </button>
            ) : (
              <button class="wary" disabled={action.isBusy} onClick={cancel}>
                Cancel
              </button>
            )}
          </Heading>
          <Trouble error={action.error} />
          {reason && <p class="notice">{reason}</p>}
          <Card title="Steps">
            <div class="scroller">
              <table>
                <thead>
                  <tr>
                    <th>Step</th>
                    <th>After</th>
                    <th>State</th>
                    <th>Duration</th>
                    <th>Note</th>
                  </tr>
                </thead>
                <tbody>
                  {steps.map((step) => (
                    <tr key={step.name}>
                      <td>
                        <a href={linkTo(step.id)}>{step.name}</a>
                      </td>
                      <td>{step.after.join(", ")}</td>
                      <td>{step.state ? <Badge state={step.state} /> : "Removed"}</td>
                      <td>{step.elapsedSeconds ? duration(step.elapsedSeconds) : null}</td>
                      <td class="grows muted">
                        {step.reused
                          ? "From an earlier run"
                          : step.best
                            ? `The best value is ${measure(step.best.value)}`
                            : step.reason}
                      </td>
                    </tr>
                  ))}
                </tbody>
              </table>
            </div>
          </Card>
        </>
      )}
    </Loaded>
  );
}
