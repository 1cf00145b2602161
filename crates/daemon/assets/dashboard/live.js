// The live view of one lease, in which the person can take control and answer an ask.
import { call, isHelper, viewUrl } from "./api.js";
import { byId, h, show, toast } from "./dom.js";
import { passKeys, passPointer } from "./input.js";

/** @typedef {import("./api.js").Lease} Lease */

class LiveView {
  /** @type {Map<string, import("./api.js").Tab>} */
  tabs = new Map();
  /** @type {Map<number, (reply: any) => void>} */
  waiting = new Map();
  /** @type {{ type: string, message: string, defaultPrompt?: string } | undefined} */
  question;
  lastId = 0;
  pageWidth = 1;
  session = "";
  hasControl = false;
  problem = "";
  screen = h("img", { alt: "The agent's tab", draggable: "false" });
  keyboard = /** @type {HTMLTextAreaElement} */ (h("textarea", { "aria-label": "Type into the tab", autocapitalize: "off", autocomplete: "off", spellcheck: "false" }));
  stage = h("div.stage", {}, this.screen, this.keyboard, h("div"));

  /**
   * @param {Lease} lease
   * @param {string | undefined} tab
   */
  constructor(lease, tab) {
    this.lease = lease;
    this.firstQuestion = lease.ask?.message;
    this.tab = tab;
    this.socket = new WebSocket(viewUrl(lease.id));
    this.socket.addEventListener("open", () => this.begin());
    this.socket.addEventListener("message", ({ data }) => this.hear(JSON.parse(data)));
    this.socket.addEventListener("close", ({ reason }) => this.change({ hasControl: false, problem: `This view has ended${reason && `: ${reason}`}.` }));
    const give = (/** @type {string} */ method, /** @type {object} */ params) => this.hasControl && this.send(method, params, this.session);
    passPointer(this.screen, this.keyboard, () => this.pageWidth, give);
    passKeys(this.keyboard, give, () => byId("control").focus());
  }

