"""Every target by name. Each takes bytes, and raises only if it has found a defect."""

from collections.abc import Callable

import decoders
import envelopes
from backups import fuzz_backups
from json_rpc import fuzz_json_rpc
from live_peer import fuzz_live_peer
from mailbox_requests import fuzz_mailbox_requests

TARGETS: dict[str, Callable[[bytes], None]] = {
    "frames": decoders.fuzz_frames,
    "headers": envelopes.fuzz_headers,
    "payloads": envelopes.fuzz_payloads,
    "fragments": envelopes.fuzz_fragments,
    "labels": envelopes.fuzz_labels,
    "invite-prefixes": envelopes.fuzz_invite_prefixes,
    "peer": fuzz_live_peer,
    "invites": decoders.fuzz_invites,
    "friend-requests": decoders.fuzz_friend_requests,
    "cards": decoders.fuzz_cards,
    "answers": decoders.fuzz_answers,
    "proofs": decoders.fuzz_proofs,
    "backups": fuzz_backups,
    "rpc": fuzz_json_rpc,
    "mailbox": fuzz_mailbox_requests,
}
