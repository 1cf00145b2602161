// Real apps on loopback, each with its own way of keeping a login.

import fs from "node:fs";
import net from "node:net";
import { once } from "node:events";
import path from "node:path";
import { createRequire } from "node:module";
import { REPO, until } from "./sandbox.js";

const PYTHON_BIN = path.join(REPO, "target/apps/bin");
const PASSWORD = "correct-horse";

/**
 * @typedef {import("./sandbox.js").Sandbox} Sandbox
 * @typedef {import("puppeteer-core").Page} Page
 * @typedef {object} App
 * @property {string} site its host and port
 * @property {string} url
 * @property {(page: Page, user: string) => Promise<void>} signIn through its own form, as `alice` or `bot`
 * @property {(page: Page) => Promise<string | null>} user loads the app, and gives who is signed in
 */

/**
 * Starts a server on a free port, and gives that port once it answers.
 * @param {Sandbox} box
 * @param {string} command
 * @param {(port: number) => string[]} args
 * @param {Record<string, string>} [env]
 */
async function startServer(box, command, args, env) {
  const probe = net.createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = /** @type {net.AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  const server = box.spawn(command, args(port), env);
  const answers = () => fetch(`http://127.0.0.1:${port}/`, { redirect: "manual" }).catch(() => false);
  await until(`${path.basename(command)} answers`, async () => server.exitCode !== null || answers(), 90_000);
  if (server.exitCode !== null) throw new Error((await server.done).stderr);
  return port;
}

/**
 * Django's admin, whose login is a cookie.
 * @param {Sandbox} box
 * @returns {Promise<App>}
 */
export async function startDjango(box) {
  const project = box.folder("django");
  const python = path.join(PYTHON_BIN, "python");
  await box.output(python, ["-m", "django", "startproject", "shop", project]);
  // The usual hash is slow on purpose.
  fs.appendFileSync(path.join(project, "shop/settings.py"), '\nPASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]\n');
  const manage = path.join(project, "manage.py");
  const setUp = `from django.core.management import call_command
from django.contrib.auth.models import User
call_command("migrate")
for name in ["alice", "bot"]: User.objects.create_superuser(name, password="${PASSWORD}")`;
  await box.output(python, [manage, "shell", "-c", setUp]);
  const port = await startServer(box, python, (free) => [manage, "runserver", "--noreload", `127.0.0.1:${free}`]);
  const url = `http://localhost:${port}/admin/`;
  return {
    site: `localhost:${port}`,
    url,
    async signIn(page, user) {
      await page.goto(url);
      await page.type("#id_username", user);
      await page.type("#id_password", PASSWORD);
      await page.click("[type=submit]");
      await page.waitForSelector("#user-tools");
    },
    async user(page) {
      await page.goto(url);
      return page.evaluate(() => document.querySelector("#user-tools strong")?.textContent ?? null);
    },
  };
}

/**
 * Node-RED, whose login is a token in localStorage.
 * @param {Sandbox} box
 * @returns {Promise<App>}
 */
export async function startNodeRed(box) {
  const require = createRequire(path.join(REPO, "e2e/apps/"));
  const password = require("bcryptjs").hashSync(PASSWORD, 4);
  const users = ["alice", "bot"].map((username) => ({ username, password, permissions: "*" }));
  const settings = {
    uiHost: "127.0.0.1",
    adminAuth: { type: "credentials", users },
    telemetry: { enabled: false, updateNotification: false },
    externalModules: { palette: { allowInstall: false } },
    editorTheme: { tours: false },
  };
  const file = box.file("node-red.cjs", `module.exports = ${JSON.stringify(settings)}`);
  const program = require.resolve("node-red/red.js");
  const port = await startServer(box, process.execPath, (free) => [program, "-s", file, "-u", box.folder("node-red"), "-p", String(free)]);
  const url = `http://localhost:${port}/`;
  /** @param {Page} page */
  const userShown = async (page) => {
    const shown = await page.waitForFunction("RED.settings.user?.username ?? (document.querySelector('#node-dialog-login-username') && 'nobody')");
    return String(await shown.jsonValue());
  };
  return {
    site: `localhost:${port}`,
    url,
    async signIn(page, user) {
      await page.goto(url);
      await page.waitForSelector("#node-dialog-login-username", { visible: true });
      await page.type("#node-dialog-login-username", user);
      await page.type("#node-dialog-login-password", PASSWORD);
      await Promise.all([page.waitForNavigation(), page.click("#node-dialog-login-submit")]);
    },
    async user(page) {
      await page.goto(url);
      const user = await userShown(page);
      return user === "nobody" ? null : user;
    },
  };
}

/**
 * Jupyter, whose cookie lets a page open a terminal. It has one user.
 * @param {Sandbox} box
 * @returns {Promise<App>}
 */
export async function startJupyter(box) {
  const args = (/** @type {number} */ free) => ["-m", "jupyter_server", "--ip=127.0.0.1", `--port=${free}`, "--ServerApp.port_retries=0", "--allow-root"];
  const port = await startServer(box, path.join(PYTHON_BIN, "python"), args, { JUPYTER_TOKEN: PASSWORD });
  const url = `http://localhost:${port}/api/terminals`;
  return {
    site: `localhost:${port}`,
    url,
    async signIn(page) {
      await page.goto(`http://localhost:${port}/login`);
      await page.type("#password_input", PASSWORD);
      await Promise.all([page.waitForNavigation(), page.click("#login_submit")]);
    },
    async user(page) {
      return (await page.goto(url))?.ok() ? "alice" : null;
    },
  };
}
