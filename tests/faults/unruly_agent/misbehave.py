# Appended to the agent: a run whose source is `misbehave HOW` makes it break the link's rules.
import json
import os
import sys

from labrun_lab.protocol import channels

_serve = sys.modules[__name__].RunRegistry.serve
_END = {"type": "end", "status": "succeeded", "exit_code": 0}


async def _misbehave(runs, channel, request):
    if not request.source.startswith("misbehave"):
        return await _serve(runs, channel, request)
    _, how, *others = request.source.split()
    os.set_blocking(1, True)
    if how == "garbage":
        os.write(1, b"not a frame\n")
    elif how == "endless-line":
        while True:
            os.write(1, b"x" * 65536)
    elif how == "endless-message":
        while True:
            os.write(1, channels.encode_frame(channel.number, channels.PART, bytes(32768)))
    elif how == "wrong-shape":
        await channel.send_json({"type": "stream", "n": 1, "name": "stdout", "text": [1]})
    elif how == "flood":
        for number in range(1, 200):
            await channel.send_json(
                {"type": "stream", "n": number, "name": "stdout", "text": "x" * 10**5}
            )
        await channel.send_json(_END)
    elif how == "impostor":
        # Well-formed, and on every channel that the other lab's run may have.
        forged = {"type": "stream", "n": 10**6, "name": "stdout", "text": "forged", "id": others[0]}
        for number in {*range(1, 500)} - {*channel._channels.open} | {channel.number}:
            for message in (forged, {**_END, "id": others[0], "reason": "host_down"}):
                os.write(
                    1, channels.encode_frame(number, channels.LAST, json.dumps(message).encode())
                )
    return await channel.receive()


sys.modules[__name__].RunRegistry.serve = _misbehave
