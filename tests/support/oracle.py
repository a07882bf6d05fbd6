"""A reference model of suggestions, on plain sets. It shares no code with the plugin."""

from collections import defaultdict


class Oracle:
    def __init__(self, graph):
        self.friends = {label: set(graph.friends(label)) for label in graph.labels}
        self.undiscoverable = set()
        self.non_introducers = set()
        self.private = set()  # (the user who set the flag, their friend)
        self.blocked = defaultdict(set)
        self.dismissed = defaultdict(set)

    def add_friendship(self, first, second):
        for user, friend in ((first, second), (second, first)):
            self.friends[user].add(friend)
            self.dismissed[user].discard(friend)

    def remove_friendship(self, first, second):
        for user, friend in ((first, second), (second, first)):
            self.friends[user].discard(friend)
            self.private.discard((user, friend))

    def get_public_friends(self, user):
        return {
            friend
            for friend in self.friends[user]
            if (user, friend) not in self.private and (friend, user) not in self.private
        }

    def get_mutual_friends(self, first, second):
        shared = self.get_public_friends(first) & self.get_public_friends(second)
        return shared - self.non_introducers

    def get_candidates(self, user):
        """Return everyone who may be suggested to `user`, each with the mutual friends."""
        via = defaultdict(set)
        for friend in self.get_public_friends(user) - self.non_introducers:
            for other in self.get_public_friends(friend) if self.private else self.friends[friend]:
                via[other].add(friend)
        excluded = {user} | self.friends[user] | self.blocked[user] | self.dismissed[user]
        return {
            other: mutual_friends
            for other, mutual_friends in via.items()
            if other not in excluded and other not in self.undiscoverable
            if user not in self.blocked[other]
        }

    def compute_share_score(self, user, via):
        return sum(
            min(
                1,
                (1 + len(self.get_mutual_friends(user, friend)))
                / len(self.get_public_friends(friend)),
            )
            for friend in via
        )


async def assert_top_ten_exact(swarm, oracle, users=None):
    for user in swarm if users is None else users:
        candidates = oracle.get_candidates(user)
        suggestions = await swarm[user].recommend(10, rank="mutual")
        expected_counts = sorted(map(len, candidates.values()), reverse=True)[:10]
        assert [suggestion.mutual for suggestion in suggestions] == expected_counts, user
        assert len({suggestion.peer_id for suggestion in suggestions}) == len(suggestions)
        for suggestion in suggestions:
            assert suggestion.exact
            assert (
                set(map(swarm.label, suggestion.via)) == candidates[swarm.label(suggestion.peer_id)]
            )
