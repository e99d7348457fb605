"""Work that other processes can import."""

import os
import threading


def where(number):
    return number, os.getpid()


def die(number):
    os._exit(1)


def hang_unless_first(number):
    if number:
        threading.Event().wait()
    return number
