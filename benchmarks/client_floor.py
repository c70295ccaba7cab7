"""aiomqtt on uvloop, doing nothing with its messages but count them: the least that a subscriber can cost.

python -m benchmarks.client_floor BROKER_PORT PROTOCOL MESSAGES
"""

import asyncio
import sys
import time

import aiomqtt
import uvloop


async def main(port, protocol, expected):
    done, count = asyncio.Event(), 0

    class Counter(asyncio.Queue):
        def put_nowait(self, item):
            nonlocal count
            count += 1
            if count == expected:
                done.set()

    version = aiomqtt.ProtocolVersion.V5 if protocol == "5" else aiomqtt.ProtocolVersion.V311
    async with aiomqtt.Client("127.0.0.1", port, protocol=version, queue_type=Counter) as client:
        await client.subscribe([("prices/#", 1), ("forecasts/#", 1)])
        print("subscribed", flush=True)
        began = time.process_time()
        await done.wait()
        print(f"took {time.process_time() - began}", flush=True)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
