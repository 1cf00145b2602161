// One job, done with each stock client: a form, an upload, a confirm(), a cross-origin frame and a popup.
// Each takes its own lease and gives the addresses of the tabs that it can see at the end.

import CRI from "chrome-remote-interface";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";
import { DEVTOOLS_MCP, PLAYWRIGHT_MCP, mcpServer } from "./mcp.js";
import { until } from "./sandbox.js";

/**
 * @typedef {{ box: import("./sandbox.js").Sandbox, site: import("./site.js").Site, who: string, flags: string[] }} Job
 * @typedef {(job: Job) => Promise<string[]>} Worker
 */

/**
 * What the site has seen once the job is done.
 * @param {string} who
 */
export const finished = (who) => ({ name: who, file: `file of ${who}`, sure: "true", frame: "true", popup: "true" });

/** @param {Job} job */
const upload = ({ box, who }) => box.file(`tmp/${who}.txt`, `file of ${who}`);

/** @param {string} text */
const addressesIn = (text) => [...new Set(text.match(/(http:\/\/[\w.:]+\/\w+\?who=[\w-]+|about:blank)/g))];

/**
 * @param {Job} job
 * @param {string} step
 */
const seen = ({ site, who }, step) => until(`the site sees ${who}'s ${step}`, () => site.seen[who]?.[step]);

/** @type {Worker} */
async function withPlaywright(job) {
  const { box, site, who, flags } = job;
  const browser = await chromium.connectOverCDP((await box.up(who, ...flags)).cdp_http);
  box.defer(() => browser.close());
  const [context] = browser.contexts();
  const [page] = context.pages();
  await page.goto(site.url("job", who));
  await page.fill("#name", who);
  await page.setInputFiles("#file", upload(job));
  page.once("dialog", (dialog) => dialog.accept());
  await page.click("#ask");
  await page.frameLocator("#frame").locator("#pressed").click();
  const [popup] = await Promise.all([page.waitForEvent("popup"), page.click("#popup")]);
  await popup.click("#pressed");
  await page.click("#submit");
  await page.waitForURL(/submit/);
  return context.pages().map((tab) => tab.url());
}

/** @type {Worker} */
async function withPuppeteer(job) {
  const { box, site, who, flags } = job;
  const browser = await puppeteer.connect({ browserWSEndpoint: (await box.up(who, ...flags)).cdp_ws });
  box.defer(() => browser.close());
  const [blank] = await browser.pages();
  const page = await browser.newPage();
  await blank.close();
  await page.goto(site.url("job", who));
  await page.type("#name", who);
  await (await page.$("input#file"))?.uploadFile(upload(job));
  page.once("dialog", (dialog) => dialog.accept());
  await page.click("#ask");
  await (await page.waitForFrame((frame) => frame.url().includes("/frame"))).locator("#pressed").click();
  await page.click("#popup");
  const popup = await (await browser.waitForTarget((target) => target.url().includes("/popup"))).page();
  await popup?.locator("#pressed").click();
  await Promise.all([page.waitForNavigation(), page.click("#submit")]);
  return (await browser.pages()).map((tab) => tab.url());
}

/**
 * Gives a function that runs one agent-browser command.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string} who
 * @param {string[]} flags
 */
export function agentBrowser(box, who, flags) {
  const run = (/** @type {string[]} */ ...args) => box.output("agent-browser", ["--session", who, ...flags, ...args]);
  box.defer(() => box.output("agent-browser", ["--session", who, "close"]));
  return run;
}

/**
 * The end of the job, with agent-browser.
 * @param {ReturnType<typeof agentBrowser>} run
 */
export async function popupAndSubmit(run) {
  await run("click", "#popup");
  const tab = async (/** @type {string} */ page) => new RegExp(`\\[(t\\d+)\\].*/${page}`).exec(await run("tab"))?.[1];
  await run("tab", await until("agent-browser lists the popup", () => tab("popup")));
  await run("wait", "#pressed");
  await run("click", "#pressed");
  await run("tab", String(await tab("job")));
  await run("click", "#submit");
  await run("wait", "--text", "Thank you");
}

/** @type {Worker} */
async function withAgentBrowser(job) {
  const { box, site, who, flags } = job;
  const run = agentBrowser(box, who, ["--cdp", (await box.up(who, ...flags)).cdp_ws]);
  await run("open", site.url("job", who));
  await run("fill", "#name", who);
  await run("upload", "#file", upload(job));
  await run("click", "#ask");
  await run("dialog", "accept");
  await run("click", `@${/InFrame.*ref=(\w+)/.exec(await run("snapshot", "-i"))?.[1]}`);
  await popupAndSubmit(run);
  return addressesIn(await run("tab"));
}

