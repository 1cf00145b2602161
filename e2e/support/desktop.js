// A virtual display with a window manager, and a person on it who has an editor and may use tabmux's Chrome too.

import { once } from "node:events";
import { until } from "./sandbox.js";

export class Desktop {
  /** @param {import("./sandbox.js").Sandbox} box */
  constructor(box) {
    this.box = box;
  }

  /**
   * From here on, all that the sandbox starts has the display.
   * @param {import("./sandbox.js").Sandbox} box
   */
  static async start(box) {
    const server = box.spawn("Xvfb", ["-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp"]);
    box.env.DISPLAY = `:${Number(await once(server.stdout, "data"))}`;
    // Asked politely, and after Chrome has gone, it removes its socket.
    box.defer(async () => {
      await box.tabmux(["stop"]);
      server.kill();
      await server.done;
    });
    await once(box.spawn("openbox", ["--startup", "echo ready"]).stdout, "data");
    box.spawn("xev", ["-name", "editor", "-event", "focus"]).stdout.on("data", (data) => (desktop.editorEvents += data));
    const desktop = new Desktop(box);
    await desktop.focus("editor");
    return desktop;
  }

  editorEvents = "";

  /** How often the editor has lost the keyboard, however briefly. */
  get interruptions() {
    return this.editorEvents.split("FocusOut").length - 1;
  }

  /** @param {string[]} args */
  async xdotool(...args) {
    return (await this.box.spawn("xdotool", args).done).stdout.trim();
  }

  /** The title of the window that has the keyboard. */
  focused() {
    return this.xdotool("getactivewindow", "getwindowname");
  }

  /**
   * Whether a window's title starts so. Chrome's is that of its active tab.
   * @param {string} title
   */
  async shows(title) {
    return (await this.xdotool("search", "--name", `^${title}`)) !== "";
  }

  /** @param {string} title */
  async focus(title) {
    await until(`${title} has the keyboard`, async () => {
      await this.xdotool("search", "--name", `^${title}`, "windowactivate");
      return (await this.focused()).startsWith(title);
    });
  }

  /**
   * Opens a tab in one of tabmux's browsers as a link in a mail would, with no CDP.
   * @param {string} url
   */
  async browse(url, browser = "default") {
    const { profile_dir } = (await this.box.browsers()).find(({ name }) => name === browser);
    const { chrome } = await this.box.json("config");
    await this.box.output(chrome, [...(process.getuid?.() === 0 ? ["--no-sandbox"] : []), `--user-data-dir=${profile_dir}`, url]);
  }
}
