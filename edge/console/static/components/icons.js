// Line icons on a 24 × 24 grid.

import { createElement } from "../utils/dom.js";

const ICON_PATHS = {
  check: "M4.5 12.5l5 5 10-11",
  cross: "M6 6l12 12M18 6 6 18",
  warning: "M12 3.5 22 20.5H2ZM12 10v4.5M12 17.5v.1",
  blocked: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM5.7 5.7l12.6 12.6",
  pause: "M8.5 5v14M15.5 5v14",
  play: "M7 4.5v15L19 12Z",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM12 7v5l3.5 2",
  question: "M8.5 8.5a3.5 3.5 0 1 1 5.5 2.9c-1.2.8-2 1.4-2 3.1M12 19v.1",
  gap: "M3 12h5M16 12h5M10 6l-2 12M16 6l-2 12",
  speaker: "M3 9.5v5h4l5 4.5V5L7 9.5ZM16 9a4 4 0 0 1 0 6M18.5 6a8 8 0 0 1 0 12",
  mute: "M3 9.5v5h4l5 4.5V5L7 9.5ZM16 9.5l5 5M21 9.5l-5 5",
  user: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8ZM4.5 20.5a7.5 5.5 0 0 1 15 0",
  lock: "M5.5 11h13v9.5h-13ZM8 11V7.5a4 4 0 0 1 8 0V11",
  download: "M12 4v11M7 10.5l5 5 5-5M4.5 20h15",
  undo: "M8.5 4.5 4 9l4.5 4.5M4 9h10.5a5.25 5.25 0 0 1 0 10.5H9",
  boundingBox: "M4 8V4h4M16 4h4v4M20 16v4h-4M8 20H4v-4M12 9v6M9 12h6",
  tag: "M3.5 3.5h8l9 9-8 8-9-9ZM8 8v.1",
  shield: "M12 3l7.5 3v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6Z",
  expand: "M14 4h6v6M20 4l-6.5 6.5M10 20H4v-6M4 20l6.5-6.5",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  chevronLeft: "M15 5l-7 7 7 7",
  chevronRight: "M9 5l7 7-7 7",
};

/** @param {keyof ICON_PATHS} iconName */
export function createIcon(iconName) {
  return createElement(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    createElement("path", { d: ICON_PATHS[iconName] }),
  );
}
