// node vectors.mjs: computes the test vectors, and compares them with docs/protocol-vectors.md.
import { generateKeyPairFromSeed } from "@libp2p/crypto/keys";
import { encode } from "@msgpack/msgpack";
import { multiaddr } from "@multiformats/multiaddr";
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { EMPTY, computeFingerprint, encodeHex } from "./bytes.mjs";
import { packVersions } from "./channel.mjs";
import {
  NO_PREKEY, ZERO_SEQUENCE,
  buildSequence, deriveBodyKey, deriveFirstContactKey, derivePrekey, deriveStaticKey, sealEnvelope,
} from "./envelopes.mjs";
import { computeProbes, computeTag, deriveListingSecrets, deriveSalt } from "./filters.mjs";
import { MessageTag } from "./friend.mjs";
import { encodeInvite } from "./invites.mjs";
import { encodeFrame } from "./link.mjs";
import { encodeAccountHello, getPeerId, issueCard, signAddressRecord } from "./records.mjs";
import { sealCard } from "./threshold-cards.mjs";

const EXPIRES = 1_900_000_000;
const REVISION = 1_800_000_000_000;
const ADDRESS = "/ip4/192.0.2.1/tcp/4001";
const repeatByte = (byte, count) => Buffer.alloc(count, byte);

const keys = await Promise.all(
  [1, 2, 3, 4].map((byte) => generateKeyPairFromSeed("Ed25519", repeatByte(byte, 32))),
);
const [keyA, , keyC] = keys;
const [A, B, C, D] = keys.map((key) => getPeerId(key.publicKey.raw));
const mailbox = `/dns/mailbox.example/tcp/4001/p2p/${D}`;
const [witnessKey, listingKey] = [repeatByte(0x11, 16), repeatByte(0x22, 16)];

function computeEnvelopeVectors() {
  const staticKey = deriveStaticKey(keyA, keyC.publicKey.raw);
  const prekeyA = derivePrekey(repeatByte(0x44, 32), 1);
  const prekeyC = derivePrekey(repeatByte(0x55, 32), 3);
  const firstContactKey = deriveFirstContactKey(staticKey);
  const bodyKey = deriveBodyKey(staticKey, prekeyA, prekeyC.publicKey);
  const sequence = buildSequence(REVISION, 1, repeatByte(0x77, 16));
  const entry = [[MessageTag.Subscription, 1024, true], 7, []];
  const payload = encode([true, packVersions(new Map([[1, 9]])), [entry]]);
  const sealPayload = (receiverPrekeyIndex, acknowledgedSequence, key) => {
    const header = {
      senderPrekey: prekeyA.publicKey,
      senderPrekeyIndex: 1,
      receiverPrekeyIndex,
      sequence,
      acknowledgedSequence,
    };
    const nonce = repeatByte(0x66, 12);
    return sealEnvelope(header, payload, { staticKey, bodyKey: key, senderId: A, nonce });
  };
  const envelope = sealPayload(3, repeatByte(0x88, 18), bodyKey);
  return {
    "static-key": staticKey,
    "prekey-A": prekeyA.publicKey,
    "prekey-C": prekeyC.publicKey,
    "first-contact-key": firstContactKey,
    "body-key": bodyKey,
    sequence,
    payload,
    "first-envelope": sealPayload(NO_PREKEY, ZERO_SEQUENCE, firstContactKey),
    envelope,
    "frame-prefix": encodeFrame(envelope).subarray(0, -envelope.length),
  };
}

async function computeFriendshipVectors() {
  const account = "@carol:example.org";
  const accountCard = await issueCard(keyC, "Carol", EXPIRES, account, "mxc://example.org/c");
  return {
    invite: encodeInvite({
      publicKey: keyC.publicKey.raw,
      token: repeatByte(0x99, 12),
      expires: EXPIRES,
      addresses: [multiaddr(ADDRESS)],
      mailboxes: [multiaddr(mailbox)],
      name: "Carol",
      offerIndex: 0,
    }),
    "card-signature": (await issueCard(keyC, "Carol", EXPIRES))[3],
    "account-card-signature": accountCard[3],
    "address-signature": (await signAddressRecord(keyC, REVISION, [ADDRESS], [mailbox]))[2],
    "account-hello": await encodeAccountHello(keyC, REVISION, account, "@ann:example.org"),
  };
}

async function computeSuggestionVectors() {
  const salt = deriveSalt(repeatByte(0x33, 16), A);
  const { opening, denyTag } = deriveListingSecrets(listingKey, A);
  const tag = computeTag(C, opening);
  const entry = [opening, await issueCard(keyC, "Carol", EXPIRES), EMPTY];
  const [sealedByB, sealedByD] = [B, D].map((id) => sealCard(entry, tag, 2, listingKey, A, id));
  return {
    salt,
    probes: computeProbes(salt, witnessKey, C).slice(0, 6).join(","),
    opening,
    tag,
    "deny-tag": denyTag,
    "tag-set-fingerprint": computeFingerprint(tag),
    "share-B": sealedByB[2],
    "share-D": sealedByD[2],
    "sealed-card": sealedByB[3],
  };
}

/** A vector is a name and a value, which may continue on indented lines. */
function readExpectedVectors() {
  const page = readFileSync(new URL("../docs/protocol-vectors.md", import.meta.url), "utf8");
  const blocks = page.split("```").filter((_, index) => index % 2);
  const lines = blocks.join("").replace(/\n +/g, "").split("\n").filter(Boolean);
  return Object.fromEntries(lines.map((line) => line.split(/ +/)));
}

const vectors = {
  A, B, C, D,
  ...computeEnvelopeVectors(),
  ...(await computeFriendshipVectors()),
  ...(await computeSuggestionVectors()),
};
for (const [name, value] of Object.entries(vectors)) {
  if (typeof value !== "string") vectors[name] = encodeHex(value);
}
assert.deepEqual(vectors, readExpectedVectors());
console.log(`${Object.keys(vectors).length} vectors agree`);
