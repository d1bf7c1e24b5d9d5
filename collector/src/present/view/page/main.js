// Shows each part of the page.

import { showAging } from "view/aging.js";
import { byId } from "view/dom.js";
import { showFlame } from "view/flame-controls.js";
import { showHeading } from "view/heading.js";
import { drawRangeBar } from "view/range-bar.js";
import { showSites } from "view/sites.js";
import { showSplit } from "view/split.js";
import { range } from "view/state.js";
import { showTimeline } from "view/timeline.js";

// The charts measure their places, which must be on show first.
byId("page").hidden = false;
byId("loading").remove();
showHeading();
showTimeline();
showAging();
range.onChange(drawRangeBar);
showSites();
showSplit();
showFlame();
