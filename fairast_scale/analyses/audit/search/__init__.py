"""Where a bias hides: proxies and ill-treated subgroups, from a sample."""
