// A program whose function, variable, file, arguments and trace are named like markup.

const assert = require("node:assert/strict");

const NAME = "</script><script>window.hacked=1</script><!--";

async function namesStayText(tab) {
  await tab.open("markup");
  assert.equal((await tab.siteNames())[0], NAME);
  assert.equal((await tab.flame())[NAME], 5000);
  assert.equal(await tab.page.title(), "<img src=x onerror=hacked=1> · heaptrace");
  for (const command of await tab.texts("h1, #processes .label")) {
    assert.ok(command.endsWith(`'</title><b>' '${NAME}'`));
  }
  assert.match(await tab.text("#notices"), /no debug info for <img src=x/);
  assert.equal((await tab.texts("#compared-sites code"))[0], NAME);
  assert.equal((await tab.texts("#holders .label"))[0], "global <img/src=x>");

  await tab.click("#legend button");
  assert.equal(await tab.text(".frames .own code"), NAME);
  assert.equal(await tab.text(".holder"), "<img/src=x>");
  assert.match(await tab.text(".details .command"), /^heaptrace show '<b>\.htr' \d+$/);
  await tab.click("#to-holders");
  await tab.click("#to-flame");
  await tab.hover("#flame div", NAME);
  assert.equal(await tab.text("#tooltip code"), NAME);

  assert.equal(await tab.page.evaluate(() => window.hacked), undefined);
  assert.equal((await tab.page.$$("body script, body img")).length, 0);
}

module.exports = { atOneWidth: [namesStayText] };