/** @type {Worker} */
async function withPlaywrightMcp(job) {
  const { box, site, who, flags } = job;
  const tool = await mcpServer(box, ["--session", who, ...flags], PLAYWRIGHT_MCP);
  await tool("browser_navigate", { url: site.url("job", who) });
  await tool("browser_type", { target: "#name", text: who });
  await tool("browser_click", { target: "#file" });
  await tool("browser_file_upload", { paths: [upload(job)] });
  await tool("browser_click", { target: "#ask" });
  await tool("browser_handle_dialog", { accept: true });
  await tool("browser_click", { target: /InFrame.*ref=(\w+)/.exec(await tool("browser_snapshot"))?.[1] });
  await tool("browser_click", { target: "#popup" });
  await until("the popup is listed", async () => (await tool("browser_tabs", { action: "list" })).includes("/popup"));
  await tool("browser_tabs", { action: "select", index: 1 });
  await tool("browser_click", { target: "#pressed" });
  await tool("browser_tabs", { action: "select", index: 0 });
  await tool("browser_click", { target: "#submit" });
  await tool("browser_wait_for", { text: "Thank you" });
  return addressesIn(await tool("browser_tabs", { action: "list" }));
}

/** @type {Worker} */
async function withDevtoolsMcp(job) {
  const { box, site, who, flags } = job;
  const tool = await mcpServer(box, ["--session", who, ...flags], DEVTOOLS_MCP);
  const pageAt = async (/** @type {string} */ part) => {
    const listed = async () => new RegExp(`^(\\d+):.*${part}`, "m").exec(await tool("list_pages"));
    return Number((await until(`${part} is listed`, listed))[1]);
  };
  const find = async (/** @type {number} */ pageId, /** @type {string} */ name) => {
    const shown = async () => new RegExp(`uid=(\\S+) \\w+ "${name}"`).exec(await tool("take_snapshot", { pageId }));
    return { pageId, uid: (await until(`${name} is shown`, shown))[1] };
  };
  const pageId = await pageAt("about:blank");
  await tool("navigate_page", { pageId, url: site.url("job", who) });
  await tool("fill", { ...(await find(pageId, "Name")), value: who });
  await tool("upload_file", { ...(await find(pageId, "File")), filePaths: [upload(job)] });
  await tool("evaluate_script", { pageId, function: "() => ask.click()", dialogAction: "accept" });
  await tool("click", await find(pageId, "InFrame"));
  await tool("click", await find(pageId, "Popup"));
  await tool("click", await find(await pageAt("/popup"), "InPopup"));
  await tool("click", await find(pageId, "Submit"));
  await pageAt("/submit");
  return addressesIn(await tool("list_pages"));
}

/** @type {Worker} */
async function withRemoteInterface(job) {
  const { box, site, who, flags } = job;
  const address = { host: "127.0.0.1", port: Number((await box.up(who, "--port", ...flags)).port) };
  const connect = async (/** @type {string} */ part) => {
    const listed = async () => (await CRI.List(address)).find(({ url }) => url.includes(part));
    const client = await CRI(part ? { ...address, target: await until(`${part} is listed`, listed) } : address);
    box.defer(() => client.close());
    return client;
  };
  const click = async (/** @type {CRI.Client} */ { Runtime, Input }, /** @type {string} */ id) => {
    const expression = `document.getElementById("${id}")?.getBoundingClientRect().toJSON()`;
    const place = async () => (await Runtime.evaluate({ expression, returnByValue: true })).result.value;
    const { x, y } = await until(`#${id} is there`, place);
    for (const type of /** @type {const} */ (["mousePressed", "mouseReleased"])) {
      await Input.dispatchMouseEvent({ type, x: x + 15, y: y + 15, button: "left", clickCount: 1 });
    }
  };
  const page = await connect("");
  await page.Page.enable();
  await Promise.all([page.Page.loadEventFired(), page.Page.navigate({ url: site.url("job", who) })]);
  await click(page, "name");
  await page.Input.insertText({ text: who });
  const { objectId } = (await page.Runtime.evaluate({ expression: "file" })).result;
  await page.DOM.setFileInputFiles({ objectId, files: [upload(job)] });
  page.on("Page.javascriptDialogOpening", () => page.Page.handleJavaScriptDialog({ accept: true }));
  await click(page, "ask");
  // A bare client waits for nothing, and Chrome routes a click into another process only once that has painted.
  const clickUntil = (/** @type {CRI.Client} */ client, /** @type {string} */ id, /** @type {string} */ step) =>
    until(`${who}'s click in the ${step} lands`, () => click(client, id).then(() => site.seen[who][step]));
  await clickUntil(page, "frame", "frame");
  await click(page, "popup");
  await clickUntil(await connect("/popup"), "pressed", "popup");
  await Promise.all([page.Page.loadEventFired(), click(page, "submit")]);
  return (await CRI.List(address)).filter(({ type }) => type === "page").map(({ url }) => url);
}

/** @type {Record<string, Worker>} */
const WORKERS = {
  playwright: withPlaywright,
  puppeteer: withPuppeteer,
  "agent-browser": withAgentBrowser,
  "playwright-mcp": withPlaywrightMcp,
  "devtools-mcp": withDevtoolsMcp,
  "remote-interface": withRemoteInterface,
};

export const CLIENTS = Object.keys(WORKERS);

/**
 * Does the job with the named client, and waits until the site has seen all of it.
 * @param {string} client
 * @param {Job} job
 */
export async function doJob(client, job) {
  const tabs = await WORKERS[client](job);
  await Promise.all(["name", "frame", "popup"].map((step) => seen(job, step)));
  return tabs.toSorted();
}
