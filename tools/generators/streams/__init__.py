"""Programs with several streams, events, pools and graphs, whose true ordering is known."""
