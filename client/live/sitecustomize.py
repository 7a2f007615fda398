"""Counts calls for `smolder run --calls`, with the profiler behind cProfile.

The client puts this file first on PYTHONPATH. Each process leaves a file beside it, in the format that
calls.h describes. It runs on CPython 2.7 and later, so its types are in comments.
"""

import _lsprof
import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

DIRECTORY = os.path.dirname(__file__)
NO_CALLER = ("", "", 0)
# Not cProfile's number, which the program may want for itself.
TOOL = 4
EVENTS = "PY_START PY_RESUME PY_THROW PY_RETURN PY_YIELD PY_UNWIND CALL C_RETURN C_RAISE"

threads = __import__("thread" if sys.version_info[0] == 2 else "_thread")  # type: Any
thread_id = threads.get_ident
monitoring = getattr(sys, "monitoring", None)  # type: Any
has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()


class Profilers(dict):  # type: ignore[type-arg]
    """One for each thread: a profiler has a single stack of open calls."""

    def __missing__(self, thread):  # type: (int) -> Any
        self[thread] = _lsprof.Profiler()
        return self[thread]


profilers = Profilers()


class ProfileHook:
    """Up to 3.11, each thread enables a profiler of its own."""

    def start(self, main_code=None):  # type: (Any) -> None
        profilers[thread_id()].enable()

    def stop(self):  # type: () -> None
        sys.setprofile(None)
        for profiler in list(profilers.values()):
            profiler.disable()

    def thread_target(self, function):  # type: (Any) -> Any
        def counted_thread(*arguments, **keywords):  # type: (*Any, **Any) -> Any
            self.start()
            return function(*arguments, **keywords)

        return counted_thread if callable(function) else function


class MonitoringHook:
    """From 3.12, a profiler would get every thread's events. This hands each to that thread's profiler."""

    def __init__(self):  # type: () -> None
        model = _lsprof.Profiler()  # type: Any
        model.enable()
        self.events = monitoring.get_events(monitoring.PROFILER_ID)
        self.methods = {}  # type: dict[int, Any]
        for event in [getattr(monitoring.events, name) for name in EVENTS.split()]:
            callback = monitoring.register_callback(monitoring.PROFILER_ID, event, None)
            if callback:
                self.methods[event] = getattr(_lsprof.Profiler, callback.__name__)
        model.disable()
        monitoring.use_tool_id(TOOL, "smolder")
        self.connect(lambda method: method.__get__(profilers[thread_id()]))
        if not has_gil:
            self.thread_target(None)

    def connect(self, callback_for):  # type: (Any) -> None
        for event, method in self.methods.items():
            monitoring.register_callback(TOOL, event, callback_for(method))

    def start(self, main_code=None):  # type: (Any) -> None
        monitoring.set_events(TOOL, self.events)
        if main_code:
            self.methods[monitoring.events.PY_START](profilers[thread_id()], main_code, 0)

    def stop(self):  # type: () -> None
        monitoring.set_events(TOOL, 0)
        if has_gil and not monitoring.get_tool(monitoring.PROFILER_ID):
            # Only this counts the calls that are still open.
            for profiler in list(profilers.values()):
                profiler.enable()
                profiler.disable()

    def thread_target(self, function):  # type: (Any) -> Any
        def dispatcher(method):  # type: (Any) -> Any
            def count_call(*arguments):  # type: (*Any) -> None
                method(profilers[thread_id()], *arguments)

            return count_call

        # Dispatching is slower, so it begins with the second thread.
        self.connect(dispatcher)
        return function


def is_ours(code):  # type: (Any) -> bool
    if isinstance(code, str):
        return "_lsprof.Profiler" in code
    return bool(code.co_filename == is_ours.__code__.co_filename)


def describe(code):  # type: (Any) -> tuple[str, str, int]
    if isinstance(code, str):
        return (code, "", 0)
    return (getattr(code, "co_qualname", code.co_name), code.co_filename, code.co_firstlineno)


