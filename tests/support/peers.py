"""Read access to the state of a peer."""

from commonfinder.plugin.state.profile import BACKUP_MARKER


def get_friend_names(peer):
    return [friend.name for friend in peer.friends()]


def get_identity(peer):
    return peer._profile.identity


def get_held_grant(holder, friend):
    return holder._profile.contacts[friend.peer_id].grant


def get_backup_records(peer):
    return [*peer._driver.store.dump(), BACKUP_MARKER]


async def get_suggested_labels(swarm, user, limit=1000, rank="mutual"):
    """Return the suggestions of `user` as {label: labels of the mutual friends}."""
    return {
        swarm.label(suggestion.peer_id): set(map(swarm.label, suggestion.via))
        for suggestion in await swarm[user].recommend(limit, rank=rank)
    }
