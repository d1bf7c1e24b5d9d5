// Starts Chromium or Firefox without a window. Neither can look up a host: they only open files.

const { execFileSync } = require("node:child_process");
const puppeteer = require("../../target/tools/node_modules/puppeteer-core");

const OPTIONS = {
  chromium: {
    browser: "chrome",
    pipe: true,
    // Its sandbox refuses to run as root.
    args: ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"],
  },
  "firefox-esr": {
    browser: "firefox",
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "dom.ipc.processPrelaunch.enabled": false,
      "general.smoothScroll": false,
    },
  },
};
/** Long enough for a machine that is busy with other tests, and within a test command's limit. */
const PATIENCE = 150_000;

/** Runs `work` with a tab of the browser that has this command. */
async function inBrowser(command, work, args = []) {
  const executablePath = execFileSync("sh", ["-c", `command -v ${command}`], {
    encoding: "utf8",
  }).trim();
  const options = {
    ...OPTIONS[command],
    executablePath,
    timeout: PATIENCE,
    protocolTimeout: PATIENCE,
  };
  const browser = await puppeteer.launch({ ...options, args: [...(options.args ?? []), ...args] });
  try {
    // In Firefox, the first tab leaves the focus in the address bar.
    const page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE);
    return await work(page);
  } finally {
    await browser.close();
  }
}

module.exports = { inBrowser };
