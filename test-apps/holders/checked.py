"""usage: checked.py torch|cupy|jax|HIP_LIBRARY. Prints what a check says, with no flag."""

import hipleak
from frameworks import allocate


class Server:
    def __init__(self):
        self.sessions = {}

    def open(self, token):
        self.sessions[token] = allocate()


def main():
    server = Server()
    allocate()
    try:
        with hipleak.no_leaks(strict=True):
            server.open("hf_" + "Zq7" * 12)
    except hipleak.LeakError as error:
        print(error)


main()
