// The loopback site that agents work on. It is also reachable as localhost, which Chrome treats as another site.

import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";

/**
 * @param {string} who
 * @param {string} otherOrigin
 * @returns {Record<string, string>}
 */
const pages = (who, otherOrigin) => ({
  "/job": `<title>job ${who}</title>
    <form method=post enctype=multipart/form-data action="/submit?who=${who}">
      <input id=name name=name aria-label=Name> <input id=file name=file type=file aria-label=File>
      <input id=sure name=sure type=hidden>
      <button id=ask type=button onclick="sure.value = confirm('Sure?')">Ask</button>
      <button id=submit>Submit</button>
    </form>
    <a id=popup target=_blank href="/popup?who=${who}">Popup</a>
    <iframe id=frame src="${otherOrigin}/frame?who=${who}"></iframe>`,
  "/popup": `<title>popup ${who}</title>
    <button id=pressed onclick="fetch('/note?who=${who}&popup=' + event.isTrusted)">InPopup</button>`,
  "/frame": `<button id=pressed onclick="fetch('/note?who=${who}&frame=' + event.isTrusted)">InFrame</button>`,
  "/submit": `<title>done ${who}</title>Thank you`,
  "/page": `<title>page ${who}</title><body style="margin:0">
    <a id=link style="display:block;height:60px" href="/page?who=${who}-linked">Link</a>
    <button id=button onclick="window.trusted = event.isTrusted">Button</button> <input id=text>
    <a id=download href="/download?who=${who}">Download</a> <input id=file type=file>
    <a id=popup target=_blank href="/popup?who=${who}">Popup</a>`,
  "/person": `<title>person</title><script>
    const note = (what) => fetch("/note?who=${who}&" + what);
    (onresize = () => note("size=" + innerWidth + "x" + innerHeight))();
    document.onvisibilitychange = () => document.hidden && note("hidden=true");
    onkeydown = ({ key }) => {
      if (key == "c") note("asking=true").then(() => note("sure=" + confirm("Sure?")));
      if (key == "p") open("/popup?who=${who}");
    };</script>`,
  "/frames": `<script>
    const draw = (left) => (left ? requestAnimationFrame(() => draw(left - 1)) : fetch("/note?who=${who}&drawn=" + document.visibilityState));
    draw(10);</script>`,
  "/framed": `<iframe style="position:fixed;inset:0;border:0" src="${otherOrigin}/page?who=${who}"></iframe>`,
  "/nested": `<iframe src="${otherOrigin}/nest?who=${who}"></iframe>`,
  "/nest": `<iframe src="/page?who=${who}"></iframe>`,
});

export class Site {
  /**
   * What the site has seen each agent do.
   * @type {Record<string, Record<string, string>>}
   */
  seen = {};
  origin = "";
  otherOrigin = "";

  /** @param {{ defer(cleanup: () => unknown): void }} owner */
  static async start(owner) {
    const site = new Site();
    const server = http.createServer((request, response) => site.#serve(request, response)).listen(0, "127.0.0.1");
    await once(server, "listening");
    owner.defer(() => server.close().closeAllConnections());
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    site.origin = `http://127.0.0.1:${port}`;
    site.otherOrigin = `http://localhost:${port}`;
    return site;
  }

  /**
   * @param {string} page
   * @param {string} who
   */
  url(page, who) {
    return `${this.origin}/${page}?who=${who}`;
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  async #serve(request, response) {
    const { pathname, searchParams } = new URL(request.url ?? "/", this.origin);
    const { who = "", ...notes } = Object.fromEntries(searchParams);
    if (pathname === "/submit") {
      const headers = { "content-type": request.headers["content-type"] ?? "" };
      for (const [key, value] of await new Response(await text(request), { headers }).formData()) {
        notes[key] = typeof value === "string" ? value : await value.text();
      }
    }
    Object.assign((this.seen[who] ??= {}), notes);
    if (pathname === "/download") {
      response.writeHead(200, { "content-disposition": "attachment; filename=report.txt" }).end(`report of ${who}`);
    } else if (pathname === "/login") {
      response.writeHead(200, { "set-cookie": "login=hush-cookie; Max-Age=86400" }).end();
    } else if (pathname === "/password") {
      response.writeHead(401, { "www-authenticate": "Basic realm=site" }).end();
    } else if (pathname.endsWith(".js")) {
      response.writeHead(200, { "content-type": "text/javascript" }).end("self.ready = true");
    } else {
      response.writeHead(200, { "content-type": "text/html" }).end(pages(who, this.otherOrigin)[pathname] ?? "");
    }
  }
}
