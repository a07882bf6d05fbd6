// One friendship: the topics published to the friend, and the handlers of the friend's messages.
import { encode } from "@msgpack/msgpack";

import {
  EMPTY, computeFingerprint, concatBytes, deriveBytes, encodeHex, encodeUint, splitBytes,
} from "./bytes.mjs";
import { Channel } from "./channel.mjs";
import { TAG_BYTES, packTagSet } from "./filters.mjs";
import { getPeerId, verifyCard } from "./records.mjs";
import { sealCard } from "./threshold-cards.mjs";

export const MessageTag = {
  FriendshipUpdate: 1, GrantUpdate: 4, AddressUpdate: 5, CardUpdate: 6,
  Subscription: 20, FilterUpdate: 21, DigestUpdate: 22, CardRequest: 27, CardResponse: 28,
  Ping: 70, Pong: 71,
};
const MESSAGE_NAMES = new Map(Object.entries(MessageTag).map(([name, tag]) => [tag, name]));
const DIGEST_WIDTH = 10_000;
const MAX_REQUESTED_CARDS = 256;

const splitTags = (packed) => splitBytes(packed, TAG_BYTES).map(encodeHex);

export class Friend {
  grant = {};
  card = null;
  filter = null;
  /** The tags that the friend lists, in hex. */
  digest = new Set();
  /** The card entries and the sealed cards that the friend has sent. */
  cardEntries = [];
  sealedCards = [];
  /** The number of topic values received. */
  updateCount = 0;
  #localPeer;
  #link;
  #channel;
  #inviteToken;
  #receiveLoop;
  #remoteOffer = Promise.withResolvers();
  #subscription = null;
  #sentCardRequest = { serial: 0, tags: EMPTY, isAnswered: true };
  #requestedTags = new Set();
  #receivedCardRequest = null;
  #ping = { serial: 0 };
  #pendingPongs = [];

  constructor(localPeer, invite, link) {
    this.id = getPeerId(invite.publicKey);
    this.#localPeer = localPeer;
    this.#link = link;
    this.#channel = new Channel(localPeer, invite.publicKey, link);
    this.#inviteToken = invite.token;
    this.#receiveLoop = this.#receiveEnvelopes();
  }

  /** Offers friendship with the invite token, and waits for the inviter's offer. */
  async redeemInvite() {
    this.#sendUpdates([]);
    await this.#waitWhileOpen(this.#remoteOffer.promise);
  }

  /** Sends what is due to the friend, and waits until the friend has done the same. */
  async synchronize() {
    this.#ping = { serial: this.#ping.serial + 1, ...Promise.withResolvers() };
    this.#sendUpdates([[MessageTag.Ping, this.#ping.serial]]);
    await this.#waitWhileOpen(this.#ping.promise);
  }

  async closeLink() {
    await this.#link.halfClose();
    await this.#receiveLoop;
  }

