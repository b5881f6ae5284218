"""Checks that must hold on every system. They need no pytest, so Windows Python can run them under Wine."""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress
from unittest import TestCase

from pipeline.model import Limits
from pipeline.operating_system.processes.children import make_pipe_nonblocking, start_python, terminate
from pipeline.sandbox import Crashed, Sandbox

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
UTF8 = "from pipeline.operating_system.console import *; use_utf8_when_redirected(); "


def raise_base_exception():
    raise BaseException  # as a panic in a Rust library does


def check_the_started_process_is_python_itself_in_this_environment():
    child = start_python(["-c", "import os, sys; print(os.getpid(), ascii(sys.prefix))"], **PIPES)
    assert child.communicate()[0].decode().strip() == f"{child.pid} {sys.prefix!a}"


def check_a_full_pipe_does_not_block_its_writer():
    with start_python(["-c", "import time; time.sleep(600)"], bufsize=0, **PIPES) as child:
        make_pipe_nonblocking(child.stdin.fileno())
        accepted = 0
        for _ in range(2000):
            with suppress(OSError):
                accepted += child.stdin.write(b"." * 1000) or 0
        terminate(child, 60)
    assert 0 < accepted < 2000 * 1000


def check_the_alarm_ends_a_process_that_holds_the_gil():
    hang = "PyDLL('kernel32').Sleep(600_000)" if hasattr(ctypes, "windll") else "PyDLL(None).sleep(600)"
    program = "from pipeline.operating_system.processes.limited_child import set_alarm; import ctypes; set_alarm(0.1)"
    child = start_python(["-c", f"{program}; ctypes.{hang}"], **PIPES)
    assert b"Error" not in child.communicate()[1]
    assert child.returncode != 0


def check_a_panic_is_a_crash_and_the_next_call_works():
    with Sandbox(Limits()) as sandbox:
        first = sandbox.call(os.getpid)
        with TestCase().assertRaises(Crashed):
            sandbox.call(raise_base_exception)
        assert sandbox.call(os.getpid) != first


def check_redirected_text_is_utf8_and_keeps_its_line_ends():
    child = start_python(["-c", UTF8 + r"print(input() + '\u8acb\r\n.')"], os.environ | {"LC_ALL": "C.UTF-8"}, **PIPES)
    assert child.communicate("счёт\n".encode())[0] == "счёт請\r\n.\n".encode()


def check_output_that_nobody_reads_is_recognized():
    program = "\ntry: input(); os.write(1, b'.')\n"
    program += "except OSError as error: print(is_closed_output(error), file=sys.stderr)"
    with start_python(["-c", UTF8 + program], **PIPES) as child:
        child.stdout.close()
        child.stdin.write(b"\n")
        child.stdin.close()
        assert child.stderr.read() == b"True\n"


CHECKS = [value for name, value in list(globals().items()) if name.startswith("check_")]
