"""The programs that profilers are measured on, for 3.8 and later. Their stacks have `do_work`."""

import argparse
import os
import random
import signal
import sys
import threading
import time


def deep():
    """Fifty frames, on a new path through 200 functions every time."""
    scope = {"choice": random.Random(1).choice}
    for index in range(200):
        source = (
            f"def step_{index}(depth):\n"
            "    if depth:\n"
            "        return choice(steps)(depth - 1)\n"
            "    total = 0\n"
            "    for number in range(2000):\n"
            f"        total += number * {index}\n"
            "    return total\n"
        )
        exec(compile(source, f"/app/module_{index % 20}.py", "exec"), scope)
    steps = scope["steps"] = [scope[f"step_{index}"] for index in range(200)]
    return lambda: steps[0](45)


def allocate():
    """Builds large structures and drops them, so that pages come and go all the time."""
    rows = []

    def grow():
        rows.extend({"id": number, "name": str(number), "blob": bytes(600)} for number in range(200))
        if len(rows) >= 100_000:
            rows.clear()

    return grow


def pandas():
    import numpy
    import pandas

    numbers = numpy.random.default_rng(1)
    table = pandas.DataFrame({"key": numbers.integers(1000, size=50_000), "value": numbers.random(50_000)})
    matrix = numbers.random((200, 200))

    def analyse():
        means = table.groupby("key").value.agg(["mean", "std"]).reset_index()
        table.merge(means, on="key").sort_values("value").head(2000).to_csv()
        numpy.linalg.inv(matrix @ matrix)

    return analyse


def torch():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    batch = torch.randn(64, 256)

    def train():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return train


def fastapi():
    """A server on uvloop, and its client in the same loop."""
    import asyncio
    import socket

    import fastapi
    import uvicorn
    import uvloop

    app = fastapi.FastAPI()

    @app.get("/items/{count}")
    async def items(count: int):
        return [{"number": number, "name": f"item {number}"} for number in range(count)]

    async def fetch():
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(b"GET /items/20 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        assert b"item 19" in await reader.read()
        writer.close()

    listener = socket.create_server(("127.0.0.1", 0))
    loop = uvloop.new_event_loop()
    app.state.serving = loop.create_task(
        uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])
    )
    return lambda: loop.run_until_complete(fetch())


def do_work(step, times=10):
    for _ in range(times):
        step()


def work_for(step, cpu_seconds):
    end = time.process_time() + cpu_seconds
    while time.process_time() < end:
        do_work(step)


def serve(step, pause_seconds):
    """A server's thread: mostly asleep, deep in its stack."""

    def wait(depth):
        return wait(depth - 1) if depth else time.sleep(random.uniform(0, 2 * pause_seconds))

    while True:
        do_work(step)
        do_work(lambda: wait(20), 1)


def say(text):
    os.write(1, f"{text}\n".encode())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=["deep", "allocate", "pandas", "torch", "fastapi"])
    parser.add_argument("--threads", type=int, default=0, help="share the work between this many threads")
    parser.add_argument("--processes", type=int, default=1, help="fork until there are this many")
    parser.add_argument("--cpu-seconds", type=float, help="work for this long, then exit")
    parser.add_argument("--stay", action="store_true", help="sleep in place of exiting")
    parser.add_argument("--timed", action="store_true", help="time a fixed job for each line of input")
    options = parser.parse_args()
    step = globals()[options.kind]()
    for _ in range(options.processes - 1):
        if os.fork() == 0:
            break
    for _ in range(options.threads):
        threading.Thread(target=serve, args=(step, options.threads / 400), daemon=True).start()
    if options.cpu_seconds:
        work_for(step, options.cpu_seconds)
    say("ready")
    if options.stay or options.threads:
        signal.pause()
    elif options.timed:
        for _ in sys.stdin:
            do_work(step, 2000)
            say("done")
    elif not options.cpu_seconds:
        while True:
            do_work(step)


main()
