"""What `fanfold serve` adds to the proxy, with or without a team: access, monitoring and APIs."""
