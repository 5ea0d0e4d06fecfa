const KEY = "covey.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Fired on `window`, for what draws on a canvas. */
export const THEME_CHANGE = "themechange";

const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

function apply(): void {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? systemTheme();
  dispatchEvent(new Event(THEME_CHANGE));
}

export function startTheme(): void {
  systemIsDark.addEventListener("change", apply);
  apply();
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme(): void {
  const next = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  apply();
}

const PALETTE = [
  "#5b6ee8",
  "#ee7a30",
  "#17a589",
  "#df4f8c",
  "#9b62dd",
  "#c9a218",
  "#28a5d8",
  "#dd4b45",
  "#6aa834",
  "#8793a8",
  "#b5744a",
  "#c65fd0",
];
export const COLOURS = PALETTE.length;

export const colour = (index: number): string => PALETTE[index % COLOURS] ?? "grey";