def records(entries):  # type: (Any) -> Any
    """Splits each function's calls between its callers, so that they add up to cProfile's two totals."""
    callers = {}  # type: dict[Any, list[Any]]
    for entry in entries:
        for call in entry.calls or ():
            callers.setdefault(id(call.code), []).append((entry.code, call))
    for entry in entries:
        if is_ours(entry.code):
            continue
        calls, primitive = entry.callcount, entry.callcount - entry.reccallcount
        for caller, call in sorted(callers.get(id(entry.code), ()), key=lambda pair: pair[0] is entry.code):
            share = min(primitive, call.callcount - call.reccallcount)
            calls, primitive = calls - call.callcount, primitive - share
            if not is_ours(caller):
                yield (call.callcount, share) + describe(entry.code) + describe(caller)
            elif caller is Wrapped.__call__.__code__:
                yield (call.callcount, share) + describe(entry.code) + NO_CALLER
        if calls > 0:
            yield (calls, min(calls, primitive)) + describe(entry.code) + NO_CALLER


def field(value):  # type: (Any) -> bytes
    if not isinstance(value, bytes):
        try:
            value = str(value).encode("utf-8", "surrogateescape")
        except UnicodeError:
            value = value.encode("utf-8", "backslashreplace")
    return bytes(value.replace(b"\0", b"\\x00") + b"\0")


class Account:
    """This process's file. While it is empty, the client knows that counts are missing."""

    path = ""

    def open(self):  # type: () -> None
        self.path = "%s/%d-%d.calls" % (DIRECTORY, os.getpid(), abs(hash(os.urandom(8))))
        self.write(b"")

    def write(self, content):  # type: (bytes) -> None
        try:
            with open(self.path, "wb") as file:
                file.write(content)
        except EnvironmentError:  # The program must not notice: it may have outlived the client.
            pass

    def save(self):  # type: () -> None
        if self.path:
            hook.stop()
            rows = [row for profiler in list(profilers.values()) for row in records(profiler.getstats())]
            self.write(b"".join([field(value) for row in rows for value in row]) + field("end"))


class Wrapped(object):
    """Stands for a built-in function. Like that one, it does not bind as a method and can be pickled."""

    def __init__(self, module, name, before=None, after=None):  # type: (Any, str, Any, Any) -> None
        self.__module__, self.__name__ = module.__name__, name
        self.function, self.before, self.after = getattr(module, name), before, after
        setattr(module, name, self)

    def __reduce__(self):  # type: () -> str
        return self.__name__

    def __call__(self, *arguments, **keywords):  # type: (*Any, **Any) -> Any
        arguments = self.before(arguments) if self.before else arguments
        try:
            return self.function(*arguments, **keywords)
        finally:
            if self.after:
                self.after()


def before_thread(arguments):  # type: (Any) -> Any
    return (hook.thread_target(arguments[0]),) + arguments[1:] if arguments else arguments


def before_leaving(arguments):  # type: (Any) -> Any
    account.save()
    return arguments


def after_fork():  # type: () -> None
    if account.path and not account.path.startswith("%s/%d-" % (DIRECTORY, os.getpid())):
        hook.stop()
        for profiler in list(profilers.values()):
            profiler.clear()
        account.open()
        hook.start()


def follow_threads_and_processes():  # type: () -> None
    for module, prefix in ((threads, ""), (sys.modules.get("threading"), "_")):
        for name in (prefix + "start_new_thread", prefix + "start_joinable_thread"):
            if hasattr(module, name):
                Wrapped(module, name, before=before_thread)
    for name in ("fork", "forkpty"):
        Wrapped(os, name, after=after_fork)
    for name in ("_exit", "execv", "execve"):
        Wrapped(os, name, before=before_leaving, after=hook.start)
    atexit.register(account.save)


def start_with_the_program():  # type: () -> None
    """Like cProfile, leaves the interpreter's own start out of the counts."""
    earlier_trace = sys.gettrace()  # type: Any

    def watch(frame, event, argument):  # type: (Any, str, Any) -> Any
        if frame.f_globals.get("__name__") == "__main__" or frame.f_code.co_name == "_run_module_as_main":
            sys.settrace(earlier_trace)
            account.open()
            hook.start(frame.f_code)
        return earlier_trace and earlier_trace(frame, event, argument)

    sys.settrace(watch)


def import_hidden_sitecustomize():  # type: () -> None
    sys.path[:] = [path for path in sys.path if path != DIRECTORY]
    this_module = sys.modules.pop(__name__)
    sys.modules["_smolder_calls"] = this_module  # 2.7 empties a module that nothing refers to.
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


account = Account()
hook = MonitoringHook() if monitoring else ProfileHook()
follow_threads_and_processes()
try:
    import_hidden_sitecustomize()
finally:
    start_with_the_program()
