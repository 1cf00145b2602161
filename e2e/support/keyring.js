// A real gnome-keyring, on a session bus of the sandbox's own.

import { once } from "node:events";
import { until } from "./sandbox.js";

/**
 * Everything that the sandbox starts from now on finds it. Gives its process.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function startKeyring(box) {
  // A bus with no service files, which starts nothing by itself.
  const policy = `<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>`;
  const config = box.file("bus.xml", `<busconfig><listen>unix:path=${box.dir}/bus</listen>${policy}</busconfig>`);
  const address = String(await once(box.spawn("dbus-daemon", [`--config-file=${config}`, "--print-address"]).stdout, "data")).trim();
  Object.assign(box.env, { DBUS_SESSION_BUS_ADDRESS: address, XDG_RUNTIME_DIR: box.folder("run") });
  const keyring = box.spawn("gnome-keyring-daemon", ["--foreground", "--unlock", "--components=secrets"]);
  keyring.stdin.end("password");
  const ask = ["--session", "--print-reply", "--dest=org.freedesktop.secrets", "/", "org.freedesktop.DBus.Peer.Ping"];
  await until("the keyring answers", async () => (await box.spawn("dbus-send", ask).done).code === 0);
  return keyring;
}
