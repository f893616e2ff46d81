"""On PYTHONPATH, this ends any Python process that tries to reach beyond this machine."""

import os
import sys


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", os.uname().nodename):
        print(f"A test tried to reach {host}.", file=sys.stderr, flush=True)
        os._exit(99)


sys.addaudithook(refuse_other_hosts)
