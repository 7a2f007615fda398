"""Spins under frames that only Python 3 has."""

import asyncio

from spinning import spin


def inner():
    yield spin()


def delegating():
    yield from inner()


async def numbers():
    await asyncio.sleep(0)
    yield spin()


async def consume():
    async for _ in numbers():
        spin()


async def task():
    await consume()


def main():
    list(delegating())
    asyncio.new_event_loop().run_until_complete(task())
