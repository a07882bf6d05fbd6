// A new user who is discoverable and an introducer, and the results computed from their friends.
import { generateKeyPair } from "@libp2p/crypto/keys";
import { randomBytes } from "node:crypto";

import { encodeHex } from "./bytes.mjs";
import { buildSequence, derivePrekey } from "./envelopes.mjs";
import {
  buildSlice, computeProbes, computeTag, containsProbes, deriveListingSecrets, deriveSalt,
} from "./filters.mjs";
import { getPeerId, getUnixTime, issueCard, signAddressRecord, verifyCard } from "./records.mjs";
import { openCard } from "./threshold-cards.mjs";

const CARD_LIFETIME_SECONDS = 30 * 86_400;

export class LocalPeer {
  friends = [];
  witnessKey = randomBytes(16);
  listingKey = randomBytes(16);
  filterOpening = randomBytes(16);
  localSecret = randomBytes(16);
  prekey = derivePrekey(randomBytes(32), 1);
  /** Also the epoch and the revision of everything that this peer publishes. */
  runId = Date.now();
  #counter = 0;

  static async createWithName(name) {
    const privateKey = await generateKeyPair("Ed25519");
    return Object.assign(new LocalPeer(), {
      privateKey,
      id: getPeerId(privateKey.publicKey.raw),
      name,
      card: await issueCard(privateKey, name, getUnixTime() + CARD_LIFETIME_SECONDS),
      addressRecord: await signAddressRecord(privateKey, 1, [], []),
    });
  }

  takeSequence() {
    return buildSequence(this.runId, ++this.#counter, this.localSecret);
  }

  /** Repeats until a round brings no update, since one friend's update can change another's. */
  async synchronizeFriends() {
    const countUpdates = () => this.friends.reduce((sum, each) => sum + each.updateCount, 0);
    let previousCount;
    do {
      previousCount = countUpdates();
      for (const friend of this.friends) await friend.synchronize();
    } while (countUpdates() > previousCount);
  }

  getDisclosableFriends() {
    return this.friends.filter(({ grant }) => grant.isPrivate === false);
  }

  buildFilterSlice() {
    const witnesses = this.#getWitnesses(deriveSalt(this.filterOpening, this.id));
    return buildSlice(witnesses.map(({ probes }) => probes), this.localSecret);
  }

  /** Returns the friends who are listed to `requester`, each with its tag and opening. */
  getListings(requester) {
    if (requester.grant.isPrivate) return [];
    return this.getDisclosableFriends().flatMap((subject) => {
      if (subject === requester || !subject.grant.isListed || !subject.card) return [];
      const { opening, denyTag } = deriveListingSecrets(subject.grant.listingKey, requester.id);
      if (subject.grant.denyTags.has(encodeHex(denyTag))) return [];
      return [{ tag: computeTag(subject.id, opening), opening, subject }];
    });
  }

  findMutualFriends({ id, filter }) {
    if (!filter) return [];
    return this.#getWitnesses(deriveSalt(filter.opening, id))
      .filter(({ friend, probes }) => friend.id !== id && containsProbes(filter.slices, probes))
      .map(({ friend }) => friend);
  }

  /** Returns each non-friend whose card has been opened, with the friends who list them. */
  async findSuggestions() {
    const suggestions = new Map();
    for (const [opening, card] of this.#getCardEntries()) {
      const person = await verifyCard(card);
      const tag = encodeHex(computeTag(person.id, opening));
      const via = this.friends.filter(({ digest }) => digest.has(tag));
      const isFriend = this.friends.some(({ id }) => id === person.id);
      if (via.length && !isFriend && !person.isExpired) suggestions.set(tag, { ...person, via });
    }
    return [...suggestions.values()].sort((a, b) => b.via.length - a.via.length);
  }

  #getCardEntries() {
    // A friend may send a renewal, so keep only the latest sealed card of each friend and tag.
    const sealedCards = this.friends.flatMap((friend) => [
      ...new Map(friend.sealedCards.map((sealed) => [encodeHex(sealed[0]), sealed])).values(),
    ]);
    const byTag = Map.groupBy(sealedCards, ([tag]) => encodeHex(tag));
    const opened = byTag.values().map(openCard).filter(Boolean);
    return [...this.friends.flatMap(({ cardEntries }) => cardEntries), ...opened];
  }

  #getWitnesses(salt) {
    return this.friends
      .filter(({ grant }) => grant.witnessKey)
      .map((friend) => ({
        friend,
        probes: computeProbes(salt, friend.grant.witnessKey, friend.id),
      }));
  }
}
