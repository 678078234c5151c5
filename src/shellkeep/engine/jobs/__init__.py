"""Work that outlasts its reply: on its target, where it outlives the server, or still in this server's hands."""
