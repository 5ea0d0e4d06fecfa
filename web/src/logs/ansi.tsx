import Anser from "anser";
import type { JSX } from "preact";

const NAMES = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

/** One of a terminal's 256, of which the first 16 belong to the style sheet. */
function paletteColour(number: number): string {
  if (number < 16) return `var(--ansi-${NAMES[number % 8]})`;
  if (number >= 232) return `hsl(0 0% ${3 + (number - 232) * 3.9}%)`;
  const levels = [36, 6, 1].map((size) => Math.floor((number - 16) / size) % 6);
  return `rgb(${levels.map((level) => level && 55 + 40 * level).join()})`;
}

function colourOf(name: string | null, exact: string | null): string | undefined {
  if (!name) return undefined;
  if (name === "ansi-truecolor") return `rgb(${exact})`;
  const last = name.split("-").at(-1) ?? "";
  return paletteColour(NAMES.includes(last) ? NAMES.indexOf(last) : Number(last));
}

// Titles and links, and then whatever else would move a terminal's cursor or ring its bell.
const UNSHOWN =
  // eslint-disable-next-line no-control-regex
  /\x1b\][^\x07\x1b]*(\x07|\x1b\\)?|\x1b\[[0-9;?]*[a-ln-zA-Z]|\x1b\(.|[\x00-\x08\x0b-\x1a\x7f]/g;

/** `pattern` has one group, which is all of a match. */
function marked(text: string, pattern?: RegExp): (string | JSX.Element)[] {
  return pattern
    ? text.split(pattern).map((part, index) => (index % 2 ? <mark>{part}</mark> : part))
    : [text];
}

export function Ansi({ text, pattern }: { text: string; pattern?: RegExp }) {
  const pieces = Anser.ansiToJson(text.replace(UNSHOWN, ""), {
    use_classes: true,
    remove_empty: true,
  });
  return (
    <>
      {pieces.map((piece, index) => (
        <span
          key={index}
          class={piece.decorations.map((name) => `ansi-${name}`).join(" ")}
          style={{
            color: colourOf(piece.fg, piece.fg_truecolor),
            backgroundColor: colourOf(piece.bg, piece.bg_truecolor),
          }}
        >
          {marked(piece.content, pattern)}
        </span>
      ))}
    </>
  );
}
