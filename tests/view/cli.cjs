// Runs heaptrace for the figures that the page must have. Each command runs once.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");

const answers = new Map();

/** The JSON of a command line without its first word, as a shell reads it. */
function cli(words) {
  if (!answers.has(words)) {
    const line = ["-c", `"$0" ${words} --json`, process.argv[2]];
    answers.set(words, JSON.parse(execFileSync("sh", line, { maxBuffer: 1 << 28 })));
  }
  return answers.get(words);
}

/** The same for a command that the page suggests. */
function suggested(text) {
  assert.match(text, /^heaptrace /);
  return cli(text.slice("heaptrace ".length));
}

/** Checks that each of the page's figures is that of the JSON. There must be `count` of them. */
function assertFigures(shown, reported, count = 5) {
  const metrics = Object.keys(shown).filter((metric) => metric !== "leaked");
  assert.equal(metrics.length, count);
  for (const metric of metrics)
    assert.equal(shown[metric], reported[metric.replace("-", "_")], metric);
}

/** Checks the table of sites against a report, without the sites that fail `isListed`. */
async function assertSites(tab, report, count = 5, isListed = () => true) {
  const [rows, sites] = [await tab.rows(".site"), report.sites.filter(isListed)];
  const ids = rows.map((row) => parseInt(row.cells[0]));
  assert.deepEqual(ids.toSorted(), sites.map((site) => site.id).toSorted());
  rows.forEach((row, at) =>
    assertFigures(
      row.figures,
      sites.find((it) => it.id === ids[at]),
      count,
    ),
  );
}

module.exports = { assertFigures, assertSites, cli, suggested };
