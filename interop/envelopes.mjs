// Keys and the envelope format, as specified in docs/protocol.md.
import { gcm } from "@noble/ciphers/aes.js";
import { ed25519, x25519 } from "@noble/curves/ed25519.js";

import {
  addPadding, concatBytes, deriveBytes, encodeUint, removePadding, roundUp,
} from "./bytes.mjs";

export const NO_PREKEY = 0;
export const NONCE_BYTES = 12;
export const ZERO_SEQUENCE = Buffer.alloc(18);
const PROTOCOL_VERSION = 2;
const HEADER_START = 13;
const BODY_START = 105;
const OVERHEAD_BYTES = 122;

/** `privateKey` is a libp2p Ed25519 key, whose first 32 raw bytes are the seed. */
export function deriveStaticKey(privateKey, remotePublicKey) {
  const { toMontgomery, toMontgomerySecret } = ed25519.utils;
  const secret = toMontgomerySecret(privateKey.raw.subarray(0, 32));
  const sharedSecret = x25519.getSharedSecret(secret, toMontgomery(remotePublicKey));
  return deriveBytes(32, "cf2/static", sharedSecret);
}

/** `firstSecret` is the chain's secret at index 1. */
export function derivePrekey(firstSecret, index) {
  let secret = firstSecret;
  for (let step = 1; step < index; step++) secret = deriveBytes(32, "cf2/prekey-chain", secret);
  const privateKey = deriveBytes(32, "cf2/prekey", secret);
  return { index, privateKey, publicKey: x25519.getPublicKey(privateKey) };
}

export const deriveFirstContactKey = (staticKey) => deriveBytes(32, "cf2/first-contact", staticKey);

export const deriveBodyKey = (staticKey, prekey, remotePrekey) =>
  deriveBytes(32, "cf2/body", staticKey, x25519.getSharedSecret(prekey.privateKey, remotePrekey));

export function buildSequence(runId, counter, localSecret) {
  const prefix = concatBytes(encodeUint(runId, 6), encodeUint(counter, 6));
  return concatBytes(prefix, deriveBytes(6, "cf2/sequence", localSecret, prefix));
}

const getPaddedSize = (size) => roundUp(size, Math.max(64, 2 ** Math.ceil(Math.log2(size)) / 16));

/** Seals `payload` as a single fragment. */
export function sealEnvelope(header, payload, { staticKey, bodyKey, senderId, nonce }) {
  const paddedSize = getPaddedSize(payload.length + OVERHEAD_BYTES) - OVERHEAD_BYTES + 1;
  const body = gcm(bodyKey, nonce).encrypt(addPadding(payload, paddedSize));
  const packedHeader = concatBytes(
    header.senderPrekey,
    encodeUint(header.senderPrekeyIndex, 2),
    encodeUint(header.receiverPrekeyIndex, 2),
    header.sequence,
    header.acknowledgedSequence,
    encodeUint(0, 2),
    encodeUint(1, 2),
  );
  const sealedHeader = gcm(staticKey, nonce, concatBytes(senderId, body)).encrypt(packedHeader);
  return concatBytes([PROTOCOL_VERSION], nonce, sealedHeader, body);
}

/** Throws unless all of `envelope` is authentic. */
export function openHeader(envelope, staticKey, senderId) {
  if (envelope[0] !== PROTOCOL_VERSION) throw new Error(`envelope has version ${envelope[0]}`);
  const associatedData = concatBytes(senderId, envelope.subarray(BODY_START));
  const cipher = gcm(staticKey, envelope.subarray(1, HEADER_START), associatedData);
  const packed = Buffer.from(cipher.decrypt(envelope.subarray(HEADER_START, BODY_START)));
  return {
    senderPrekey: packed.subarray(0, 32),
    senderPrekeyIndex: packed.readUInt16BE(32),
    receiverPrekeyIndex: packed.readUInt16BE(34),
    sequence: packed.subarray(36, 54),
    acknowledgedSequence: packed.subarray(54, 72),
    fragmentIndex: packed.readUInt16BE(72),
    fragmentCount: packed.readUInt16BE(74),
  };
}

export function openBody(envelope, bodyKey) {
  const cipher = gcm(bodyKey, envelope.subarray(1, HEADER_START));
  return removePadding(cipher.decrypt(envelope.subarray(BODY_START)));
}
