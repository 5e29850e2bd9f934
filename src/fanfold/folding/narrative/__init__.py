"""What a summariser is asked, and the checks on its answer."""
