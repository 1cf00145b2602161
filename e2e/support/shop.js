// A small app in which a wrong click does harm, and that remembers what it was sent.

import http from "node:http";
import { text } from "node:stream/consumers";
import { listen } from "./web.js";

const STYLE = "<style>body { margin: 0; font: 24px sans-serif; height: 3000px } body * { font: inherit } .at { position: absolute; left: 40px }</style>";
const SAME_PLACE = `id=go class=at style="top: 100px; width: 300px; height: 60px"`;

/** @type {Record<string, string>} */
const PAGES = {
  "/cart": `<title>Cart</title><button ${SAME_PLACE} onclick="fetch('/add?item=secret-item', { method: 'POST', body: 'secret-body' })">Add</button>
    <a class=at style="top: 200px" href=/account>Account</a>
    <input id=password type=password class=at style="top: 300px"><input id=search class=at style="top: 380px">
    <button id=confirm class=at style="top: 460px" onclick="window.confirmed = window.confirm('Empty the cart?')">Empty</button>
    <button id=popup class=at style="top: 540px" onclick="open('/popup', '', 'width=500,height=400')">Sign in with Other</button>`,
  "/account": `<title>Account</title><button ${SAME_PLACE} onclick="fetch('/delete', { method: 'DELETE' })">Delete my account</button>`,
  "/popup": `<title>Other</title><button ${SAME_PLACE} onclick="opener.location = '/account'; window.close()">Agree</button>`,
  "/form": `<title>Acme: sign in</title><h1 style="margin: 0; padding: 20px 40px; background: #3b4fa8; color: white">Acme</h1>
    <select id=country class=at style="top: 100px; width: 200px" onchange="window.changed = value">
      <option>Austria<option>&lt;b&gt;Belgium<option disabled>Chile<option>Denmark</select>
    <input id=file type=file class=at style="top: 160px">
    <div id=code class=at style="top: 220px" onpaste="event.preventDefault(); [...event.clipboardData.getData('text')].forEach((digit, i) => (children[i].value = digit))">
      ${"<input maxlength=1 size=1>".repeat(6)}</div>
    <input id=slider type=range value=0 class=at style="top: 290px; width: 400px; height: 40px" onchange="window.slid = value">
    <input id=first placeholder="First name" class=at style="top: 360px; width: 280px; height: 50px">
    <input id=second placeholder="Last name" class=at style="top: 440px; width: 280px; height: 50px">
    <a class=at style="top: 540px" href=/private>Private</a>`,
  "/files": `<title>Files</title><input type=file><a href="/report?key=secret-key">Report</a>
    <form method=post action="/order?coupon=secret-coupon"><input name=card><button>Order</button></form>`,
};

export class Shop {
  /** Each request but a GET, as its method and path. @type {string[]} */
  changes = [];
  /** More pages, by path. @type {Record<string, string>} */
  pages = {};
  origin = "";

  /** @param {import("./sandbox.js").Sandbox} box */
  static async start(box) {
    const shop = new Shop();
    const port = await listen(box, http.createServer((request, response) => shop.#serve(request, response)));
    shop.origin = `http://127.0.0.1:${port}`;
    return shop;
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  async #serve(request, response) {
    const { pathname } = new URL(request.url ?? "/", this.origin);
    const html = { "content-type": "text/html; charset=utf-8" };
    await text(request);
    if (request.method !== "GET") this.changes.push(`${request.method} ${pathname}`);
    if (pathname === "/never") return;
    if (pathname === "/order") {
      response.writeHead(303, { location: "/account" }).end();
    } else if (pathname === "/report") {
      response.writeHead(200, { "content-disposition": "attachment; filename=report.txt" }).end("report");
    } else if (pathname === "/private" && request.headers.authorization !== `Basic ${btoa("ada:open sesame")}`) {
      response.writeHead(401, { "www-authenticate": "Basic realm=shop" }).end();
    } else if (pathname === "/private") {
      response.writeHead(200, html).end("<title>Welcome</title>Welcome, Ada");
    } else if (pathname === "/login") {
      response.writeHead(200, { ...html, "set-cookie": "user=secret-cookie" }).end();
    } else {
      response.writeHead(request.method === "DELETE" ? 204 : 200, html).end(STYLE + (this.pages[pathname] ?? PAGES[pathname] ?? ""));
    }
  }
}
