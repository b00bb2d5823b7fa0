"""Two ends of a link, joined by queues whose frames arrive in an order that Hypothesis chooses."""

import asyncio
import itertools
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st
from labrun_lab.protocol import channels
from labrun_lab.protocol.channels import FRAGMENT, LAST, PART, WINDOW, Channels
from labrun_lab.protocol.errors import ChannelClosed, ProtocolError

SIZES = st.sampled_from([0, 1, FRAGMENT - 1, FRAGMENT, FRAGMENT + 1, WINDOW, 2 * WINDOW + 7])


class Pair:
    def __init__(self):
        self.outward, self.back = deque(), deque()
        self.near, self.far = Channels(self.outward.append), Channels(self.back.append)

    def open(self, number):
        return self.near.add(number), self.far.add(number)

    async def carry(self, outward=1000, back=1000):
        """Passes on that many frames in each direction, and lets both ends act on them."""
        for frames, end, most in ((self.outward, self.far, outward), (self.back, self.near, back)):
            for _ in range(min(most, len(frames))):
                end.deliver(*channels.decode_frame(frames.popleft()))
        await asyncio.sleep(0)


async def send_all(channel, messages):
    with channel:
        for message in messages:
            await channel.send(message)


async def receive_all(channel):
    return [message async for message in channel]


@given(st.integers(0, 10**6), st.sampled_from([PART, LAST]), st.binary(max_size=300))
def test_a_frame_is_one_line_and_decodes_to_what_it_was(number, kind, payload):
    line = channels.encode_frame(number, kind, payload)
    assert line.index(b"\n") == len(line) - 1
    assert channels.decode_frame(line) == (number, kind, payload)


@given(st.binary(min_size=1, max_size=60), st.data())
def test_a_frame_that_a_greeting_cuts_off_never_passes_for_a_whole_one(payload, data):
    frame = channels.encode_frame(7, LAST, payload)
    cut = frame[: data.draw(st.integers(0, len(frame) - 1))]
    spoiled, greeting = (cut + channels.hello(b"nonce")).splitlines()
    with pytest.raises(ProtocolError):
        channels.decode_frame(spoiled)
    assert channels.decode_frame(greeting) == (0, channels.HELLO, b"nonce")


@given(
    st.lists(st.lists(SIZES, max_size=4), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(1, 12), st.integers(1, 3)), min_size=1, max_size=5),
)
def test_messages_arrive_whole_in_order_and_on_their_own_channel(sizes, paces):
    sent = [
        [bytes([10 * number + place]) * size for place, size in enumerate(each)]
        for number, each in enumerate(sizes)
    ]

    async def exchange():
        pair = Pair()
        ends = [pair.open(number) for number in range(len(sent))]
        sending = asyncio.gather(*map(send_all, (near for near, _ in ends), sent, strict=True))
        receiving = asyncio.gather(*(receive_all(far) for _, far in ends))
        for pace in itertools.islice(itertools.cycle(paces), 1000):
            await pair.carry(*pace)
            if receiving.done():
                break
        assert sending.done() and receiving.done(), "both ends wait for each other"
        return receiving.result()

    assert asyncio.run(exchange()) == sent


@given(st.integers(0, FRAGMENT))
def test_a_receiver_that_does_not_read_holds_up_only_its_own_sender(size):
    async def exchange():
        pair = Pair()
        (stuck, _), (free, reader) = pair.open(1), pair.open(2)
        flood = asyncio.create_task(send_all(stuck, itertools.repeat(bytes(size), 10_000)))
        await asyncio.sleep(0)
        assert 0 < len(pair.outward) * (size + channels.FRAME_COST) <= WINDOW
        await free.send(b"passes")
        await pair.carry(outward=10_000)
        assert (await reader.receive(), flood.done()) == (b"passes", False)
        pair.near.drop_all()
        with pytest.raises(ChannelClosed, match="link_lost"):
            await flood

    asyncio.run(exchange())


@given(st.integers(0, FRAGMENT))
def test_a_sender_that_ignores_the_window_is_refused(size):
    (end := Channels(lambda frame: None)).add(1)
    for _ in range(WINDOW // (size + channels.FRAME_COST)):
        end.deliver(1, LAST, bytes(size))
    with pytest.raises(ProtocolError, match="window overrun"):
        end.deliver(1, LAST, bytes(size))


def test_what_was_sent_before_a_close_is_read_before_its_code():
    async def exchange():
        near, far = (pair := Pair()).open(1)
        await near.send(b"last words")
        near.close("disk_full")
        await pair.carry()
        assert await far.receive() == b"last words"
        with pytest.raises(ChannelClosed) as closed:
            await far.receive()
        return closed.value.code

    assert asyncio.run(exchange()) == "disk_full"
