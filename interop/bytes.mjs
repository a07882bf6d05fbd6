// Byte encodings and the hash primitives of docs/protocol.md.
import { createHash } from "node:crypto";

export const EMPTY = Buffer.alloc(0);

/** Concatenates byte arrays and UTF-8 strings. */
export const concatBytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
export const encodeHex = (bytes) => Buffer.from(bytes).toString("hex");
export const encodeUint = (value, size) =>
  Buffer.from(value.toString(16).padStart(2 * size, "0"), "hex");
export const decodeBigUint = (bytes) => BigInt(`0x${encodeHex(bytes)}`);

export function splitBytes(bytes, size) {
  const count = Math.ceil(bytes.length / size);
  return Array.from({ length: count }, (_, i) => bytes.subarray(i * size, (i + 1) * size));
}

/** Appends ISO 7816-4 padding. `size` must exceed the length of `bytes`. */
export const addPadding = (bytes, size) =>
  concatBytes(bytes, [0x80], Buffer.alloc(size - bytes.length - 1));
export const removePadding = (padded) => padded.subarray(0, padded.lastIndexOf(0x80));
export const roundUp = (value, step) => Math.ceil(value / step) * step;

/** The specification's `H(label, parts)[:size]`. */
export const deriveBytes = (size, label, ...parts) =>
  createHash("blake2b512").update(concatBytes(label, "/", ...parts)).digest().subarray(0, size);
export const computeFingerprint = (bytes) => deriveBytes(8, "cf1/print", bytes);
