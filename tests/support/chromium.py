#!/usr/bin/env python3
"""Starts `$CHROMIUM` so that it does not hear of changes to this machine's network interfaces.

Each container that another test puts on a bridge is such a change. Chromium then aborts what it
is loading, with ERR_NETWORK_CHANGED, and has no switch against that.
"""

import errno
import os
import socket
import sys

if sys.platform == "linux":  # Elsewhere, Docker's bridges are in a virtual machine.
    from pyseccomp import ALLOW, EQ, ERRNO, Arg, SyscallFilter

    rules = SyscallFilter(ALLOW)
    interface_news = Arg(0, EQ, socket.AF_NETLINK), Arg(2, EQ, socket.NETLINK_ROUTE)
    rules.add_rule(ERRNO(errno.EAFNOSUPPORT), "socket", *interface_news)
    rules.load()
os.execv(os.environ["CHROMIUM"], [os.environ["CHROMIUM"], *sys.argv[1:]])
