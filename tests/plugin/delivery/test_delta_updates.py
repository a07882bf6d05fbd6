"""After the first exchange, only changes are sent."""

from support.graphs import parse_graph
from support.messages import FrameRecorder

from commonfinder.plugin.wire.suggestions import DigestUpdate, FilterUpdate
from commonfinder.sim_harness import open_swarm

HUB_GRAPH = " ".join(f"hub-{n}" for n in range(230)) + " new"


async def test_new_friendship_sends_one_tag_and_one_slice():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph(HUB_GRAPH), message_tap=recorder) as swarm:
        await swarm.settle()
        await swarm.set_online("1", False)
        recorder.clear()
        await swarm.befriend("hub", "new")
        await swarm.settle()
        await swarm.restart("hub")
        await swarm.restart("1")
        await swarm.set_online("1", True)
        await swarm.settle()
        for friend in (swarm["0"], swarm["1"]):
            (digest,) = recorder.get_messages(DigestUpdate, swarm["hub"], friend)
            (filter_,) = recorder.get_messages(FilterUpdate, swarm["hub"], friend)
            assert (len(digest.added), digest.removed, digest.is_snapshot) == (8, b"", False)
            assert [slice_ is not None for slice_ in filter_.slices] == [False, False, True]


async def test_lost_outbound_state_causes_no_retransmission():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-b b-c"), message_tap=recorder) as swarm:
        await swarm.settle()
        await swarm.set_online("b", False)
        for channel in swarm["b"]._context.channels.values():
            channel.outbound.topics.clear()
        swarm["b"]._context.invalidate_all(DigestUpdate, FilterUpdate)
        recorder.clear()
        await swarm.set_online("b", True)
        await swarm.settle()
        assert not recorder.get_messages(DigestUpdate | FilterUpdate)