  async #waitWhileOpen(promise) {
    const closed = this.#receiveLoop.then(() => {
      throw new Error(`link to ${this.id} closed before the reply`);
    });
    await Promise.race([promise, closed]);
  }

  async #receiveEnvelopes() {
    for await (const envelope of this.#link.readEnvelopes()) {
      const isReplyDue = await this.#channel.receiveEnvelope(envelope, async (message) => {
        const [tag, ...fields] = message;
        if (tag < MessageTag.Ping) this.updateCount++;
        // Unimplemented topics are acknowledged and ignored, so that they are not retransmitted.
        await this[`handle${MESSAGE_NAMES.get(tag)}`]?.(...fields);
      });
      if (isReplyDue || this.#pendingPongs.length) this.#sendUpdates(this.#pendingPongs.splice(0));
    }
  }

  #sendUpdates(transient) {
    const { runId, addressRecord, card } = this.#localPeer;
    const topics = [
      [MessageTag.FriendshipUpdate, runId, 0, null, this.#inviteToken, []],
      this.#buildGrantUpdate(),
      [MessageTag.AddressUpdate, addressRecord],
      [MessageTag.CardUpdate, card, ""],
      [MessageTag.Subscription, DIGEST_WIDTH, true],
      this.#buildFilterUpdate(),
      this.#buildDigestUpdate(),
      this.#buildCardRequest(),
      this.#buildCardResponse(),
    ];
    this.#channel.sendMessages(topics.filter(Boolean), transient);
  }

  #buildGrantUpdate() {
    const { name, witnessKey, listingKey, localSecret, runId } = this.#localPeer;
    const grant = [name, false, true, false, witnessKey, listingKey, EMPTY];
    const fingerprint = computeFingerprint(encode(grant));
    const signedBytes = concatBytes(this.id, encodeUint(runId, 8), fingerprint);
    const mac = deriveBytes(16, "cf1/stamp", localSecret, signedBytes);
    return [MessageTag.GrantUpdate, grant, [runId, fingerprint, mac], EMPTY];
  }

  #buildFilterUpdate() {
    if (!this.#subscription?.includesFilter) return null;
    const slices = [this.#localPeer.buildFilterSlice()];
    return [MessageTag.FilterUpdate, this.#localPeer.filterOpening, slices];
  }

  #buildDigestUpdate() {
    if (!this.#subscription) return null;
    const listings = this.#localPeer.getListings(this);
    const included = listings.slice(0, this.#subscription.digestWidth);
    const friendCount = this.grant.isPrivate ? 0 : this.#localPeer.getDisclosableFriends().length;
    const counts = [encodeUint(friendCount, 2), encodeUint(0, 2)];
    const isTruncated = included.length < listings.length;
    const tags = packTagSet(included.map(({ tag }) => tag));
    return [MessageTag.DigestUpdate, ...counts, isTruncated, true, tags, EMPTY, false];
  }

  #buildCardRequest() {
    const missing = [...this.digest.difference(this.#requestedTags)].slice(0, MAX_REQUESTED_CARDS);
    if (missing.length && this.#sentCardRequest.isAnswered) {
      for (const tag of missing) this.#requestedTags.add(tag);
      const tags = packTagSet(missing.map((tag) => Buffer.from(tag, "hex")));
      this.#sentCardRequest = { serial: this.#sentCardRequest.serial + 1, tags, isAnswered: false };
    }
    const { serial, tags } = this.#sentCardRequest;
    return serial ? [MessageTag.CardRequest, serial, tags] : null;
  }

  #buildCardResponse() {
    if (!this.#receivedCardRequest) return null;
    const { serial, tags } = this.#receivedCardRequest;
    const [entries, sealedCards] = [[], []];
    const localId = this.#localPeer.id;
    for (const { tag, opening, subject } of this.#localPeer.getListings(this)) {
      if (!tags.has(encodeHex(tag))) continue;
      const { threshold, listingKey } = subject.grant;
      const entry = [opening, subject.card, EMPTY];
      if (threshold === 1) entries.push(entry);
      else sealedCards.push(sealCard(entry, tag, threshold, listingKey, this.id, localId));
    }
    return [MessageTag.CardResponse, serial, entries, sealedCards];
  }

  handleFriendshipUpdate(epoch) {
    if (epoch === 0) throw new Error(`${this.id} refused the invite or ended the friendship`);
    this.#remoteOffer.resolve();
  }

  handleGrantUpdate(grant, [, fingerprint]) {
    if (!computeFingerprint(encode(grant)).equals(fingerprint)) {
      throw new Error("grant does not match its version token");
    }
    const [name, isPrivate, isListed, , witnessKey, listingKey, denySet, , , , threshold] = grant;
    const denyTags = new Set(splitTags(denySet));
    this.grant = { name, isPrivate, isListed, witnessKey, listingKey, denyTags, threshold };
  }

  async handleCardUpdate(card) {
    const owner = card && (await verifyCard(card));
    if (owner && owner.id !== this.id) throw new Error("card belongs to another peer");
    // This client has no app channel, so it cannot confirm an account.
    this.card = owner && !owner.isExpired && !owner.account ? card : null;
  }

  handleSubscription(digestWidth, includesFilter) {
    this.#subscription = { digestWidth, includesFilter };
  }

  handleFilterUpdate(opening, slices) {
    this.filter = { opening, slices: slices.map((slice, i) => slice ?? this.filter.slices[i]) };
  }

  handleDigestUpdate(_friendCount, _omittedCount, _isTruncated, isSnapshot, added, removed) {
    const base = isSnapshot ? new Set() : this.digest;
    this.digest = base.difference(new Set(splitTags(removed))).union(new Set(splitTags(added)));
  }

  handleCardRequest(serial, tags) {
    this.#receivedCardRequest = { serial, tags: new Set(splitTags(tags)) };
  }

  handleCardResponse(serial, entries, sealedCards) {
    this.#sentCardRequest.isAnswered ||= serial === this.#sentCardRequest.serial;
    this.cardEntries.push(...entries);
    this.sealedCards.push(...sealedCards);
  }

  handlePing(serial) {
    this.#pendingPongs.push([MessageTag.Pong, serial]);
  }

  handlePong(serial) {
    if (serial === this.#ping.serial) this.#ping.resolve();
  }
}
