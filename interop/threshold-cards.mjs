// Threshold cards, as specified in docs/protocol-suggestions.md.
import { decode, encode } from "@msgpack/msgpack";
import { aessiv } from "@noble/ciphers/aes.js";
import { Field } from "@noble/curves/abstract/modular.js";

import {
  addPadding, concatBytes, decodeBigUint, deriveBytes, encodeUint, removePadding, roundUp,
} from "./bytes.mjs";

const field = Field(2n ** 127n - 1n);
const ELEMENT_BYTES = 16;
const PADDING_BYTES = 512;

const deriveElement = (label, seed, suffix) =>
  field.create(decodeBigUint(deriveBytes(32, label, seed, suffix)));
const encodeElement = (element) => encodeUint(element, ELEMENT_BYTES);
const createCipher = (secret) => aessiv(deriveBytes(32, "cf2/card-key", encodeElement(secret)));

export function sealCard(entry, tag, threshold, listingKey, requesterId, introducerId) {
  const seed = deriveBytes(32, "cf2/card-seed", listingKey, [threshold], requesterId);
  const coefficients = Array.from({ length: threshold }, (_, degree) =>
    deriveElement("cf2/coefficient", seed, [degree]),
  );
  const x = deriveElement("cf2/share-point", seed, introducerId) || 1n;
  const y = coefficients.reduceRight((sum, each) => field.add(field.mul(sum, x), each));
  const plaintext = encode(entry);
  const padded = addPadding(plaintext, roundUp(plaintext.length + 1, PADDING_BYTES));
  const share = concatBytes(encodeElement(x), encodeElement(y));
  return [tag, threshold, share, createCipher(coefficients[0]).encrypt(padded)];
}

function interpolateSecret(shares) {
  const points = shares.map((share) => ({
    x: decodeBigUint(share.subarray(0, ELEMENT_BYTES)),
    y: decodeBigUint(share.subarray(ELEMENT_BYTES)),
  }));
  let secret = 0n;
  for (const point of points) {
    let term = point.y;
    for (const { x } of points.filter((other) => other !== point)) {
      term = field.mul(term, field.div(x, field.sub(x, point.x)));
    }
    secret = field.add(secret, term);
  }
  return secret;
}

/** Opens sealed cards of one tag from different friends. Returns null if they are too few. */
export function openCard(sealedCards) {
  const [, threshold, , ciphertext] = sealedCards[0];
  if (sealedCards.length < threshold) return null;
  const secret = interpolateSecret(sealedCards.slice(0, threshold).map(([, , share]) => share));
  return decode(removePadding(createCipher(secret).decrypt(ciphertext)));
}
