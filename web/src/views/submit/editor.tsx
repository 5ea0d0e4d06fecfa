// A plain text area over a backdrop that has the line numbers and the marks.

import { useRef, useState } from "preact/hooks";
import type { Problem } from "../../api/types";

const ROW = 20;
const DRAWN_ROWS = 120;
const EXAMPLE = `Paste or drop a job file: Covey's own, or one for Kubeflow, Volcano,
Submarine or ksonnet. For example:

name: resnet
framework: pytorch
command: python train.py
roles:
  worker: {replicas: 2, processes: 2}`;

interface Props {
  text: string;
  fileName: string;
  problems: Problem[];
  onChange: (text: string) => void;
}

export function Editor({ text, fileName, problems, onChange }: Props) {
  const area = useRef<HTMLTextAreaElement>(null);
  const [top, setTop] = useState(0);
  const lines = text.split("\n");
  const first = Math.floor(top / ROW);
  const isHere = (problem: Problem) => problem.line !== null && problem.file === fileName;
  const goTo = (problem: Problem) => {
    const [line, column] = [problem.line ?? 1, problem.column ?? 1];
    const start =
      lines.slice(0, line - 1).reduce((sum, one) => sum + one.length + 1, 0) +
      Math.max(column - 1, 0);
    area.current?.focus();
    area.current?.setSelectionRange(start, start);
    area.current?.scrollTo({ top: (line - 5) * ROW });
  };
  return (
    <>
      <div class="editor">
        <div class="backdrop" aria-hidden style={{ top: first * ROW - top }}>
          {lines.slice(first, first + DRAWN_ROWS).map((_, row) => {
            const number = first + row + 1;
            const here = problems.filter((problem) => isHere(problem) && problem.line === number);
            const severity = here.some((one) => one.severity === "error")
              ? "error"
              : here[0]?.severity;
            return (
              <div key={number} data-severity={severity}>
                <span>{number}</span>
              </div>
            );
          })}
        </div>
        <textarea
          ref={area}
          aria-label="Job file"
          placeholder={EXAMPLE}
          value={text}
          wrap="off"
          spellcheck={false}
          autocapitalize="off"
          autocomplete="off"
          aria-invalid={problems.some(({ severity }) => severity === "error")}
          onInput={(event) => onChange(event.currentTarget.value)}
          onScroll={(event) => setTop(event.currentTarget.scrollTop)}
        />
      </div>
      <ul class="problems" aria-label="Problems" aria-live="polite">
        {problems.map((problem, index) => (
          <li key={index} data-severity={problem.severity}>
            {isHere(problem) ? (
              <button type="button" class="quiet" onClick={() => goTo(problem)}>
                Line {problem.line}
              </button>
            ) : (
              problem.line !== null && (
                <b>
                  {problem.file}:{problem.line}
                </b>
              )
            )}
            <span>
              {problem.field && (
                <>
                  <code>{problem.field}</code>:{" "}
                </>
              )}
              {problem.message}
              {problem.hint && <span class="muted">; {problem.hint}</span>}
            </span>
          </li>
        ))}
      </ul>
    </>
  );
}
