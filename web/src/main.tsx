import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import { App } from "./app";
import { startTheme } from "./lib/theme";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/views.css";

addEventListener("keydown", (event) => {
  const isTyping =
    event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  document.querySelector<HTMLElement>("input[type=search]")?.focus();
});

startTheme();
render(<App />, document.body.appendChild(document.createElement("div")));
