"""Threads that wait in known ways, until standard input ends. Runs on 2.7 and later."""

import socket
import sys
import threading
import time

first, second = threading.Lock(), threading.Lock()


def hold_lock():
    while True:
        with first:
            time.sleep(0.02)


def spin():
    while True:
        pass


def read_socket(ends):
    ends[0].recv(1)  # waits for the socket


def take_both(mine, theirs):
    with mine:
        while not theirs.locked():
            time.sleep(0.001)
        theirs.acquire()  # waits for ever


def start(name, function, *arguments):
    thread = threading.Thread(name=name, target=function, args=arguments)
    thread.daemon = True
    thread.start()


scene = sys.argv[1]
if scene == "convoy":
    for number in range(4):
        start("worker-%d" % number, hold_lock)
elif scene == "fight":
    for number in range(int(sys.argv[2])):
        start("spinner-%d" % number, spin)
elif scene == "socket":
    start("reader", read_socket, socket.socketpair())
elif scene == "deadlock":
    start("left", take_both, first, second)
    start("right", take_both, second, first)
sys.stdout.write("ready\n")
sys.stdout.flush()
sys.stdin.read()
