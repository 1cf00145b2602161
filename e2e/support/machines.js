// Other machines, played by namespaces. Needs root, or sudo with no password.
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { AS_ROOT, REPO, TABMUX } from "./sandbox.js";

/**
 * Starts a process that holds new namespaces, and gives the words that run a command in them.
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} kinds
 * @param {string} setup a shell script
 * @param {string[]} [within]
 */
async function namespaces(box, kinds, setup, within = AS_ROOT) {
  const [first, ...rest] = [...within, "unshare", ...kinds, "sh", "-ec", `ip link set lo up; ${setup}\necho $$; exec cat`];
  const holder = box.spawn(first, rest);
  box.defer(() => holder.stdin.end());
  const failed = holder.done.then(({ stderr }) => Promise.reject(new Error(`no namespaces: ${stderr}`)));
  const pid = Number(await Promise.race([once(holder.stdout, "data"), failed]));
  return { pid, enter: [...AS_ROOT, "nsenter", `--target=${pid}`, ...kinds] };
}

/**
 * Two networks joined by a cable: the desktop at 10.9.0.1, and a data centre at 10.9.0.2.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function twoNetworks(box) {
  const centre = await namespaces(box, ["--net"], "");
  const cable = `ip link add name wire type veth peer name wire netns ${centre.pid}; ip addr add 10.9.0.1/24 dev wire; ip link set wire up`;
  const desktop = await namespaces(box, ["--net"], cable);
  const inside = (/** @type {string[]} */ enter) => {
    const asUs = AS_ROOT.length ? ["setpriv", `--reuid=${process.getuid?.()}`, `--regid=${process.getgid?.()}`, "--clear-groups"] : [];
    return [...enter, ...asUs, "env", "-i", ...Object.entries(box.env).map(([name, value]) => `${name}=${value}`)];
  };
  const [first, ...rest] = [...centre.enter, "sh", "-c", "ip addr add 10.9.0.2/24 dev wire; ip link set wire up"];
  await box.output(first, rest);
  return { desktop: machine(box, inside(desktop.enter)), centre: machine(box, inside(centre.enter)) };
}

/**
 * @param {import("./sandbox.js").Sandbox} box
 * @param {string[]} words
 */
function machine(box, words) {
  return {
    words,
    spawn: (/** @type {string[]} */ ...command) => box.spawn(words[0], [...words.slice(1), ...command]),
    output: (/** @type {string[]} */ ...command) => box.output(words[0], [...words.slice(1), ...command]),
  };
}

/**
 * A container: the user nobody, with a network and a /tmp of its own. The checkout is at /srv/repo, tabmux and node are
 * on its PATH, and nothing of the sandbox is there.
 * @param {import("./sandbox.js").Sandbox} box
 */
export async function container(box) {
  const { enter } = await namespaces(box, ["--net", "--mount"], `
    mount -t tmpfs tmpfs /srv; mkdir /srv/repo /srv/bin /srv/node; mount --bind ${REPO} /srv/repo
    touch /srv/bin/tabmux; mount --bind ${fs.realpathSync(TABMUX)} /srv/bin/tabmux; mount --bind ${path.resolve(process.execPath, "../..")} /srv/node
    mount -t tmpfs tmpfs /tmp; install -d -o nobody /srv/home; printf 'owner_process_names = []' > /srv/config.toml`);
  const env = ["HOME=/srv/home", "TABMUX_HOME=/srv/home/mux", "TABMUX_CONFIG=/srv/config.toml", "AGENT_BROWSER_NO_VERSION_CHECK=1"];
  env.push(`PATH=${["/srv/bin", "/srv/node/bin", "/srv/repo/node_modules/.bin", "/usr/bin", "/bin"].join(path.delimiter)}`, "NODE_PATH=/srv/repo/node_modules", "OPENSSL_CONF=/dev/null");
  const far = machine(box, [...enter, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-i", "-C", "/srv/home", ...env]);
  return {
    ...far,
    asRoot: machine(box, enter),
    json: async (/** @type {string[]} */ ...args) => JSON.parse(await far.output("tabmux", ...args, "--json")),
    /** Runs an async function there, and gives its result. It sees only its arguments and `require`. */
    async run(/** @type {Function} */ work, /** @type {unknown[]} */ args = [], /** @type {string[]} */ before = []) {
      const script = `(${work})(...${JSON.stringify(args)}).then((it) => (console.log(JSON.stringify(it ?? null)), process.exit()))`;
      return JSON.parse(await far.output(...before, "node", "-e", script));
    },
  };
}
