"""One of the user's searches: its keys, and the people whom its answers describe."""

from functools import cached_property

from ...algorithms import terms, trust, waves
from ...algorithms.trust import Quality
from ...algorithms.waves import SearchNode
from ...crypto import similarity
from ...crypto.hashing import derive_bytes
from ...state.search_records import SearchJob, SentExpansion
from ...wire import search_sealing
from ...wire.search import MAX_PROBES, SearchQuery
from ...wire.search_sealing import KEY_BYTES, Answer, AnswerFlags, Report


def _derive_secret(secret: bytes, label: bytes) -> bytes:
    return derive_bytes(b"cf2/search-secret/", secret, label, size=KEY_BYTES)


def build_query(parsed: terms.ParsedQuery, secret: bytes) -> SearchQuery:
    key = search_sealing.load_key(_derive_secret(secret, b"key"))
    blinded = similarity.Query(terms.list_tokens(parsed), _derive_secret(secret, b"query")).blinded
    return SearchQuery(search_sealing.get_public_bytes(key), blinded, parsed.is_text)


class Search:
    """Wraps a stored `SearchJob` with the values that derive from it."""

    def __init__(self, job: SearchJob) -> None:
        self.job = job
        self.search_id = job.query.search_id.hex()
        self.live_until = 0.0
        """Until then, on the monotonic clock, the next wave waits for online people."""
        self.friends = {node.first_hop: node for node in job.nodes if not node.path}
        self._by_token = {node.link_token: node for node in job.nodes if node.link_token}
        self._key = search_sealing.load_key(_derive_secret(job.secret, b"key"))
        self._matched_terms: dict[int, tuple[str, ...]] = {0: ()}
        self._probes: dict[int, similarity.Query] = {}

    @cached_property
    def parsed(self) -> terms.ParsedQuery:
        return terms.parse_query(self.job.typed_query)

    @cached_property
    def _psi(self) -> similarity.Query:
        secret = _derive_secret(self.job.secret, b"query")
        return similarity.Query(terms.list_tokens(self.parsed), secret)

    def get_matched_terms(self, bits: int) -> tuple[str, ...]:
        if bits not in self._matched_terms:
            tokens = terms.list_tokens(self.parsed)
            matched = {token for index, token in enumerate(tokens) if bits >> index & 1}
            self._matched_terms[bits] = tuple(terms.get_matched_terms(self.parsed, matched))
        return self._matched_terms[bits]

    def rank_matches(self) -> list[int]:
        return waves.rank_matches(self.job.nodes, self.get_matched_terms)

    def select_probed_indices(self) -> tuple[int, ...]:
        strangers = [index for index in self.rank_matches() if self.job.nodes[index].path]
        return tuple(strangers[:MAX_PROBES])

    def get_probes(self, serial: int) -> similarity.Query:
        if serial not in self._probes:
            indices = self.job.expansions[serial].probed_indices
            tokens = [self.job.nodes[index].link_token.hex() for index in indices]
            secret = _derive_secret(self.job.secret, b"probes/%d" % serial)
            self._probes[serial] = similarity.Query(tokens, secret)
        return self._probes[serial]

    def count_awaited(self) -> int:
        """Someone whom several recommenders await is counted for each."""
        count = sum(not node.has_answered for node in self.friends.values())
        for each in self.job.expansions:
            if each.progress:
                count += each.progress.awaited_count
            elif not each.is_refused and self.job.nodes[each.node_index].has_answered:
                count += 1
        return count

    def add_friend_answer(self, node: SearchNode, sealed: bytes) -> None:
        node.has_answered = True
        try:
            self._apply_answer(node, search_sealing.open_answer(self._key, sealed))
        except ValueError:
            self.job.refused_count += 1

    def add_report(self, serial: int, sealed: bytes) -> None:
        expansion = self.job.expansions[serial]
        try:
            report = search_sealing.open_report(self._key, sealed)
        except ValueError:
            expansion.is_refused = expansion.progress is None
            return
        latest = expansion.progress
        if latest is None or report.progress.report_number > latest.report_number:
            expansion.progress, expansion.is_refused = report.progress, False
        self._add_entries(serial, expansion, report)

    def _add_entries(self, serial: int, expansion: SentExpansion, report: Report) -> None:
        for entry in report.entries[: search_sealing.MAX_CANDIDATES - expansion.answer_count]:
            expansion.answer_count += 1
            links = *expansion.links, trust.dequantize_quality(entry.grid_indices)
            node = self._create_node(expansion.first_hop, (*expansion.path, entry.slot), links)
            node.public_key = entry.sealed_answer[:KEY_BYTES]
            node.tag = 0 if expansion.path else int.from_bytes(entry.tag, "little")
            try:
                self._add_stranger(
                    serial, node, search_sealing.open_answer(self._key, entry.sealed_answer)
                )
            except ValueError:
                self.job.refused_count += 1

    def _create_node(
        self, first_hop: str, path: tuple[int, ...], links: tuple[Quality, ...]
    ) -> SearchNode:
        utility = trust.compute_utility(links, self.job.options.weights)
        return SearchNode(first_hop, path, links, utility, has_answered=True)

    def _add_stranger(self, serial: int, node: SearchNode, answer: Answer) -> None:
        known = None
        if AnswerFlags.REPEAT in answer.flags:
            known = self._find_probed_node(serial, answer)
        elif AnswerFlags.MATCH in answer.flags and answer.link_token in self._by_token:
            known = self._by_token[answer.link_token]
        else:
            self._apply_answer(node, answer)
            self.job.nodes.append(node)
        if known and known.path:
            known.adopt_better_chain(node)

    def _find_probed_node(self, serial: int, answer: Answer) -> SearchNode | None:
        indices = self.job.expansions[serial].probed_indices
        if not indices or not any(answer.intersection):
            return None
        probes = self.get_probes(serial)
        bits = probes.match_tokens(
            answer.intersection[: similarity.get_answer_size(probes.blinded, 0)]
        )
        return self.job.nodes[indices[bits.bit_length() - 1]] if bits else None

    def _apply_answer(self, node: SearchNode, answer: Answer) -> None:
        """Raises ValueError if the intersection is malformed."""
        if AnswerFlags.MATCH in answer.flags:
            node.matched_bits = self._psi.match_tokens(answer.intersection)
            node.similarity = len(self.get_matched_terms(node.matched_bits))
            node.link_token = answer.link_token
            self._by_token[answer.link_token] = node
        node.can_relay = AnswerFlags.RELAY in answer.flags
        self.job.answer_count += 1
