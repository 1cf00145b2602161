// Runs in an empty page of tabmux's own at a site's origin. It reads or writes that origin's localStorage and IndexedDB.
//
// The data has the form of an origin in Playwright's storage state. An encoded value is a JSON primitive, a list that
// starts with its kind, or an object with one tag. The tags `blob`, `key` and `boxed` are tabmux's own.

/**
 * @typedef {{ name: string, keyPath?: string, keyPathArray?: string[], multiEntry: boolean, unique: boolean }} SavedIndex
 * @typedef {{ key?: any, keyEncoded?: any, value?: any, valueEncoded?: any }} SavedRecord
 * @typedef {{ name: string, keyPath?: string, keyPathArray?: string[], autoIncrement: boolean, indexes: SavedIndex[],
 *   records: SavedRecord[] }} SavedStore
 * @typedef {{ name: string, version: number, stores: SavedStore[] }} SavedDatabase
 * @typedef {{ origin: string, localStorage: { name: string, value: string }[], indexedDB: SavedDatabase[],
 *   leftOut: string[] }} SavedOrigin
 */

/** @type {Record<string, any>} */
const VIEW_KINDS = {
  i8: Int8Array,
  ui8: Uint8Array,
  ui8c: Uint8ClampedArray,
  i16: Int16Array,
  ui16: Uint16Array,
  i32: Int32Array,
  ui32: Uint32Array,
  f16: globalThis.Float16Array,
  f32: Float32Array,
  f64: Float64Array,
  bi64: BigInt64Array,
  bui64: BigUint64Array,
  dv: DataView,
};

/** @type {Record<string, unknown>} */
const SPECIAL_VALUES = { undefined, null: null, NaN, Infinity, "-Infinity": -Infinity, "-0": -0 };

/** How many records are read at once. A database that is too large is given up after a batch. */
const BATCH_SIZE = 200;

/** A blob that is larger is not even read. No database may be as large. */
const LARGEST_BLOB = 32 << 20;

/** A value that no script can take out of its browser. */
class NotPortable extends Error {}

/**
 * Gives the origin's storage as JSON.
 * @param {string} origin
 * @param {number} limit how many bytes of JSON one database may come to
 * @param {number} totalLimit the same for all of them. The largest are left out.
 */
// oxlint-disable-next-line no-unused-vars -- tabmux appends the call.
async function readStorage(origin, limit, totalLimit) {
  /** @type {SavedOrigin} */
  const saved = { origin, localStorage: [], indexedDB: [], leftOut: [] };
  // A site that has asked for HTTPS alone has no storage at its plain address.
  if (location.origin !== origin) return JSON.stringify(saved);
  for (let index = 0; index < localStorage.length; index++) {
    const name = String(Storage.prototype.key.call(localStorage, index));
    saved.localStorage.push({ name, value: String(Storage.prototype.getItem.call(localStorage, name)) });
  }
  /** @type {{ database: SavedDatabase, bytes: number }[]} */
  const kept = [];
  for (const { name = "" } of await indexedDB.databases()) {
    try {
      const room = { bytes: limit };
      kept.push({ database: await readDatabase(name, room, saved.leftOut), bytes: limit - room.bytes });
    } catch (error) {
      const why = error instanceof RangeError ? `is over ${limit >> 20} MB` : `could not be read (${Object(error).name})`;
      saved.leftOut.push(`the database ${JSON.stringify(name)} ${why}`);
    }
    kept.sort((a, b) => a.bytes - b.bytes);
    if (kept.reduce((sum, { bytes }) => sum + bytes, 0) > totalLimit) {
      const largest = JSON.stringify(kept.pop()?.database.name);
      saved.leftOut.push(`the database ${largest}, since it is past the ${totalLimit >> 20} MB that are copied at once`);
    }
  }
  saved.indexedDB = kept.map(({ database }) => database);
  return JSON.stringify(saved);
}

