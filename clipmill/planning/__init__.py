"""Pure decisions: which frames make which clip, at what size, in which job and in which shard."""
