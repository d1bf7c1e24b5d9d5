// Shows each part of the page that the trace has something for.

import { showAging } from "view/aging.js";
import { showComparison } from "view/comparison.js";
import { hasOnlyGraph } from "view/data.js";
import { byId } from "view/dom.js";
import { showHeading } from "view/heading.js";
import { showHolders } from "view/holders.js";
import { showLeaks } from "view/leaks.js";
import { showNavigation } from "view/navigation.js";
import { showProcesses } from "view/processes.js";
import { showRange } from "view/range-bar.js";
import { showSiteFlame } from "view/site-flame.js";
import { showSites } from "view/sites.js";
import { showSplit } from "view/split.js";
import { showTiles } from "view/tiles.js";
import { showTimeline } from "view/timeline.js";

// The charts measure their places, which must be on show first.
byId("page").hidden = false;
showHeading();
showTiles();
showComparison();
if (!hasOnlyGraph) {
  showTimeline();
  showAging();
  showRange();
  showSites();
  showSiteFlame();
}
showProcesses();
showHolders();
showLeaks();
showSplit();
showNavigation();
byId("loading").remove();
