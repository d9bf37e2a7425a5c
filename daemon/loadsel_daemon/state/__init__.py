"""The state folder: a log of samples, an archive of history, and what the engine learned."""
