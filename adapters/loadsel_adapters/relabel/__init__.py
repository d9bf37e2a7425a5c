"""One mapping from labelled series, of any source, to the samples of servers."""
