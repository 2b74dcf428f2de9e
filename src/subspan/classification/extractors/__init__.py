"""Feature extractors that describe the local shape of a sequence or an image, without labels."""
