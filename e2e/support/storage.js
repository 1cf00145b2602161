// Storage with every kind of value in it, and a way to see that all of it has arrived. Both run in a page.

/** @param {string} mark is in every store, to tell one site's data from another's */
export async function fillStorage(mark) {
  localStorage.setItem("token", mark);
  localStorage.setItem("ü€", `${"x".repeat(500)}€`);
  localStorage.setItem("lone", "\ud800z");
  localStorage.setItem("getItem", "");
  /** @type {any} */
  const cycle = { name: "cycle" };
  cycle.self = cycle;
  const buffer = new Uint8Array([1, 2, 3, 250]).buffer;
  const values = [
    mark, "€\udc00", -0, NaN, -1.5, 7, true, null, undefined, -(2n ** 70n), 2n ** 200n, new Date(1e12), /a\/b/gi,
    [1, ["a"], { deep: { date: new Date(5), bytes: new Uint8Array([0, 255]) } }], cycle, [cycle, cycle], JSON.parse('{"__proto__": 1, "5": 2}'),
    buffer, new Float32Array([0.5]), new DataView(buffer, 1, 2), [new Uint16Array(buffer, 2, 1), buffer],
    new Map([["k", { a: 1 }]]), new Set([1, [2]]),
    // Both browsers keep so large a value in a file of its own.
    Array.from({ length: 250_000 }, (_, index) => Math.imul(index, 2654435761).toString(36)).join(),
  ];
  const opening = indexedDB.open("app", 3);
  opening.onupgradeneeded = () => {
    const plain = opening.result.createObjectStore("plain");
    values.forEach((value, index) => plain.put(value, index));
    for (const key of ["kü€😀", new Date(5), [1, ["a"], [[[[]]]]], new Uint8Array([0, 200]), -1.5]) plain.put(mark, key);
    const users = opening.result.createObjectStore("users", { keyPath: "id", autoIncrement: true });
    users.createIndex("tags", "tags", { multiEntry: true });
    users.createIndex("full", ["first", "last"], { unique: true });
    for (let index = 0; index < 450; index++) users.put({ first: mark, last: index, tags: ["a", "b"] });
  };
  await new Promise((done) => (opening.onsuccess = done));
  opening.result.close();
}

/** Gives all of the origin's storage as text that shows each value's type. */
export async function dumpStorage() {
  /** @type {(value: any, above?: unknown[]) => Promise<string>} */
  const show = async (value, above = []) => {
    if (typeof value === "string") return value.length > 1000 ? `${value.length} ${value.slice(-50)}` : JSON.stringify(value);
    if (value === null || typeof value !== "object") return `${typeof value} ${Object.is(value, -0) ? "-0" : value}`;
    if (above.includes(value)) return "cycle";
    let parts = Object.entries(value);
    if (value instanceof Map || value instanceof Set) parts = [...value.entries()];
    else if (value instanceof Date) parts = [["time", value.getTime()]];
    else if (value instanceof RegExp || value instanceof Error) parts = [["text", String(value)]];
    else if (value instanceof ArrayBuffer) parts = [["bytes", new Uint8Array(value).join()]];
    else if (value instanceof DataView) parts = [["bytes", new Uint8Array(value.buffer, value.byteOffset, value.byteLength).join()]];
    else if (value instanceof Blob) parts = [[value.type, [Object(value).name, await value.text()]]];
    else if (value.constructor.name === "CryptoKey") parts = [["raw", await crypto.subtle.exportKey("raw", value)]];
    return `${value.constructor.name}(${await Promise.all(parts.flat().map((part) => show(part, [...above, value])))})`;
  };
  /** @type {(request: IDBRequest) => Promise<any>} */
  const result = (request) => new Promise((done) => (request.onsuccess = () => done(request.result)));
  const { key, getItem } = Storage.prototype;
  const names = Array.from({ length: localStorage.length }, (_, index) => String(key.call(localStorage, index))).toSorted();
  const lines = names.map((name) => JSON.stringify([name, getItem.call(localStorage, name)]));
  for (const { name = "" } of await indexedDB.databases()) {
    const database = await result(indexedDB.open(name));
    for (const storeName of database.objectStoreNames) {
      const store = database.transaction(storeName).objectStore(storeName);
      const indexes = [...store.indexNames].map((it) => store.index(it)).map((it) => [it.name, it.keyPath, it.unique, it.multiEntry]);
      lines.push(JSON.stringify([name, database.version, storeName, store.keyPath, store.autoIncrement, indexes]));
      const [keys, values] = await Promise.all([result(store.getAllKeys()), result(store.getAll())]);
      for (const [index, value] of values.entries()) lines.push(`${await show(keys[index])} = ${await show(value)}`);
    }
    database.close();
  }
  return lines;
}
