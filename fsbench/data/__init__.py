"""From a user's images to a prepared data set, and from that to episodes."""
