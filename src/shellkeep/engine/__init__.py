"""The one way in, for the server, the command line and the library."""
