"""From files and arrays to the merged, shuffled and encoded rows that a model is fitted on."""
