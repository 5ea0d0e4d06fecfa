import { stringify } from "yaml";

// Covey reads YAML 1.1, where a bare `yes` or `0400` is not text.
export const specText = (spec: object): string => stringify(spec, { version: "1.1", lineWidth: 0 });
