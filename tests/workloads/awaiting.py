"""Two asyncio tasks, suspended in known chains of awaits."""

import asyncio


async def query():
    await asyncio.Event().wait()


async def handle():
    await query()


async def tick():
    await asyncio.sleep(3600)


async def main():
    tasks = [asyncio.create_task(handle(), name="request-7"), asyncio.create_task(tick(), name="clock")]
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.gather(*tasks)


asyncio.run(main())
