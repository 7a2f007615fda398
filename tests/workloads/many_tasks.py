"""asyncio tasks suspended in every kind of await. Prints each one's name and chain, then blocks its loop.

The argument is a number of further tasks. With `churn` after it, the loop goes on to run short ones.
"""

import asyncio
import contextlib
import gc
import json
import sys
import threading
import types

WRAPPERS = {"coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable"}


def chain_of(awaited):
    while type(awaited).__name__ in WRAPPERS:
        awaited = gc.get_referents(awaited)[0]
    for frame, inner in ("cr_frame", "cr_await"), ("gi_frame", "gi_yieldfrom"), ("ag_frame", "ag_await"):
        if frame := getattr(awaited, frame, None):
            return [*chain_of(getattr(awaited, inner)), (frame.f_code.co_qualname, frame.f_lineno)]
    return []


async def forever():
    await asyncio.Future()


async def nested(depth):
    await (nested(depth - 1) if depth else forever())


async def rows():
    yield await forever()


async def iterate():
    async for _ in rows():
        pass


async def next_or_default():
    await anext(rows(), None)


@contextlib.asynccontextmanager
async def slow_to_close():
    try:
        yield
    finally:
        await forever()


async def fail_inside():
    async with slow_to_close():
        raise ValueError


class Delegating:
    def __await__(self):
        return forever().__await__()


class Yielding:
    def __await__(self):
        yield from asyncio.Future()


@types.coroutine
def legacy():
    yield from forever()


async def wait_for(awaitable):
    await awaitable


class Subclass(asyncio.Task):
    pass


def in_another_thread(tasks, then_end):
    """Its tasks stay with the thread, or pass to the interpreter when it ends."""
    started = threading.Event()

    def run():
        loop = asyncio.new_event_loop()
        tasks.append(loop.create_task(nested(2), name=f"elsewhere-{then_end}"))
        loop.run_until_complete(asyncio.sleep(0))
        started.set()
        if not then_end:
            threading.Event().wait()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join() if then_end else started.wait()


async def left():
    await asyncio.sleep(0)


async def right():
    await asyncio.sleep(0)


async def main():
    kinds = nested(200), iterate(), next_or_default(), fail_inside()
    tasks = [*map(asyncio.create_task, [*kinds, *map(wait_for, [Delegating(), Yielding(), legacy()])])]
    tasks += [asyncio.create_task(forever(), name=name) for name in ["twin", "twin", "任务", "one", "shared"]]
    for name, awaited in ("parent", tasks[-2]), ("first", tasks[-1]), ("second", tasks[-1]):
        tasks.append(asyncio.create_task(wait_for(awaited), name=name))
    tasks += [Subclass(forever(), name="subclass"), asyncio.create_task(left(), name="done")]
    tasks += [asyncio.create_task(nested(1)) for _ in range(int(sys.argv[1]))]
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    elsewhere = []
    in_another_thread(elsewhere, then_end=False)
    in_another_thread(elsewhere, then_end=True)
    if "churn" not in sys.argv:
        tasks.append(asyncio.create_task(forever(), name="not begun"))
    suspended = [*asyncio.all_tasks() - {asyncio.current_task()}, *elsewhere]
    # Asking for a default name turns it from a number into text, so that waits until the test has looked.
    chains = [chain_of(task.get_coro()) for task in suspended]
    print("ready", flush=True)
    sys.stdin.readline()
    print(json.dumps([*zip(map(asyncio.Task.get_name, suspended), chains, strict=True)]), flush=True)
    asyncio.current_task().set_name("main")
    while "churn" in sys.argv:
        await asyncio.wait([asyncio.create_task(side(), name=side.__name__) for side in [left, right] * 50])
    sys.stdin.read()


asyncio.run(main())