/**
 * @param {string} name
 * @param {{ bytes: number }} room is made smaller by what is read
 * @param {string[]} leftOut
 * @returns {Promise<SavedDatabase>}
 */
async function readDatabase(name, room, leftOut) {
  /** @type {IDBDatabase} */
  const database = await resultOf(indexedDB.open(name));
  try {
    const stores = [];
    for (const storeName of database.objectStoreNames) {
      const schema = describeStore(database.transaction(storeName).objectStore(storeName));
      const { records, skipped } = await readRecords(database, storeName, room);
      stores.push({ ...schema, records });
      if (skipped) leftOut.push(`${skipped} of the records in the database ${JSON.stringify(name)} hold what cannot leave a browser, such as a key that is not extractable`);
    }
    return { name, version: database.version, stores };
  } finally {
    database.close();
  }
}

/** @param {IDBObjectStore} store */
function describeStore(store) {
  const indexes = [];
  for (const name of store.indexNames) {
    const { keyPath, multiEntry, unique } = store.index(name);
    indexes.push({ name, multiEntry, unique, ...describeKeyPath(keyPath) });
  }
  return { name: store.name, autoIncrement: store.autoIncrement, indexes, ...describeKeyPath(store.keyPath) };
}

/** @param {string | string[] | null} keyPath */
function describeKeyPath(keyPath) {
  if (Array.isArray(keyPath)) return { keyPathArray: keyPath };
  return keyPath === null ? {} : { keyPath };
}

/**
 * Throws a RangeError once there is no room left.
 * @param {IDBDatabase} database
 * @param {string} storeName
 * @param {{ bytes: number }} room
 */
async function readRecords(database, storeName, room) {
  /** @type {SavedRecord[]} */
  const records = [];
  let skipped = 0;
  let range = null;
  for (;;) {
    // Encoding waits for blobs, and a transaction ends at the first wait. So each batch has its own.
    const store = database.transaction(storeName).objectStore(storeName);
    const requests = [store.getAllKeys(range, BATCH_SIZE), store.getAll(range, BATCH_SIZE)];
    /** @type {any[][]} */
    const [keys, values] = await Promise.all(requests.map(resultOf));
    for (const [index, value] of values.entries()) {
      try {
        /** @type {SavedRecord} */
        const record = { valueEncoded: await encodeValue(value, new Map()) };
        if (store.keyPath === null) record.keyEncoded = await encodeValue(keys[index], new Map());
        room.bytes -= JSON.stringify(record).length;
        records.push(record);
      } catch (error) {
        if (!(error instanceof NotPortable)) throw error;
        skipped++;
      }
      if (room.bytes < 0) throw new RangeError();
    }
    if (keys.length < BATCH_SIZE) return { records, skipped };
    range = IDBKeyRange.lowerBound(keys.at(-1), true);
  }
}

/**
 * @param {any} value
 * @param {Map<object, number>} seen the number of each container so far, from 1
 * @returns {Promise<any>}
 */
async function encodeValue(value, seen) {
  for (const [name, special] of Object.entries(SPECIAL_VALUES)) {
    if (Object.is(value, special)) return { v: name };
  }
  if (typeof value === "bigint") return { bi: String(value) };
  if (typeof value !== "object") return value;
  if (seen.has(value)) return { ref: seen.get(value) };
  const container = containerOf(value);
  if (!container) return encodeLeaf(value);
  seen.set(value, seen.size + 1);
  const encoded = [container.kind];
  for (const part of container.parts) encoded.push(await encodeValue(part, seen));
  return encoded;
}

/** @param {any} value */
function containerOf(value) {
  if (Array.isArray(value)) return { kind: "a", parts: value };
  if (value instanceof Set) return { kind: "s", parts: [...value] };
  if (value instanceof Map) return { kind: "m", parts: [...value].flat() };
  if (Object.getPrototypeOf(value) === Object.prototype) return { kind: "o", parts: Object.entries(value).flat() };
  return undefined;
}

