import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface Control {
  label: string;
  value: string | undefined;
  onChange: (value: string) => void;
}

/** `options` are values and what they are shown as. A `value` that is not among them joins them. */
export function Select({
  label,
  value = "",
  options,
  onChange,
}: Control & { options: [string, string][] }) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {all.map(([known, text]) => (
        <option key={known} value={known}>
          {text}
        </option>
      ))}
    </select>
  );
}

export const orAny = (any: string, values: readonly string[]): [string, string][] => [
  ["", any],
  ...values.map((value): [string, string] => [value, value]),
];

/** The `/` key goes to the first of these. */
export function Search({ label, value = "", onChange }: Control) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export function Dialog(props: { title: string; onClose: () => void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing it gives the focus back.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={props.onClose}>
      <h2>{props.title}</h2>
      {props.children}
    </dialog>
  );
}
