// Filters and tags, as specified in docs/protocol-suggestions.md. Peer ids are strings.
import { createCipheriv } from "node:crypto";

import { concatBytes, deriveBytes } from "./bytes.mjs";

export const TAG_BYTES = 8;
export const SLICE_CAPACITY = 100;
const SLICE_BITS = 4096;
const PROBE_COUNT = 28;

const applyAes = (key, blocks) =>
  createCipheriv("aes-128-ecb", key, null).setAutoPadding(false).update(blocks);
const hashMmo = (key, blocks) => applyAes(key, blocks).map((byte, i) => byte ^ blocks[i]);

export const deriveSalt = (opening, ownerId) => deriveBytes(16, "cf1/salt", opening, ownerId);

export function computeProbes(salt, witnessKey, friendId) {
  const entry = hashMmo(salt, deriveBytes(64, "cf1/witness", witnessKey, friendId));
  return Array.from({ length: PROBE_COUNT }, (_, i) => entry.readUInt16LE(2 * i) % SLICE_BITS);
}

export const containsProbes = (slices, probes) =>
  slices.some((slice) => probes.every((bit) => slice[bit >> 3] & (1 << (bit & 7))));

/** Builds one slice from the probes of up to 100 friends, padded with dummy entries. */
export function buildSlice(entries, dummyKey) {
  const slice = Buffer.alloc(SLICE_BITS / 8);
  for (let index = 0; index < SLICE_CAPACITY; index++) {
    for (const bit of entries[index] ?? computeProbes(dummyKey, dummyKey, String(index))) {
      slice[bit >> 3] |= 1 << (bit & 7);
    }
  }
  return slice;
}

export function deriveListingSecrets(listingKey, requesterId) {
  const secret = applyAes(listingKey, deriveBytes(32, "cf1/asker", requesterId));
  return { opening: secret.subarray(0, 16), denyTag: secret.subarray(16, 24) };
}

export const computeTag = (subjectId, opening) =>
  hashMmo(deriveBytes(16, "cf1/subject", subjectId), opening).subarray(0, TAG_BYTES);

export const packTagSet = (tags) =>
  concatBytes(...tags.toSorted((a, b) => (a.readBigUInt64LE() < b.readBigUInt64LE() ? -1 : 1)));
