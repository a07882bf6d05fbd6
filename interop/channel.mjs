// Topics and acknowledgements on one link, as specified in docs/protocol.md.
// It accepts deltas and sends only snapshots.
import { decode, encode } from "@msgpack/msgpack";
import { randomBytes } from "node:crypto";

import { computeFingerprint, concatBytes, encodeUint, splitBytes } from "./bytes.mjs";
import {
  NONCE_BYTES, NO_PREKEY, ZERO_SEQUENCE,
  deriveBodyKey, deriveFirstContactKey, deriveStaticKey, openBody, openHeader, sealEnvelope,
} from "./envelopes.mjs";
import { getPeerId } from "./records.mjs";

const HELD_VERSION_BYTES = 5;

export const packVersions = (versions) =>
  concatBytes(...versions.entries().map(([topic, version]) => [topic, ...encodeUint(version, 4)]));

function unpackVersions(packed) {
  const records = splitBytes(Buffer.from(packed), HELD_VERSION_BYTES);
  return new Map(records.map((record) => [record[0], record.readUInt32BE(1)]));
}

export class Channel {
  #localPeer;
  #link;
  #remoteId;
  #staticKey;
  #acceptedHeader = null;
  #fragments = { sequence: ZERO_SEQUENCE, parts: new Map() };
  #heldVersions = new Map();
  /** By topic: the last version sent, and the sequence number of its envelope. */
  #sentTopics = new Map();

  constructor(localPeer, remotePublicKey, link) {
    this.#localPeer = localPeer;
    this.#link = link;
    this.#remoteId = getPeerId(remotePublicKey);
    this.#staticKey = deriveStaticKey(localPeer.privateKey, remotePublicKey);
  }

  /** Sends the `topics` that have changed, the `transient` messages and an acknowledgement. */
  sendMessages(topics, transient) {
    const sequence = this.#localPeer.takeSequence();
    const entries = [];
    for (const message of topics.toSorted((a, b) => a[0] - b[0])) {
      const version = computeFingerprint(encode(message)).readUInt32BE();
      if (this.#sentTopics.get(message[0])?.version === version) continue;
      this.#sentTopics.set(message[0], { version, sequence });
      entries.push([message, version, []]);
    }
    const needsAck = entries.length > 0;
    entries.push(...transient.map((message) => [message, null, []]));
    const payload = encode([needsAck, packVersions(this.#heldVersions), entries]);
    this.#link.sendEnvelope(this.#sealPayload(payload, sequence));
  }

  /** Passes each new message to `applyMessage`. Returns whether an envelope is due in reply. */
  async receiveEnvelope(envelope, applyMessage) {
    const header = openHeader(envelope, this.#staticKey, this.#remoteId);
    if (header.sequence.compare(this.#acceptedHeader?.sequence ?? ZERO_SEQUENCE) <= 0) return false;
    const bodyKey = this.#deriveKey(header.receiverPrekeyIndex, header.senderPrekey);
    const payload = this.#addFragment(header, openBody(envelope, bodyKey));
    if (!payload) return false;
    const [needsAck, remoteVersions, entries] = decode(payload);
    for (const [message, version, bases] of entries) {
      const held = this.#heldVersions.get(message[0]);
      const hasBase = bases.length === 0 || bases.includes(held);
      if (version !== null && (version === held || !hasBase)) continue;
      await applyMessage(message);
      if (version !== null) this.#heldVersions.set(message[0], version);
    }
    // Set last: an envelope that is sealed meanwhile must not acknowledge unapplied entries.
    this.#acceptedHeader = header;
    if (remoteVersions === null) return needsAck;
    return this.#forgetLostTopics(header, unpackVersions(remoteVersions)) || needsAck;
  }

  /** Returns whether the remote peer lacks a version that it should have received. */
  #forgetLostTopics({ acknowledgedSequence }, remoteVersions) {
    const topicCount = this.#sentTopics.size;
    for (const [topic, { version, sequence }] of this.#sentTopics) {
      const isCovered = sequence.compare(acknowledgedSequence) <= 0;
      if (isCovered && remoteVersions.get(topic) !== version) this.#sentTopics.delete(topic);
    }
    return this.#sentTopics.size < topicCount;
  }

  /** Returns the payload once every fragment has arrived, and otherwise null. */
  #addFragment({ sequence, fragmentIndex, fragmentCount }, fragment) {
    if (!sequence.equals(this.#fragments.sequence)) {
      this.#fragments = { sequence, parts: new Map() };
    }
    const parts = this.#fragments.parts.set(fragmentIndex, fragment);
    if (parts.size < fragmentCount) return null;
    return concatBytes(...Array.from({ length: fragmentCount }, (_, index) => parts.get(index)));
  }

  /** This client never rotates its prekey, so any index other than 0 selects the only one. */
  #deriveKey(receiverPrekeyIndex, remotePrekey) {
    if (receiverPrekeyIndex === NO_PREKEY) return deriveFirstContactKey(this.#staticKey);
    return deriveBodyKey(this.#staticKey, this.#localPeer.prekey, remotePrekey);
  }

  #sealPayload(payload, sequence) {
    const { id, prekey } = this.#localPeer;
    const header = {
      senderPrekey: prekey.publicKey,
      senderPrekeyIndex: prekey.index,
      receiverPrekeyIndex: this.#acceptedHeader?.senderPrekeyIndex ?? NO_PREKEY,
      sequence,
      acknowledgedSequence: this.#acceptedHeader?.sequence ?? ZERO_SEQUENCE,
    };
    return sealEnvelope(header, payload, {
      staticKey: this.#staticKey,
      bodyKey: this.#deriveKey(header.receiverPrekeyIndex, this.#acceptedHeader?.senderPrekey),
      senderId: id,
      nonce: randomBytes(NONCE_BYTES),
    });
  }
}
