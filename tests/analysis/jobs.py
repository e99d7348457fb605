"""Work that other processes can import."""

import os


def where(number):
    return number, os.getpid()


def die(number):
    os._exit(1)
