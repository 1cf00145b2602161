// A page whose screenshot is far larger than any pipe's buffer.

import assert from "node:assert/strict";

/** Fills the page with pixels that do not compress. */
export const DRAW_NOISE = `{
  const canvas = document.body.appendChild(Object.assign(document.createElement("canvas"), { width: 300, height: 300 }));
  const pixels = new ImageData(300, 300);
  for (let index = 0; index < pixels.data.length; index++) pixels.data[index] = index % 4 === 3 ? 255 : Math.random() * 256;
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}`;

/** @param {Uint8Array} picture */
export function assertShowsNoise(picture) {
  assert.equal(Buffer.from(picture).toString("latin1", 1, 4), "PNG");
  assert.ok(picture.length > 200_000, `the picture has only ${picture.length} bytes`);
}
