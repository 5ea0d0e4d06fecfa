// Draws only the lines that can be seen.

import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { counted, whole } from "../lib/format";
import { colour } from "../lib/theme";
import { Search } from "../parts/controls";
import { Ansi } from "./ansi";
import { patternFor, useMatches } from "./buffer";

const ROW = 20;
// Browsers cannot make an element much taller. Beyond it, a pixel of the scroll bar is several.
const TALLEST = 8_000_000;
const SPARE_ROWS = 15;
const LONGEST_LINE = 5000;
const LABEL = /^(?:\[[\w/.:-]+?(\d*)\]|covey:) /;

function LineText({ line, pattern }: { line: string; pattern?: RegExp }) {
  const [label = "", number] = LABEL.exec(line) ?? [];
  const text = line.slice(label.length, LONGEST_LINE) + (line.length > LONGEST_LINE ? "…" : "");
  return (
    <>
      <span
        class="label"
        style={{ "--hue": number === undefined ? undefined : colour(Number(number)) }}
      >
        {label}
      </span>
      <span class={text.startsWith("covey-metrics ") ? "ansi-dim" : ""}>
        <Ansi text={text} pattern={pattern} />
      </span>
    </>
  );
}

interface Props {
  lines: string[];
  dropped?: number;
  search: string | undefined;
  onSearch: (text: string) => void;
  ifEmpty: string;
  /** More controls. */
  children?: ComponentChildren;
}

export function LogView({ lines, dropped = 0, search = "", onSearch, ifEmpty, children }: Props) {
  const pane = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [height, setHeight] = useState(600);
  const [follows, setFollows] = useState(true);
  const [chosen, setChosen] = useState<number>();
  const matches = useMatches(lines, search);
  const count = matches ? matches.found.length : lines.length;

  const span = Math.min(count * ROW, TALLEST);
  const lowest = Math.max(span - height, 0);
  const scale = lowest > 0 ? (count * ROW - height) / lowest : 1;
  const shownTop = follows ? lowest : Math.min(top, lowest);
  const first = Math.max(Math.floor((shownTop * scale) / ROW) - SPARE_ROWS, 0);
  const end = Math.min(first + Math.ceil(height / ROW) + 2 * SPARE_ROWS, count);

  useEffect(() => {
    const resizing = new ResizeObserver(([entry]) => entry && setHeight(entry.target.clientHeight));
    if (pane.current) resizing.observe(pane.current);
    return () => resizing.disconnect();
  }, []);

  const wanted = useRef<number>();
  useLayoutEffect(() => {
    if (!pane.current) return;
    if (follows) pane.current.scrollTop = lowest;
    if (wanted.current === undefined || search) return;
    pane.current.scrollTop = (wanted.current * ROW - height / 2) / scale;
    wanted.current = undefined;
  });

  const onScroll = ({ scrollTop, scrollHeight, clientHeight }: HTMLElement) => {
    const isAtEnd = scrollTop + clientHeight >= scrollHeight - 2;
    // The pane also scrolls when it follows, and may have grown again since.
    if (isAtEnd ? scrollTop > top : scrollTop < top) setFollows(isAtEnd);
    setTop(scrollTop);
  };
  const showInContext = (index: number) => {
    wanted.current = index;
    setChosen(index);
    setFollows(false);
    onSearch("");
  };

  const pattern = search ? patternFor(search) : undefined;
  const rows = Array.from(
    { length: end - first },
    (_, row) => matches?.found[first + row] ?? first + row,
  );
  return (
    <>
      <div class="row toolbar">
        <Search label="Search the log" value={search} onChange={onSearch} />
        {children}
        <label>
          <input type="checkbox" checked={follows} onChange={() => setFollows(!follows)} />
          Follow
        </label>
        <span class="muted tally">
          {matches && `${whole(count)}${matches.isDone ? "" : "+"} of `}
          {counted(lines.length, "line")}
        </span>
      </div>
      <div
        class="log"
        ref={pane}
        tabIndex={0}
        role="region"
        aria-label="Log"
        onScroll={(event) => onScroll(event.currentTarget)}
      >
        {count === 0 && (
          <p>{!matches ? ifEmpty : matches.isDone ? "No line has that." : "Searching…"}</p>
        )}
        <div class="span" style={{ height: span }}>
          <div
            style={{
              top: shownTop - shownTop * scale + first * ROW,
              "--digits": `${String(dropped + lines.length).length}ch`,
            }}
          >
            {rows.map((index) => (
              <div key={index} class={index === chosen ? "line chosen" : "line"}>
                {matches ? (
                  <button
                    class="number"
                    title="Show in context"
                    onClick={() => showInContext(index)}
                  >
                    {dropped + index + 1}
                  </button>
                ) : (
                  <span class="number">{dropped + index + 1}</span>
                )}
                <LineText line={lines[index] ?? ""} pattern={pattern} />
              </div>
            ))}
          </div>
        </div>
      </div>
    </>
  );
}
