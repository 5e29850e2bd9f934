"""The status line. A client runs it all the time, so it imports next to nothing."""
