// The processes of programs/leaky_workers.c, and the page of one of them.

const assert = require("node:assert/strict");
const { assertFigures, assertSites, cli, suggested } = require("./cli.cjs");
const { assertHolders, assertLeaks } = require("./graphs.cjs");

async function processes(tab) {
  await tab.open("workers");
  const all = cli("report workers.htr").processes;
  const rows = await tab.rows("#processes [data-row]");
  assert.deepEqual(
    rows.map((it) => it.depth),
    [0, 1, 1, 1],
  );
  const fates = (await tab.texts("#processes .fate")).map((it) =>
    it.replace(/ at [\d.]+ m?s$/, ""),
  );
  assert.deepEqual(fates, ["exited", "killed by SIGTERM", "exited with status 3", "exited"]);
  const pids = (await tab.texts("#processes .pid")).map((it) => Number(it.slice("pid ".length)));
  rows.forEach(({ text, figures }, at) => {
    const { peak_bytes, live_bytes, allocations } = all.find((it) => it.pid === pids[at]);
    assert.deepEqual(figures, { peak: peak_bytes, live: live_bytes, allocations });
    assert.match(text, /leaky_workers 100 wait/);
  });
  // The workers ran in turn, so what they left was never live at once.
  const totals = await tab.figures("#totals");
  assert.ok(totals["live-bytes"] <= totals["peak-bytes"]);
  assert.match(await tab.text("#tile-live"), /in the processes that ran last/);
  await tab.fill("#process-search", "status 3");
  assert.deepEqual(await tab.texts("#processes .pid"), [`pid ${pids[2]}`]);

  await tab.follow(() => tab.click("#processes a", "Show only"));
  assert.match(await tab.text("#scope"), new RegExp(`^Only leaky_workers \\(pid ${pids[2]}\\)`));
  const report = cli(`report workers.htr --pid ${pids[2]}`);
  assert.equal(report.totals.live_count, 2 * 400 + 8);
  assertFigures(await tab.figures("#totals"), report.totals);
  await assertSites(tab, report);
  assert.equal((await tab.flame()).all, report.totals.live_bytes);
  assert.deepEqual(
    (await assertLeaks(tab)).graphs.map((it) => it.pid),
    [pids[2]],
  );
  assert.deepEqual((await assertHolders(tab))[0].pids, [pids[2]]);

  assert.ok(await tab.isFocused("#scope a"));
  await tab.tabTo("#timeline");
  await tab.press("Shift+Home");
  const born = suggested(await tab.text("#range .command")).totals;
  assert.deepEqual(
    [(await tab.figures("#range"))["live-bytes"], born.live_count],
    [born.live_bytes, 808],
  );
  await tab.follow(() => tab.click("#scope a", "All processes"));
  assert.deepEqual(await tab.figures("#totals"), totals);
  assert.ok(await tab.isFocused(`#only-${pids[2]}`));
}

async function memoryLimit(tab) {
  await tab.open("limited");
  const [{ pid }] = cli("report limited.htr").oom_kills;
  assert.match(
    (await tab.row("#processes [data-row]", `pid ${pid}`)).text,
    /killed for memory at 90 ms/,
  );
  assert.match(
    await tab.text("#notices.grave"),
    new RegExp(`^the kernel killed .*${pid}.*Memory limit: 8.0 MiB`),
  );
  assert.match(await tab.text("#legend"), /cgroup's use.*memory limit/);
  // The use touches the limit for a millisecond.
  const top = (kind) => tab.page.$eval(`.line-of.${kind}`, (line) => line.getBBox().y);
  assert.ok(Math.abs((await top("used")) - (await top("limit"))) < 1);
  await tab.tabTo("#timeline");
  assert.match(
    await tab.text("#tooltip"),
    /memory limit8\.0 MiBcgroup's use2\.0 MiBanonymous2\.0 MiB/,
  );
}

module.exports = { atBothWidths: [processes], atOneWidth: [memoryLimit] };
