"""A TCP relay on loopback that can cut or freeze the links through it."""

import contextlib
import socket
import threading


class Proxy:
    """Connect to `port` in place of `to_port`. It runs on threads, so it needs no event loop."""

    def __init__(self, to_port):
        self._to_port = to_port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._listener.getsockname()[1]
        self.accepted = 0
        self._links = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._closed = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def open_links(self):
        return len(self._links)

    def cut(self):
        """Drop every present link. New ones work."""
        for link in list(self._links):
            _shut(link)

    def freeze(self):
        """Pass no bytes, on present and new links, and close nothing."""
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def close(self):
        self._closed = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the acceptor
        self._acceptor.join()
        self._listener.close()
        self.cut()
        self.thaw()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self._closed:
                client.close()
                return
            self.accepted += 1
            threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self._to_port)) as server:
            link = (client, server)
            self._links.add(link)
            back = threading.Thread(target=self._pump, args=(server, client), daemon=True)
            back.start()
            self._pump(client, server)
            back.join()
            self._links.discard(link)

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _shut((source, sink))


def _shut(link):
    for end in link:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
