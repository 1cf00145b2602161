#!/usr/bin/env node
// The `tabmux` command of the npm package. It runs the binary from the package for this platform.
// It must work on Node.js 18, which Ubuntu 24.04 ships.
"use strict";

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { isatty } = require("node:tty");

/**
 * @param {string} cause
 * @param {string} next
 * @returns {never}
 */
function fail(cause, next) {
  fs.writeSync(2, `tabmux: ${cause}\n  ${next}\n`);
  process.exit(1);
}

function findBinary() {
  const own = JSON.parse(fs.readFileSync(path.join(__dirname, "package.json"), "utf8"));
  // Windows on Arm runs x64 programs.
  const cpu = process.platform === "win32" ? "x64" : process.arch;
  const name = `tabmux-${process.platform}-${cpu}`;
  if (!(name in own.optionalDependencies)) {
    fail(`this package has no build for ${process.platform} on ${cpu}`, "Build tabmux from its source, with cargo.");
  }
  let manifest;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch {
    fail(
      `the package ${name}, which holds the program, is not installed`,
      `Install tabmux again without --omit=optional, or install ${name} beside it.`,
    );
  }
  return path.join(path.dirname(manifest), "bin", process.platform === "win32" ? "tabmux.exe" : "tabmux");
}

/**
 * Runs the binary as a child, with this process's signals and exit status standing for the child's.
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  const child = spawn(binary, args, { stdio: "inherit" });
  const hasTerminal = process.platform === "win32" || [0, 1, 2].some(isatty);
  for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"])) {
    process.on(signal, () => {
      // A terminal sends these to the child too, and a test runner takes a second Ctrl-C as an order to skip its clean-up.
      const isFromKeyboard = hasTerminal && (signal === "SIGINT" || signal === "SIGQUIT");
      if (!isFromKeyboard) child.kill(signal);
    });
  }
  child.on("error", (error) => fail(`cannot run ${binary}: ${error.message}`, "Install tabmux again."));
  child.on("exit", (code, signal) => {
    process.exitCode = code ?? 1;
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
  });
}

const binary = findBinary();
const args = process.argv.slice(2);
try {
  fs.accessSync(binary, fs.constants.X_OK);
} catch (error) {
  fail(`cannot run ${binary}: ${/** @type {Error} */ (error).message}`, "Install tabmux again.");
}
// Where Node.js can, it becomes the binary, so that no Node process stays for as long as `tabmux run` does.
if (process.execve && process.platform !== "win32") {
  process.execve(binary, [binary, ...args], process.env);
} else {
  runAsChild(binary, args);
}