/**
 * @param {any} value
 * @returns {Promise<any>}
 */
async function encodeLeaf(value) {
  if (value instanceof Date) return { d: value.toJSON() ?? "invalid" };
  if (value instanceof RegExp) return { r: { p: value.source, f: value.flags } };
  if (value instanceof Error) return { e: { n: value.name, m: value.message, s: value.stack } };
  if (value instanceof ArrayBuffer) return { ab: { b: toBase64(new Uint8Array(value)) } };
  if (ArrayBuffer.isView(value)) {
    const kind = Object.keys(VIEW_KINDS).find((name) => VIEW_KINDS[name] === value.constructor);
    return { ta: { k: kind, b: toBase64(new Uint8Array(value.buffer, value.byteOffset, value.byteLength)) } };
  }
  if (value instanceof Blob) {
    if (value.size > LARGEST_BLOB) throw new RangeError();
    const { type, name, lastModified } = Object(value);
    return { blob: { type, name, lastModified, b: toBase64(new Uint8Array(await value.arrayBuffer())) } };
  }
  if ([Boolean, Number, String, BigInt].includes(value.constructor)) return { boxed: await encodeValue(value.valueOf(), new Map()) };
  // Only a secure page has the class.
  if (value.constructor?.name === "CryptoKey" && value.extractable) {
    const jwk = await crypto.subtle.exportKey("jwk", value);
    return { key: { jwk, usages: value.usages, algorithm: await encodeValue(value.algorithm, new Map()) } };
  }
  throw new NotPortable();
}

/**
 * Adds this to what the origin has. Gives, as JSON, the origin with no data and with what could not be written.
 * @param {string} json
 */
// oxlint-disable-next-line no-unused-vars -- tabmux appends the call.
async function writeStorage(json) {
  /** @type {SavedOrigin} */
  const saved = JSON.parse(json);
  /** @type {string[]} */
  const leftOut = [];
  const outcome = () => JSON.stringify({ origin: saved.origin, leftOut });
  if (location.origin !== saved.origin) {
    leftOut.push("Chrome opens no page at this origin");
    return outcome();
  }
  try {
    for (const { name, value } of saved.localStorage) Storage.prototype.setItem.call(localStorage, name, value);
  } catch (error) {
    leftOut.push(`Chrome did not take all of its localStorage (${Object(error).name})`);
  }
  for (const database of saved.indexedDB) {
    try {
      await writeDatabase(database);
    } catch (error) {
      // The message could quote a value.
      leftOut.push(`Chrome did not take the database ${JSON.stringify(database.name)} (${Object(error).name})`);
    }
  }
  return outcome();
}

/** @param {SavedDatabase} saved */
async function writeDatabase(saved) {
  const rows = [];
  for (const store of saved.stores) {
    for (const record of store.records) {
      const value = "valueEncoded" in record ? await decodeValue(record.valueEncoded, []) : record.value;
      const key = "keyEncoded" in record ? await decodeValue(record.keyEncoded, []) : record.key;
      rows.push({ storeName: store.name, value, key });
    }
  }
  const opening = indexedDB.open(saved.name, saved.version);
  opening.addEventListener("upgradeneeded", () => createStores(opening.result, saved.stores));
  /** @type {IDBDatabase} */
  const database = await resultOf(opening);
  try {
    if (rows.length === 0) return;
    const transaction = database.transaction(saved.stores.map((store) => store.name), "readwrite");
    for (const { storeName, value, key } of rows) transaction.objectStore(storeName).put(value, key);
    await new Promise((resolve, reject) => {
      transaction.addEventListener("complete", resolve);
      transaction.addEventListener("abort", () => reject(transaction.error));
    });
  } finally {
    database.close();
  }
}

/**
 * @param {IDBDatabase} database
 * @param {SavedStore[]} stores
 */
