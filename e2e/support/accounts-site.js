// A site at which a visitor signs in by name, and that says who it takes them for.

import http from "node:http";
import { listen } from "./web.js";

export class AccountsSite {
  origin = "";

  /** @param {import("./sandbox.js").Sandbox} box */
  static async start(box) {
    const site = new AccountsSite();
    const server = http.createServer((request, response) => {
      const name = new URL(request.url ?? "/", site.origin).searchParams.get("as");
      if (name) response.setHeader("set-cookie", `user=${name}; Max-Age=86400`);
      const user = name ?? /user=(\w+)/.exec(request.headers.cookie ?? "")?.[1] ?? "nobody";
      response.setHeader("content-type", "text/html");
      response.end(`<title>Signed in as ${user}</title><h1>Signed in as ${user}</h1>`);
    });
    site.origin = `http://localhost:${await listen(box, server)}`;
    return site;
  }

  /** @param {string} name */
  signIn(name) {
    return `${this.origin}/?as=${name}`;
  }
}
