"""The trials as data frames, and the tests between models on one data set and over several."""