function createStores(database, stores) {
  for (const { name, autoIncrement, keyPath, keyPathArray, indexes } of stores) {
    // The database is of an older version, whose store may have other indexes.
    if (database.objectStoreNames.contains(name)) database.deleteObjectStore(name);
    const store = database.createObjectStore(name, { autoIncrement, keyPath: keyPathArray ?? keyPath });
    for (const index of indexes) store.createIndex(index.name, index.keyPathArray ?? index.keyPath ?? "", index);
  }
}

/**
 * @param {any} encoded
 * @param {unknown[]} seen the containers so far, in order
 * @returns {Promise<any>}
 */
async function decodeValue(encoded, seen) {
  if (typeof encoded !== "object" || encoded === null) return encoded;
  if (Array.isArray(encoded)) return decodeContainer(encoded[0], encoded.slice(1), seen);
  // Earlier releases of Playwright write arrays and objects in these two forms.
  if ("a" in encoded) return decodeContainer("a", encoded.a, seen);
  if ("o" in encoded) return decodeContainer("o", encoded.o.flatMap((/** @type {any} */ { k, v }) => [k, v]), seen);
  if ("ref" in encoded) return seen[encoded.ref - 1];
  if ("v" in encoded) return SPECIAL_VALUES[encoded.v];
  if ("bi" in encoded) return BigInt(encoded.bi);
  if ("d" in encoded) return new Date(encoded.d ?? NaN);
  if ("r" in encoded) return new RegExp(encoded.r.p, encoded.r.f);
  if ("e" in encoded) return Object.assign(new Error(encoded.e.m), { name: encoded.e.n, stack: encoded.e.s });
  if ("ab" in encoded) return fromBase64(encoded.ab.b).buffer;
  if ("ta" in encoded) return new VIEW_KINDS[encoded.ta.k](fromBase64(encoded.ta.b).buffer);
  if ("boxed" in encoded) return Object(await decodeValue(encoded.boxed, []));
  if ("blob" in encoded) {
    const { b, name, ...options } = encoded.blob;
    return name === undefined ? new Blob([fromBase64(b)], options) : new File([fromBase64(b)], name, options);
  }
  if ("key" in encoded) {
    const { jwk, algorithm, usages } = encoded.key;
    return crypto.subtle.importKey("jwk", jwk, await decodeValue(algorithm, []), true, usages);
  }
  throw new TypeError("unknown tag");
}

/**
 * @param {string} kind
 * @param {unknown[]} encodedParts
 * @param {unknown[]} seen
 */
async function decodeContainer(kind, encodedParts, seen) {
  /** @type {any} */
  const container = { a: [], s: new Set(), m: new Map(), o: {} }[kind];
  if (!container) throw new TypeError("unknown kind");
  seen.push(container);
  const parts = [];
  for (const part of encodedParts) parts.push(await decodeValue(part, seen));
  const step = kind === "a" || kind === "s" ? 1 : 2;
  for (let index = 0; index < parts.length; index += step) {
    if (kind === "a") container.push(parts[index]);
    else if (kind === "s") container.add(parts[index]);
    else if (kind === "m") container.set(parts[index], parts[index + 1]);
    // An assignment would take the key `__proto__` for the prototype.
    else Object.defineProperty(container, parts[index], { value: parts[index + 1], enumerable: true, writable: true, configurable: true });
  }
  return container;
}

/**
 * @param {IDBRequest} request
 * @returns {Promise<any>}
 */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.addEventListener("success", () => resolve(request.result));
    request.addEventListener("error", () => reject(request.error));
    request.addEventListener("blocked", () => reject(new DOMException("", "a page has an older version open")));
  });
}

/** @param {Uint8Array} bytes */
function toBase64(bytes) {
  let text = "";
  for (let start = 0; start < bytes.length; start += 8192) text += String.fromCharCode(...bytes.subarray(start, start + 8192));
  return btoa(text);
}

/** @param {string} base64 */
function fromBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}