  /**
   * @param {string} method
   * @param {object} [params]
   * @param {string} [sessionId]
   * @returns {Promise<{ result?: any, error?: { message: string } }>}
   */
  send(method, params = {}, sessionId) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify({ id: ++this.lastId, method, params, sessionId }));
    return new Promise((resolve) => this.waiting.set(this.lastId, resolve));
  }

  async begin() {
    await this.send("Target.setDiscoverTargets", { discover: true, filter: [{ type: "page" }] });
    await this.retitle();
    const all = [...this.tabs.values()];
    await this.watch(this.tab ?? (all.findLast(({ url }) => url !== "about:blank") ?? all[0])?.targetId);
    if (this.lease.ask && !this.lease.ask.is_consent) await this.control(true);
  }

  /** Chrome tells of a new title only when it is asked. */
  retitle() {
    return this.send("Target.getTargets");
  }

  /** @param {string | undefined} tab */
  async watch(tab) {
    if (this.session) void this.send("Target.detachFromTarget", { sessionId: this.session });
    this.screen.removeAttribute("src");
    this.change({ tab, session: "", question: undefined });
    const { result } = tab ? await this.send("Target.attachToTarget", { targetId: tab, flatten: true }) : {};
    if (this.tab === tab) this.session = result?.sessionId ?? "";
    this.film();
  }

  film() {
    if (!this.session) return;
    if (document.hidden) void this.send("Page.stopScreencast", {}, this.session);
    else void this.send("Page.startScreencast", { format: "jpeg", quality: 80, maxWidth: 1920, maxHeight: 1920 }, this.session);
  }

  /** @param {{ id?: number, method?: string, params?: any, sessionId?: string }} message */
  hear(message) {
    const { id = 0, method, params, sessionId } = message;
    this.waiting.get(id)?.(message);
    this.waiting.delete(id);
    if (!method || (sessionId && sessionId !== this.session)) return;
    if (method === "Page.screencastFrame") {
      const isFirst = !this.screen.hasAttribute("src");
      this.pageWidth = params.metadata.deviceWidth;
      this.screen.setAttribute("src", `data:image/jpeg;base64,${params.data}`);
      void this.send("Page.screencastFrameAck", { sessionId: params.sessionId }, sessionId);
      if (!isFirst) return;
    } else if (method.startsWith("Page.javascriptDialog")) {
      this.question = method.endsWith("Opening") ? params : undefined;
    } else if (method === "Target.targetCreated" || method === "Target.targetInfoChanged") {
      this.tabs.set(params.targetInfo.targetId, params.targetInfo);
      // A login often goes on in a popup.
      if (method === "Target.targetCreated" && (this.hasControl || (!this.tab && this.lastId > 2))) void this.watch(params.targetInfo.targetId);
    } else if (method === "Target.targetDestroyed" && this.tabs.delete(params.targetId) && params.targetId === this.tab) {
      void this.watch([...this.tabs.keys()].at(-1));
    }
    this.draw();
  }

  /** @param {boolean} wanted */
  async control(wanted) {
    const { error } = await this.send(wanted ? "Tabmux.takeControl" : "Tabmux.giveBack");
    this.change({ hasControl: wanted && !error, problem: error?.message ?? "" });
    // Control may come after the person has begun to type an answer, whose rest must not go into the tab.
    const isTyping = document.activeElement instanceof HTMLInputElement;
    if (this.hasControl && !isTyping && matchMedia("(hover)").matches) this.keyboard.focus();
  }

  /** @param {Partial<Pick<LiveView, "tab" | "session" | "question" | "hasControl" | "problem" | "lease">>} state */
  change(state) {
    Object.assign(this, state);
    if (current === this) this.draw();
  }

  askView() {
    const question = this.lease.ask?.message;
    // Otherwise Allow would take the place of Done, under the pointer.
    if (this.lease.ask?.is_consent && question !== this.firstQuestion) {
      return h("p.notice", {}, "This agent now asks for a login. Close this view to answer.");
    }
    const onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      const { value, form } = /** @type {HTMLButtonElement} */ (event.submitter);
      const fields = new FormData(form ?? undefined);
      const name = String(fields.get("keep") ?? "").trim();
      const keep = value === "done" && name ? name : undefined;
      call("POST", `v1/leases/${this.lease.id}/answer`, { outcome: value, question, note: fields.get("note"), keep })
        .then(({ notices = [] }) => {
          byId("live").close("answered");
          if (keep) toast([`Kept as saved:${keep}.`, ...notices.map((/** @type {string} */ notice) => `Note: ${notice}`)].join(" "));
        }, (error) => this.change({ problem: error.message }));
    };
    return h("form.notice.row", { onsubmit },
      h("p.grow", {}, h("strong", {}, `${this.lease.session} asks: `), this.lease.ask?.message),
      h("input", { name: "note", placeholder: "A note for the agent", "aria-label": "A note for the agent", autocomplete: "off", maxlength: 2000 }),
      !this.lease.ask?.is_consent && h("input", { name: "keep", placeholder: "Keep the login as…", "aria-label": "Keep the login as", autocomplete: "off",
        pattern: " *[\\w.\\-]* *", title: "Give a name of letters, digits and dashes, and later leases can have the login of the open tabs with --from saved:NAME" }),
      h("button.primary", { value: "done" }, this.lease.ask?.is_consent ? "Allow" : "Done"),
      h("button", { value: "declined" }, this.lease.ask?.is_consent ? "Refuse" : "Decline"));
  }

  overlay() {
    if (!this.question) return !this.screen.hasAttribute("src") && h("p.over.notice", {}, this.tab ? "Waiting for the tab…" : "This lease has no tab yet.");
    const onsubmit = async (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      const { value, form } = /** @type {HTMLButtonElement} */ (event.submitter);
      const params = { accept: value === "ok", promptText: new FormData(form ?? undefined).get("text") ?? undefined };
      await this.control(true);
      await this.send("Page.handleJavaScriptDialog", params, this.session);
    };
    const { type, message, defaultPrompt } = this.question;
    return h("form.card.over", { onsubmit, role: "alertdialog", "aria-label": "The page asks" },
      h("p", {}, h("strong", {}, "The page says: "), message || "Leave this page?"),
      h("div.row", {}, type === "prompt" && h("input.grow", { name: "text", value: defaultPrompt, "aria-label": "Your answer" }),
        h("button.primary", { value: "ok" }, "OK"), type !== "alert" && h("button", { value: "cancel" }, "Cancel")));
  }

  draw() {
    const { lease, hasControl, stage } = this;
    stage.classList.toggle("controlled", hasControl);
    this.screen.hidden = !this.screen.hasAttribute("src");
    this.keyboard.disabled = !hasControl;
    show(/** @type {Node} */ (stage.lastChild), [this.overlay()]);
    const tabs = [...this.tabs.values()].map(({ targetId, title, url }) =>
      h("button", { "aria-pressed": String(targetId === this.tab), onclick: () => this.watch(targetId) }, title || url || "New tab"));
    show(byId("live"), [
      h("header.row", {},
        h("h2.grow", {}, lease.purpose ?? lease.session),
        h("button", { id: "control", onclick: () => this.control(!hasControl) }, hasControl ? "Give control back" : "Take control"),
        !isHelper() && h("button", { onclick: () => byId("live").close() }, "Close")),
      lease.ask && this.askView(),
      this.problem && h("p.notice", { role: "alert", "data-key": "problem" }, this.problem),
      h("nav.strip", { "aria-label": "Tabs" }, tabs),
      h("code.soft.address", {}, this.tabs.get(this.tab ?? "")?.url),
      stage,
      h("p.soft", {}, hasControl ? "You have control, and the agent's input waits. Shift+Esc moves the keyboard out of the tab." : "You are only watching."),
    ]);
  }
}

/** @type {LiveView | undefined} */
let current;

export const isLive = () => Boolean(current);

/**
 * @param {Lease} lease
 * @param {string} [tab]
 */
export function openLive(lease, tab) {
  byId("live").replaceChildren();
  current = new LiveView(lease, tab);
  current.draw();
  byId("live").returnValue = "";
  byId("live").showModal();
}

/** @param {Lease[]} leases */
export function updateLive(leases) {
  const lease = leases.find(({ id }) => id === current?.lease.id);
  if (lease) current?.change({ lease });
  void current?.retitle();
}

byId("live").addEventListener("close", () => {
  current?.socket.close();
  current = undefined;
});
document.addEventListener("visibilitychange", () => current?.film());
