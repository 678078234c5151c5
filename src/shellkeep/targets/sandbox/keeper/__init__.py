"""What joins a sandbox's shells, jobs and terminals: one loopback, their own Unix sockets, caches and a proxy.

This package is copied to the sandbox's host and runs there, outside the sandbox, on any Python from 3.9 and with the
standard library alone. Each process on its way in passes `entry`, which starts `service` if none runs. The service
ends with the last of them, so it needs no server and outlives one as jobs do.
"""
